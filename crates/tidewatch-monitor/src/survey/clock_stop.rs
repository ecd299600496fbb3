//! Where the clock stops at the end of a finite input.

use std::collections::HashSet;

use compact_str::CompactString;
use tidewatch::EventTime;

/// With this many keys, one key's clock alone is not believed.
const MANY_KEYS: usize = 100;

/// Where the clock stops. Deadlines before it have passed, and the others are open.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// It is the latest time that two keys have reached. One key has gone further, which counts for that key alone.
    OneKeyAhead {
        /// That key; empty for records that match no condition and have none.
        key: CompactString,
        /// Its latest time.
        latest: EventTime,
    },
}

impl ClockStop {
    #[inline]
    pub(crate) fn has_passed(&self, deadline: EventTime, of_key: &str) -> bool {
        deadline < self.time
            || matches!(&self.reason, StopReason::OneKeyAhead { key, latest } if deadline < *latest && key == of_key)
    }
}

/// The two keys that have come furthest, and whether there are many keys.
#[derive(Default)]
pub(super) struct Leaders {
    first: Option<(CompactString, EventTime)>,
    second: Option<EventTime>,
    keys: HashSet<CompactString>,
}

impl Leaders {
    pub(super) fn note(&mut self, key: &str, time: EventTime) {
        if self.keys.len() < MANY_KEYS && !key.is_empty() && !self.keys.contains(key) {
            self.keys.insert(key.into());
        }
        match &mut self.first {
            Some((first, latest)) if first == key => *latest = time.max(*latest),
            Some((_, latest)) if time <= *latest => self.second = self.second.max(Some(time)),
            first => self.second = first.replace((key.into(), time)).map(|(_, overtaken)| overtaken),
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        if let Some((key, latest)) = &other.first {
            self.note(key, *latest);
        }
        // Their second is another key than their first, and no later, so two keys have reached it.
        self.second = self.second.max(other.second);
        let room = MANY_KEYS.saturating_sub(self.keys.len());
        let new: Vec<_> = other.keys.into_iter().filter(|key| !self.keys.contains(key)).take(room).collect();
        self.keys.extend(new);
    }

    /// Whether records up to `time`, of any keys, could still change where the clock stops.
    pub(super) fn could_change(&self, time: EventTime, keyed: bool) -> bool {
        let first = self.first.as_ref().map(|(_, latest)| *latest);
        match keyed {
            true => Some(time) > self.second || self.keys.len() < MANY_KEYS && self.second != first,
            false => Some(time) > first,
        }
    }

    /// `None` if no record had a time.
    pub(super) fn stop(self) -> Option<ClockStop> {
        let (key, latest) = self.first?;
        Some(match self.second {
            Some(time) if time < latest && self.keys.len() >= MANY_KEYS => {
                ClockStop { time, reason: StopReason::OneKeyAhead { key, latest } }
            }
            _ => ClockStop { time: latest, reason: StopReason::LatestRecord },
        })
    }
}
