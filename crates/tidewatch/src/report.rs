//! What a finished job tells its caller.

use std::collections::BTreeMap;
use std::ops::AddAssign;

/// Counts for one source, operator or sink, summed over the workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Records taken in; for a source, records read.
    pub records: u64,
    /// Records that came stamped at or behind the watermark.
    pub late_records: u64,
    /// Timers that the end of the input left unfired.
    pub unfired_timers: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.late_records += other.late_records;
        self.unfired_timers += other.unfired_timers;
    }
}

/// The result of a job that ran to the end of its input.
#[derive(Clone, Debug, Default)]
pub struct Report {
    operators: BTreeMap<String, Counts>,
}

impl Report {
    pub(crate) fn add(&mut self, id: String, counts: Counts) {
        *self.operators.entry(id).or_default() += counts;
    }

    /// The counts of the source, operator or sink with this id.
    pub fn operator(&self, id: &str) -> Option<Counts> {
        self.operators.get(id).copied()
    }
}
