//! Checkpoints the position of a source whose partitions share one, such as a table of followed files.

use std::sync::Arc;

use crate::api::connector::SharedPosition;
use crate::codec::{self, Data};
use crate::error::{Error, Result};
use crate::state::storage::Files;
use crate::state::storage::shared::SharedSnapshot;
use crate::state::storage::snapshot::PartitionSnapshot;
use crate::worker::context::TaskContext;

/// Stores a [`SharedPosition`] as a log of changes, so that a checkpoint writes only the entries that have changed.
pub(super) struct SharedPositionLog {
    files: Arc<Files>,
    /// `None` before this attempt's first checkpoint, which writes every entry, since a source may number them anew.
    part: Option<SharedSnapshot>,
}

impl SharedPositionLog {
    pub(super) fn restore<P: Data>(position: &dyn SharedPosition<P>, context: &TaskContext) -> Result<Self> {
        let files = Arc::clone(&context.job.storage.files);
        let entries = match PartitionSnapshot::all_in(context.parts).find_map(|part| part.shared.as_ref()) {
            Some(shared) => shared.entries(&files)?,
            None => PartitionSnapshot::all_in(context.parts).map(|part| part.position.clone()).collect(),
        };
        let entries = entries.into_iter().map(|entry| codec::decode(&entry).map_err(Error::mismatch));
        position.restore(entries.collect::<Result<_, _>>()?)?;
        Ok(Self { files, part: None })
    }

    pub(super) fn snapshot<P: Data>(&mut self, position: &dyn SharedPosition<P>) -> Result<SharedSnapshot> {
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
