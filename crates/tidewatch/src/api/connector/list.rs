//! A source of records that are already in memory.

use std::sync::Arc;

use super::{ItemsRead, ReadStatus, Source, SourceOutput, SourceReader};
use crate::error::Result;
use crate::time::EventTime;

/// Timestamped records in memory, as one list for each partition. It can be read again from any position and has no
/// thread of its own, so it suits tests and the [simulator](crate::testing::Simulation).
pub struct ListSource<T>(Vec<Arc<[(EventTime, T)]>>);

impl<T> ListSource<T> {
    /// A source with these partitions.
    pub fn new(partitions: impl IntoIterator<Item = Vec<(EventTime, T)>>) -> Self {
        Self(partitions.into_iter().map(Arc::from).collect())
    }
}

impl<T: Clone + Send + Sync + 'static> Source for ListSource<T> {
    type Record = T;
    type Position = ItemsRead;
    type Reader = ListReader<T>;

    fn partitions(&self) -> Result<usize> {
        Ok(self.0.len())
    }

    fn open(&self, partition: usize, after: Option<ItemsRead>) -> Result<ListReader<T>> {
        let records = Arc::clone(self.0.get(partition).ok_or("no such partition")?);
        let position = after.unwrap_or(ItemsRead::NONE).skip(records.iter().map(|record| (record.0, 0)))?;
        Ok(ListReader { records, position })
    }
}

/// The reader of a [`ListSource`].
pub struct ListReader<T> {
    records: Arc<[(EventTime, T)]>,
    position: ItemsRead,
}

impl<T: Clone + 'static> SourceReader for ListReader<T> {
    type Record = T;
    type Position = ItemsRead;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        // Even a short list takes many reads, so that a test's crashes can fall between them.
        let batch = (self.records.len() / 16).clamp(1, 1024);
        for (time, record) in self.records[self.position.items..].iter().take(batch) {
            out.emit(*time, record.clone());
            self.position.add(*time, 0);
        }
        Ok(if self.position.items < self.records.len() { ReadStatus::More } else { ReadStatus::Ended })
    }

    fn position(&self) -> ItemsRead {
        self.position
    }
}
