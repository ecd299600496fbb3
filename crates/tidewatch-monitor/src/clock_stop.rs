//! Where the clock stops at the end of a finite input.

use tidewatch::EventTime;

/// Where the clock stops. Deadlines before it have passed, and the others are open.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClockStop {
    /// The instant.
    pub time: EventTime,
    /// Why there.
    pub reason: StopReason,
}

/// Why the clock stops where it does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// `--until` says so.
    Until,
    /// It is the latest time in the input.
    LatestRecord,
    /// It is the latest time that two keys have reached. If one key has gone further, that counts for that key alone.
    TwoKeysReached {
        /// The key that has come furthest.
        leader: String,
        /// Its latest time.
        latest: EventTime,
    },
}

impl ClockStop {
    #[inline]
    pub(crate) fn has_passed(&self, deadline: EventTime, of_key: &str) -> bool {
        deadline < self.time
            || matches!(&self.reason, StopReason::TwoKeysReached { leader, latest } if deadline < *latest && leader == of_key)
    }
}
