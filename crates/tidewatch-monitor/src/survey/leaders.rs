//! Finds where the clock stops, from the keys that have come furthest.

use std::collections::HashSet;

use compact_str::CompactString;
use tidewatch::EventTime;

use crate::clock_stop::{ClockStop, StopReason};

/// With this many keys, one key's clock alone is not believed.
const MANY_KEYS: usize = 100;

/// The two keys that have come furthest, and whether there are many keys.
#[derive(Default)]
pub(crate) struct Leaders {
    first: Option<(CompactString, EventTime)>,
    second: Option<EventTime>,
    keys: HashSet<CompactString>,
    /// Also of skipped records that have no key, which count as no key at all.
    latest: Option<EventTime>,
}

impl Leaders {
    pub(super) fn note(&mut self, key: Option<&str>, time: EventTime) {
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
            self.note(Some(key), *latest);
        }
        self.latest = self.latest.max(other.latest);
        // Their second is another key than their first, and no later, so two keys have reached it.
        self.second = self.second.max(other.second);
        let room = MANY_KEYS.saturating_sub(self.keys.len());
        let new: Vec<_> = other.keys.into_iter().filter(|key| !self.keys.contains(key)).take(room).collect();
        self.keys.extend(new);
    }

    /// Whether records up to `time`, of any keys, could still change where the clock stops. Unless `is_alone`, another
    /// source's leaders will be merged in, so the number of keys always matters.
    pub(super) fn could_change(&self, time: EventTime, keyed: bool, is_alone: bool) -> bool {
        match keyed {
            true => {
                Some(time) > self.second
                    || self.keys.len() < MANY_KEYS && (self.second != self.latest || !is_alone)
            }
            false => Some(time) > self.latest,
        }
    }

    /// `None` if no record had a time.
    pub(crate) fn stop(self) -> Option<ClockStop> {
        Some(match (self.first, self.second) {
            (Some((key, latest)), Some(time)) if self.keys.len() >= MANY_KEYS && Some(time) < self.latest => {
                ClockStop { time, reason: StopReason::TwoKeysReached { leader: key.into(), latest } }
            }
            _ => ClockStop { time: self.latest?, reason: StopReason::LatestRecord },
        })
    }
}
