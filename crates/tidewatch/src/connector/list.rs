//! A source of records that are already in memory.

use std::sync::Arc;

use super::{ReadStatus, Source, SourceOutput, SourceReader};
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
    /// The number of records read.
    type Position = usize;
    type Reader = ListReader<T>;

    fn partitions(&self) -> Result<usize> {
        Ok(self.0.len())
    }

    fn open(&self, partition: usize, after: Option<usize>) -> Result<ListReader<T>> {
        let (records, position) =
            (Arc::clone(self.0.get(partition).ok_or("no such partition")?), after.unwrap_or(0));
        if position > records.len() {
            return Err(format!("partition {partition} is shorter than it was at the checkpoint").into());
        }
        Ok(ListReader { records, position })
    }
}

/// The reader of a [`ListSource`].
pub struct ListReader<T> {
    records: Arc<[(EventTime, T)]>,
    position: usize,
}

impl<T: Clone + 'static> SourceReader for ListReader<T> {
    type Record = T;
    type Position = usize;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        // Even a short list takes many reads, so that a test's crashes can fall between them.
        for (time, record) in
            self.records[self.position..].iter().take((self.records.len() / 16).clamp(1, 1024))
        {
            out.emit(*time, record.clone());
            self.position += 1;
        }
        Ok(if self.position < self.records.len() { ReadStatus::More } else { ReadStatus::Ended })
    }

    fn position(&self) -> usize {
        self.position
    }
}
