//! What one task on one worker tells an observer.

use serde::{Deserialize, Serialize};

use super::partition::PartitionStatus;
use super::sampler::{Note, Topic};
use super::view::{HeldView, KeyView};
use crate::error::Result;
use crate::key::KeyHash;
use crate::report::Counts;
use crate::state::storage::snapshot::RunRef;
use crate::state::store::Sample;
use crate::time::EventTime;
use crate::time::timer::ByClock;

/// Its figures are of this run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TaskMetrics {
    pub(crate) counts: Counts,
    /// Records written, by port.
    pub(crate) outputs: Vec<u64>,
    pub(crate) timers_fired: ByClock<u64>,
    pub(crate) watermark: Option<EventTime>,
    pub(crate) keyed: Option<KeyedMetrics>,
    /// Those that are finite.
    pub(crate) gauges: Vec<(String, f64)>,
    pub(crate) partitions: Vec<PartitionStatus>,
    /// Since the last reading.
    pub(crate) notes: Vec<(Topic, Note)>,
    /// Whether it takes no input until its calls or its target have caught up.
    pub(crate) is_full: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct KeyedMetrics {
    /// Only the sum over the workers is right.
    pub(crate) timers: ByClock<i64>,
    pub(crate) memory_bytes: usize,
    /// Every callback up to here has been made.
    pub(crate) settled: EventTime,
}

/// A task that has keys.
pub(crate) trait KeyInspector {
    fn look_up(&mut self, hashes: &[KeyHash]) -> Result<KeyLookup>;

    fn samples(&mut self) -> Result<[Sample; 2]>;
}

/// What one operator has for some keys.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct KeyLookup {
    pub(crate) keys: Vec<(KeyHash, KeyView)>,
    pub(crate) held: Vec<HeldView>,
    /// Where more of their held records may be. Searching these is left to the asker, so that the worker goes on.
    #[serde(skip)]
    pub(crate) runs: Vec<RunRef>,
}

/// Enough of a key's items and records to see what they are.
pub(crate) const MOST_SHOWN: usize = 20;
