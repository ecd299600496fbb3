//! Event time on a live input. It must run on when nothing arrives, and never because we are behind or cut off.
//!
//! Each partition has a clock that its records move. While it is caught up it also follows its source's, which is that
//! of the newest record plus the time for which the whole source is known to have been quiet since.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{EventTime, ProcessingTime};

/// A jump is believed when this many further records in a row have made it too.
const CONFIRMATIONS: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct LiveSettings {
    pub(crate) disorder: Duration,
    pub(crate) largest_jump: Duration,
    pub(crate) grace: Duration,
    pub(crate) runs_on: bool,
    pub(crate) after_each_record: bool,
}

/// A record's timestamp, and when it was written.
type Sighting = (EventTime, ProcessingTime);

/// What some of a source's partitions know of its time.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    newest: Option<Sighting>,
    /// All that was written to them before this has been read.
    complete_to: ProcessingTime,
    runs_on: bool,
}

impl Progress {
    pub(crate) const UNKNOWN: Self = Self { newest: None, complete_to: ProcessingTime::MIN, runs_on: false };

    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            newest: self.newest.max(other.newest),
            complete_to: self.complete_to.min(other.complete_to),
            runs_on: self.runs_on && other.runs_on,
        }
    }

    /// Whether they have all been read to the end without finding a record.
    pub(crate) fn is_empty(self) -> bool {
        self.newest.is_none() && self.complete_to > ProcessingTime::MIN
    }

    /// The source's clock, given the progress of all its partitions; `None` if it has had no record.
    pub(crate) fn clock(self) -> Option<EventTime> {
        // The maximum means that every partition has ended, and an end is not quiet.
        let quiet_to = Some(self.complete_to)
            .filter(|&it| self.runs_on && it < ProcessingTime::MAX)
            .unwrap_or(ProcessingTime::MIN);
        self.newest.map(|(time, written)| time + quiet_to.since(written))
    }
}

/// The part of a partition's clock that is checkpointed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LiveState {
    clock: EventTime,
    newest: Option<Sighting>,
    /// The last records, if they were all too far ahead to be believed yet.
    doubted: Vec<Sighting>,
    /// Time stands still until then. The maximum means that the partition can't be reached.
    waits_until: ProcessingTime,
}

pub(crate) struct LiveClock {
    pub(crate) settings: LiveSettings,
    pub(crate) state: LiveState,
    /// When the current read began.
    pub(crate) now: ProcessingTime,
    complete_to: ProcessingTime,
    /// A reading of the source's clock, and when it was taken. It holds here once we have read all from before then.
    offered: Option<(EventTime, ProcessingTime)>,
}

impl LiveClock {
    pub(crate) fn new(settings: LiveSettings, stored: Option<LiveState>) -> Self {
        let (clock, never) = (EventTime::MIN, ProcessingTime::MIN);
        let state =
            stored.unwrap_or(LiveState { clock, newest: None, doubted: Vec::new(), waits_until: never });
        Self { settings, state, now: never, complete_to: never, offered: None }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.now < self.state.waits_until
    }

    /// Whether it has been reached again, and waits only for its producers.
    pub(crate) fn is_in_grace(&self) -> bool {
        self.is_waiting() && self.state.waits_until < ProcessingTime::MAX
    }

    #[inline]
    pub(crate) fn watermark(&self) -> Option<EventTime> {
        (!self.is_waiting()).then(|| (self.state.clock - self.settings.disorder).just_before())
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress { newest: self.state.newest, complete_to: self.complete_to, runs_on: self.settings.runs_on }
    }

    #[inline]
    pub(crate) fn on_record(&mut self, time: EventTime, written: Option<ProcessingTime>) {
        // Nothing happens after it is written, and nothing is written after it is read.
        let written = written.map_or(self.now, |written| written.min(self.now));
        let record = (time.min(EventTime::from_unix_millis(written.unix_millis())), written);
        if record.0 <= self.state.clock + self.settings.largest_jump {
            self.state.doubted.clear();
            return self.believe(record);
        }
        self.state.doubted.push(record);
        if self.state.doubted.len() > CONFIRMATIONS {
            // Only the least of them is confirmed by all the others.
            self.state.doubted.sort_unstable_by(|a, b| b.cmp(a));
            let mut limit = EventTime::MAX;
            while let Some(record) = self.state.doubted.pop_if(|record| record.0 <= limit) {
                self.believe(record);
                limit = self.state.clock + self.settings.largest_jump;
            }
        }
    }

    pub(crate) fn on_unreachable(&mut self) {
        self.state.waits_until = ProcessingTime::MAX;
    }

    pub(crate) fn on_reached(&mut self) {
        if self.state.waits_until == ProcessingTime::MAX {
            self.state.waits_until = self.now + self.settings.grace;
        }
    }

    /// Everything written before `as_of` has been read.
    pub(crate) fn on_caught_up(&mut self, as_of: ProcessingTime) {
        if as_of < self.state.waits_until {
            return;
        }
        while let Some(record) = self.state.doubted.pop_if(|record| record.1 <= as_of) {
            self.believe(record);
        }
        self.complete_to = as_of;
        if let Some((clock, _)) = self.offered.take_if(|offered| offered.1 <= as_of) {
            self.state.clock = self.state.clock.max(clock);
        }
    }

    pub(crate) fn on_ended(&mut self) {
        self.offered = None;
        self.on_caught_up(ProcessingTime::MAX);
    }

    /// An earlier offer is kept until it is used, or a partition that is slow to confirm would never use any.
    pub(crate) fn offer(&mut self, source_clock: EventTime, now: ProcessingTime) {
        if source_clock > self.state.clock && self.offered.is_none_or(|offered| offered.1 > now) {
            self.offered = Some((source_clock, now));
        }
    }

    #[inline]
    fn believe(&mut self, record: Sighting) {
        self.state.clock = self.state.clock.max(record.0);
        self.state.newest = self.state.newest.max(Some(record));
    }
}
