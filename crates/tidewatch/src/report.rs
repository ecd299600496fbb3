//! The counts that a job returns to its caller.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Counts for one source, operator or sink, over all workers and over all the runs that a checkpoint joins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Records taken in; for a source, records read.
    pub records: u64,
    /// Records that came stamped at or behind the watermark.
    pub late_records: u64,
    /// Records that a window or a join dropped as too late, having no side output for them.
    #[serde(default)]
    pub dropped_late_records: u64,
    /// Records that the function has [rejected](crate::KeyedContext::reject).
    #[serde(default)]
    pub rejected_records: u64,
    /// Timers that the end of the input left unfired.
    pub unfired_timers: u64,
    /// Keys that now have any state or timer.
    pub keys: u64,
    /// Keys that were [forgotten early](crate::KeyedProcessFunction::FORGETS_EARLY) for want of memory.
    #[serde(default)]
    pub forgotten_keys: u64,
    /// What the function has [counted](crate::KeyedContext::count).
    pub counters: BTreeMap<String, u64>,
    /// The gauges that the function has [moved](crate::KeyedContext::move_gauge).
    #[serde(default)]
    pub gauges: BTreeMap<String, i64>,
}

impl Counts {
    pub(crate) fn add(&mut self, other: &Self) {
        self.records += other.records;
        self.late_records += other.late_records;
        self.dropped_late_records += other.dropped_late_records;
        self.rejected_records += other.rejected_records;
        self.unfired_timers += other.unfired_timers;
        self.keys += other.keys;
        self.forgotten_keys += other.forgotten_keys;
        for (name, count) in &other.counters {
            let sum = self.counters.entry(name.clone()).or_default();
            *sum = sum.saturating_add(*count);
        }
        for (name, level) in &other.gauges {
            let sum = self.gauges.entry(name.clone()).or_default();
            *sum = sum.saturating_add(*level);
        }
    }
}

/// The result of a job that ran to the end of its input, or was stopped.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(crate) operators: BTreeMap<String, Counts>,
    pub(crate) stopped: bool,
}

impl Report {
    /// The counts of the source, operator or sink with this id.
    pub fn operator(&self, id: &str) -> Option<&Counts> {
        self.operators.get(id)
    }

    /// Whether a [`Stop`](crate::Stop) ended the job before it was done.
    pub fn was_stopped(&self) -> bool {
        self.stopped
    }
}
