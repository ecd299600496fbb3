//! What a source tells an observer of each partition.

use serde::{Deserialize, Serialize};

use crate::time::{EventTime, ProcessingTime};

/// One partition of a source.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// Its name, or else its number.
    pub name: String,
    /// What it is doing.
    pub state: PartitionState,
    /// The records read from it since the job last started.
    pub records: u64,
    /// The records still to read, if its source knows.
    pub backlog: Option<u64>,
    /// When it was last known to have nothing more to read.
    pub caught_up_at: Option<ProcessingTime>,
    /// Its event time: its latest timestamp or, if it is live, its clock. `None` before it has either.
    pub time: Option<EventTime>,
    /// Its watermark, which trails that time by the allowed delay.
    pub watermark: Option<EventTime>,
    /// The allowed delay, unless it has a generator of the user's own.
    pub delay_ms: Option<u64>,
    /// Whether records are still being written to it.
    pub is_live: bool,
    /// Whether its time runs on by the wall clock while nothing arrives.
    pub runs_on: bool,
    /// The end of the grace period that it is in.
    pub grace_until: Option<ProcessingTime>,
    /// If it has stalled and sent nothing since: when it last sent. Time may have stopped waiting for it.
    #[serde(default)]
    pub stalled_since: Option<ProcessingTime>,
    /// While time waits for its stall: until when at most.
    #[serde(default)]
    pub stalled_until: Option<ProcessingTime>,
    /// How far its clock is behind the most advanced one.
    #[serde(default)]
    pub lag_ms: Option<u64>,
    /// Whether its watermark is the lowest of all that reach some keyed function.
    pub holds_time_back: bool,
}

impl PartitionStatus {
    /// Whether time waits for it.
    pub(crate) fn has_a_say(&self) -> bool {
        !matches!(self.state, PartitionState::Idle | PartitionState::Ended)
    }

    /// The least holds time back. A live partition that is caught up only follows its source's clock, which one in trouble stops.
    pub(crate) fn slowness(&self, source: Option<EventTime>) -> (Option<EventTime>, bool, Option<EventTime>) {
        let follows = self.state == PartitionState::CaughtUp && self.runs_on && self.time.is_some();
        (source, follows, self.watermark)
    }
}

/// What a partition is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PartitionState {
    /// It has had nothing more to read within the last two seconds.
    CaughtUp,
    /// It has more to read, or can't tell.
    Behind,
    /// It is so far ahead of the others that it waits for them.
    Paused,
    /// It has been quiet for so long that it doesn't hold time back.
    Idle,
    /// Its server doesn't answer.
    Unreachable,
    /// It was unreachable or stalled, and time waits for its producers to send again.
    InGrace,
    /// It has stopped implausibly at its recent pace, and time waits for it.
    Stalled,
    /// It is sending, with timestamps behind the others' by more than the allowed delay, and time waits for it.
    Lagging,
    /// It has been read to its end.
    Ended,
}
