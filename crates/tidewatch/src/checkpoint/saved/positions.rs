//! Where a checkpoint says that a source goes on.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use crate::checkpoint::Checkpoints;
use crate::codec;
use crate::error::Error;
use crate::state::storage::snapshot::PartitionSnapshot;

impl Checkpoints {
    /// The [positions](crate::connector::Source::Position) that a source will go on from, by the partition's name or else
    /// its number. There are none if the checkpoint doesn't have the source.
    ///
    /// # Errors
    /// If they are not of type `P`.
    pub fn positions<P: DeserializeOwned>(&self, source: &str) -> Result<BTreeMap<String, P>, Error> {
        let parts = self.latest.as_ref().and_then(|manifest| manifest.parts.get(source));
        PartitionSnapshot::all_in(parts.map_or(&[], Vec::as_slice))
            .map(|part| Ok((part.label(), codec::decode(&part.position).map_err(Error::mismatch)?)))
            .collect()
    }
}
