//! Where event time stops at the end of a finite input. A deadline after that is `open`, not timed out.

use std::collections::HashSet;

use compact_str::CompactString;
use tidewatch::EventTime;

/// The instant up to which a finite input counts as complete. Deadlines before it have passed, and the others are open.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClockStop {
    /// The instant.
    pub time: EventTime,
    /// What decided it.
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
        /// The key with the latest record, which may only have a clock that is fast.
        front_key: String,
        /// That key's latest time.
        latest: EventTime,
    },
}

impl ClockStop {
    #[inline]
    pub(crate) fn has_passed(&self, deadline: EventTime, of_key: &str) -> bool {
        deadline < self.time
            || matches!(&self.reason, StopReason::TwoKeysReached { front_key, latest } if deadline < *latest && front_key == of_key)
    }
}

/// With this many keys, the input counts as complete only as far as two have come, since one may have a clock that is
/// fast.
const MANY_KEYS: usize = 100;

/// Finds the [`ClockStop`], from the latest times of the two keys that have come furthest.
#[derive(Clone, Default)]
pub(crate) struct ClockStopFinder {
    first: Option<(CompactString, EventTime)>,
    second: Option<EventTime>,
    /// The keys seen, up to `MANY_KEYS` of them.
    keys: HashSet<CompactString>,
    /// The latest time of any record, even a skipped one with no key.
    latest: Option<EventTime>,
}

impl ClockStopFinder {
    pub(super) fn observe(&mut self, key: Option<&str>, time: EventTime) {
        self.latest = self.latest.max(Some(time));
        let Some(key) = key else { return };
        if self.keys.len() < MANY_KEYS && !self.keys.contains(key) {
            self.keys.insert(key.into());
        }
        match &mut self.first {
            Some((first, latest)) if first == key => *latest = time.max(*latest),
            Some((_, latest)) if time <= *latest => self.second = self.second.max(Some(time)),
            first => self.second = first.replace((key.into(), time)).map(|(_, overtaken)| overtaken),
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        if let Some((key, latest)) = &other.first {
            self.observe(Some(key), *latest);
        }
        self.latest = self.latest.max(other.latest);
        // Two keys have reached their second time: the key that has it, and their first.
        self.second = self.second.max(other.second);
        let room = MANY_KEYS.saturating_sub(self.keys.len());
        let new: Vec<_> = other.keys.into_iter().filter(|key| !self.keys.contains(key)).take(room).collect();
        self.keys.extend(new);
    }

    /// Whether records up to `time` could still change where the clock stops. Unless `is_alone`, the finder of another
    /// source will be merged in, so the number of keys always matters.
    pub(super) fn could_change(&self, time: EventTime, keyed: bool, is_alone: bool) -> bool {
        let needs_more_keys = self.keys.len() < MANY_KEYS && (self.second != self.latest || !is_alone);
        if keyed { Some(time) > self.second || needs_more_keys } else { Some(time) > self.latest }
    }

    /// `None` if no record had a time.
    pub(crate) fn stop(self) -> Option<ClockStop> {
        Some(match (self.first, self.second) {
            (Some((key, latest)), Some(time)) if self.keys.len() >= MANY_KEYS && Some(time) < self.latest => {
                ClockStop { time, reason: StopReason::TwoKeysReached { front_key: key.into(), latest } }
            }
            _ => ClockStop { time: self.latest?, reason: StopReason::LatestRecord },
        })
    }
}
