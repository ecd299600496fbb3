//! How far a partition has run ahead of the slowest one, so that watermark alignment can pause it.

use std::collections::VecDeque;

use crate::time::EventTime;

/// Counts the records that a partition has sent beyond the slowest watermark, since those wait in memory
/// downstream. Records rather than time, so that one limit suits both dense and sparse partitions.
#[derive(Default)]
pub(crate) struct DriftCounter {
    /// For each read: the partition's watermark after it, and its number of records.
    reads: VecDeque<(EventTime, usize)>,
    records: usize,
}

impl DriftCounter {
    pub(crate) fn note_read(&mut self, watermark: EventTime, records: usize) {
        self.records += records;
        match self.reads.back_mut() {
            Some(last) if last.0 == watermark => last.1 += records,
            _ if records > 0 => self.reads.push_back((watermark, records)),
            _ => {}
        }
    }

    /// The records sent beyond the watermark `slowest`. The slowest partition gets zero, so it is never paused.
    pub(crate) fn records_ahead_of(&mut self, slowest: EventTime) -> usize {
        while let Some((_, records)) = self.reads.pop_front_if(|read| read.0 <= slowest) {
            self.records -= records;
        }
        self.records
    }
}
