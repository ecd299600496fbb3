//! The status of each partition, as a source reports it to an observer.

use serde::{Deserialize, Serialize};

use crate::time::{EventTime, ProcessingTime};

/// The status of one partition of a source.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// The partition's [display name](crate::connector::Source::display_name), or else its number.
    pub name: String,
    /// Whether the partition is caught up, behind, idle or in trouble.
    pub state: PartitionState,
    /// The number of records read since the job last started.
    pub records: u64,
    /// The number of records still to read, if the source knows it.
    pub backlog: Option<u64>,
    /// How many bytes the partition's server keeps only for this job, as for a replication slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retained_bytes: Option<u64>,
    /// When the partition was last known to have nothing more to read.
    pub caught_up_at: Option<ProcessingTime>,
    /// The partition's event time: its latest timestamp or, if it is live, its clock. `None` before it has either.
    pub time: Option<EventTime>,
    /// The partition's watermark, which trails `time` by the allowed delay.
    pub watermark: Option<EventTime>,
    /// The allowed delay; `None` with a watermark generator of the user's own.
    pub delay_ms: Option<u64>,
    /// Whether the partition is still being written.
    pub is_live: bool,
    /// Whether event time follows the wall clock while nothing arrives.
    pub runs_on: bool,
    /// When the current grace period ends, if there is one.
    pub grace_until: Option<ProcessingTime>,
    /// When a stalled partition last sent a record. It stays set after the watermark has stopped waiting for the stall.
    #[serde(default)]
    pub stalled_since: Option<ProcessingTime>,
    /// The latest time until which the watermark waits for the current stall.
    #[serde(default)]
    pub stalled_until: Option<ProcessingTime>,
    /// How far the partition's clock is behind the most advanced one.
    #[serde(default)]
    pub lag_ms: Option<u64>,
    /// Whether the partition's watermark is the lowest of all that reach some keyed function.
    pub holds_time_back: bool,
}

impl PartitionStatus {
    /// Whether the source's watermark waits for this partition.
    pub(crate) fn gates_watermark(&self) -> bool {
        !matches!(self.state, PartitionState::Idle | PartitionState::Ended)
    }

    /// A sort key, least for the partition that holds time back. A live partition that is caught up sorts later, since
    /// it only follows the clock of its `source`, which a partition in trouble stops.
    pub(crate) fn lag_rank(&self, source: Option<EventTime>) -> (Option<EventTime>, bool, Option<EventTime>) {
        let follows = self.state == PartitionState::CaughtUp && self.runs_on && self.time.is_some();
        (source, follows, self.watermark)
    }
}

/// The state of a partition, in a [`PartitionStatus`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PartitionState {
    /// The partition has had nothing more to read within the last two seconds.
    CaughtUp,
    /// The partition has more to read, or its reader can't tell.
    Behind,
    /// Watermark alignment has paused the partition, because it is far ahead of the others.
    Paused,
    /// The partition has been quiet for so long that the watermark doesn't wait for it.
    Idle,
    /// The partition's server doesn't answer.
    Unreachable,
    /// The partition was unreachable or stalled, and the watermark waits for its producers to send again.
    InGrace,
    /// The partition has been silent for longer than its recent rate makes plausible, and the watermark waits for it.
    Stalled,
    /// The partition's timestamps trail the others' by more than the allowed delay, and the watermark waits for it.
    Lagging,
    /// The partition has been read to its end.
    Ended,
}
