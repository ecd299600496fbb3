//! What one task on one worker reports to an observer: its metrics, and the answers to queries about keys.

use std::any::Any;

use serde::{Deserialize, Serialize};

use super::hot_keys::KeyCounts;
use super::partition::PartitionStatus;
use super::renewals::EndlessTimer;
use super::sampler::{EventKind, Note};
use super::view::{HeldView, KeyView};
use crate::error::Result;
use crate::key::KeyHash;
use crate::report::Counts;
use crate::state::storage::snapshot::RunRef;
use crate::state::store::KeySample;
use crate::time::EventTime;
use crate::time::timer::ByClock;

/// The metrics of one task on one worker, counted from the start of this run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TaskMetrics {
    pub(crate) counts: Counts,
    /// The number of records written to the main output, and then to each side output.
    pub(crate) outputs: Vec<u64>,
    pub(crate) timers_fired: ByClock<u64>,
    pub(crate) watermark: Option<EventTime>,
    pub(crate) keyed: Option<KeyedMetrics>,
    /// The gauges that the function has set, less any whose value is not finite.
    pub(crate) gauges: Vec<(String, f64)>,
    pub(crate) partitions: Vec<PartitionStatus>,
    /// The events sampled since the last report.
    pub(crate) notes: Vec<(EventKind, Note)>,
    /// Whether the task applies backpressure until its asynchronous calls or its target have caught up.
    pub(crate) is_full: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeyedMetrics {
    /// Pending timers. One worker's figure may be negative; only the sum over the workers is right.
    pub(crate) timers: ByClock<i64>,
    pub(crate) memory_bytes: usize,
    /// Every callback up to this event time has been made.
    pub(crate) settled: EventTime,
    pub(crate) hot_keys: KeyCounts,
    pub(crate) endless_timer: Option<EndlessTimer>,
}

/// Answers queries about the keys of an operator.
pub(crate) trait KeyInspector {
    fn look_up(&mut self, hashes: &[KeyHash]) -> Result<KeyLookup>;

    fn samples(&mut self) -> Result<[KeySample; 2]>;

    /// Every callback up to this event time has been made.
    fn processed_to(&mut self) -> EventTime;

    /// Answers a `KeyRead`, which must be of the operator's types.
    fn read(&mut self, hash: KeyHash, read: Box<dyn Any + Send>);
}

/// The state, timers and buffered records that one operator has for the keys that were looked up.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct KeyLookup {
    pub(crate) keys: Vec<(KeyHash, KeyView)>,
    pub(crate) held: Vec<HeldView>,
    /// Spilled runs that may have more of the keys' records. The observer searches them, so that the worker can go on.
    #[serde(skip)]
    pub(crate) runs: Vec<RunRef>,
}

/// How many of a key's items, timers or records are shown.
pub(crate) const MAX_SHOWN: usize = 20;
