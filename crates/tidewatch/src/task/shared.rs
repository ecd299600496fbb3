//! Restores a source's shared position, and keeps it in checkpoints.

use std::sync::Arc;

use super::Setup;
use crate::codec::{self, Data};
use crate::connector::SharedPosition;
use crate::error::{Error, Result};
use crate::storage::Files;
use crate::storage::shared::SharedPart;
use crate::storage::snapshot::PartitionPart;

pub(super) struct SharedLog {
    files: Arc<Files>,
    /// `None` before this run's first checkpoint, since a source may number its entries anew in each run.
    part: Option<SharedPart>,
}

impl SharedLog {
    pub(super) fn restore<P: Data>(position: &dyn SharedPosition<P>, setup: &Setup) -> Result<Self> {
        let files = Arc::clone(&setup.space.files);
        let entries = match PartitionPart::all_in(setup.parts).find_map(|part| part.shared.as_ref()) {
            Some(shared) => shared.entries(&files)?,
            None => PartitionPart::all_in(setup.parts).map(|part| part.position.clone()).collect(),
        };
        let entries = entries.into_iter().map(|entry| codec::decode(&entry).map_err(Error::mismatch));
        position.restore(entries.collect::<Result<_, _>>()?)?;
        Ok(Self { files, part: None })
    }

    pub(super) fn snapshot<P: Data>(&mut self, position: &dyn SharedPosition<P>) -> Result<SharedPart> {
        self.part.take_if(|part| part.is_outdated());
        let encode = |(number, entry): (u64, Option<P>)| {
            Ok((number, entry.as_ref().map(codec::encode).transpose()?.map(Into::into)))
        };
        let changes: Vec<_> =
            position.changes(self.part.is_none()).into_iter().map(encode).collect::<Result<_>>()?;
        let part = self.part.get_or_insert_default();
        part.add(changes, &self.files)?;
        Ok(part.clone())
    }
}
