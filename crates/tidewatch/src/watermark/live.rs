//! Event time on a live input. It must run on when nothing arrives, and never because we are behind or cut off.
//!
//! Each partition has a clock that its records move. While it is caught up it also follows its source's, which is that
//! of the newest record plus the time for which the whole source is known to have been quiet since.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{EventTime, ProcessingTime};

/// A jump is believed, or forgotten, as soon as this many later records agree with it, or don't.
const VOTES: u8 = 3;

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

/// Of two records with one timestamp the first counts, or repeating it would keep time from running on.
fn newer(a: Option<Sighting>, b: Option<Sighting>) -> Option<Sighting> {
    a.into_iter().chain(b).max_by_key(|&(time, written)| (time, Reverse(written)))
}

/// A record that is too far ahead to be believed yet.
#[derive(Clone, Serialize, Deserialize)]
struct Doubt {
    record: Sighting,
    agreeing: u8,
    opposing: u8,
}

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
            newest: newer(self.newest, other.newest),
            complete_to: self.complete_to.min(other.complete_to),
            runs_on: self.runs_on && other.runs_on,
        }
    }

    /// Whether they have all been read to the end without finding a record.
    pub(crate) fn is_empty(self) -> bool {
        self.newest.is_none() && self.complete_to > ProcessingTime::MIN
    }

    /// This source's clock, for an `empty` one to follow. Its records show nothing of how far that one's producers have come.
    pub(crate) fn clock_for(self, empty: Self) -> Option<SourceClock> {
        let clock = Self { runs_on: self.runs_on && empty.runs_on, ..self }.clock()?;
        let by_records = if empty.runs_on { EventTime::MIN } else { clock.by_records };
        Some(SourceClock { by_records, is_borrowed: true, ..clock })
    }

    /// The source's clock, given the progress of all its partitions; `None` if it has had no record.
    pub(crate) fn clock(self) -> Option<SourceClock> {
        // The maximum means that every partition has ended, and an end is not quiet.
        let quiet_to = Some(self.complete_to)
            .filter(|&it| self.runs_on && it < ProcessingTime::MAX)
            .unwrap_or(ProcessingTime::MIN);
        self.newest.map(|(time, written)| SourceClock {
            time: time + quiet_to.since(written),
            by_records: time,
            is_borrowed: false,
        })
    }
}

/// A reading of a source's clock.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SourceClock {
    time: EventTime,
    /// What it would be if it never ran on.
    by_records: EventTime,
    /// From another source, because this one seemed empty.
    is_borrowed: bool,
}

/// The part of a partition's clock that is checkpointed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LiveState {
    clock: EventTime,
    newest: Option<Sighting>,
    doubted: Vec<Doubt>,
    /// Time stands still until all that was written before then has been read. The maximum means that the partition can't
    /// be reached.
    waits_until: Option<ProcessingTime>,
    /// The latest record of the source that is known here, while the clock has run on past it.
    #[serde(default)]
    ran_on_from: Option<EventTime>,
}

impl LiveState {
    /// For a partition that is new, or that had come to `watermark` without a live clock.
    pub(crate) fn starting_at(watermark: EventTime, now: ProcessingTime) -> Self {
        let newest = (watermark > EventTime::MIN).then_some((watermark, now));
        Self { clock: watermark, newest, doubted: Vec::new(), waits_until: None, ran_on_from: None }
    }
}

pub(crate) struct LiveClock {
    settings: LiveSettings,
    pub(crate) state: LiveState,
    /// When the current read began.
    now: ProcessingTime,
    complete_to: ProcessingTime,
    /// A reading of the source's clock, and when it was taken. It holds here once we have read all from before then.
    offered: Option<(SourceClock, ProcessingTime)>,
}

impl LiveClock {
    pub(crate) fn new(settings: LiveSettings, state: LiveState) -> Self {
        Self { settings, state, now: ProcessingTime::MIN, complete_to: ProcessingTime::MIN, offered: None }
    }

    pub(crate) fn begin_read(&mut self, now: ProcessingTime) {
        // After the wall clock has stepped back, the earlier readings would make the step look like quiet time.
        if std::mem::replace(&mut self.now, now) > now {
            (self.complete_to, self.offered) = (ProcessingTime::MIN, None);
        }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.state.waits_until.is_some()
    }

    /// Whether it has been reached again, and waits only for its producers.
    pub(crate) fn is_in_grace(&self) -> bool {
        self.grace_until().is_some()
    }

    pub(crate) fn grace_until(&self) -> Option<ProcessingTime> {
        self.state.waits_until.filter(|&until| until < ProcessingTime::MAX)
    }

    #[inline]
    pub(crate) fn watermark(&self) -> Option<EventTime> {
        (!self.is_waiting()).then(|| (self.state.clock - self.settings.disorder).just_before())
    }

    /// `None` before it has had a record or followed its source.
    pub(crate) fn time(&self) -> Option<EventTime> {
        Some(self.state.clock).filter(|&clock| clock > EventTime::MIN)
    }

    /// The watermark that records alone would give; the maximum if the clock has not run on.
    #[inline]
    pub(crate) fn proven(&self) -> EventTime {
        self.state.ran_on_from.map_or(EventTime::MAX, |from| (from - self.settings.disorder).just_before())
    }

    /// The watermark, unless it is to wait for the interval.
    #[inline]
    pub(crate) fn prompt_watermark(&self) -> Option<EventTime> {
        self.watermark().filter(|_| self.settings.after_each_record)
    }

    pub(crate) fn progress(&self) -> Progress {
        // A partition whose first records are still in doubt must not pass for an empty one.
        let is_unsure = self.state.newest.is_none() && !self.state.doubted.is_empty();
        let complete_to = if is_unsure { ProcessingTime::MIN } else { self.complete_to };
        Progress { newest: self.state.newest, complete_to, runs_on: self.settings.runs_on }
    }

    #[inline]
    pub(crate) fn on_record(&mut self, time: EventTime, written: Option<ProcessingTime>) {
        self.state.waits_until.take_if(|until| written >= Some(*until));
        // Nothing happens after it is written, and nothing is written after it is read.
        let written = written.map_or(self.now, |written| written.min(self.now));
        let record = (time.min(EventTime::from_unix_millis(written.unix_millis())), written);
        let reach = record.0 + self.settings.disorder + self.settings.largest_jump;
        for doubt in &mut self.state.doubted {
            let votes = if doubt.record.0 <= reach { &mut doubt.agreeing } else { &mut doubt.opposing };
            *votes = votes.saturating_add(1);
        }
        self.state.doubted.retain(|doubt| doubt.opposing < VOTES);
        self.resolve_doubts(|doubt| doubt.agreeing >= VOTES);
        if record.0 <= self.state.clock + self.settings.largest_jump {
            self.believe(record);
        } else {
            self.state.doubted.push(Doubt { record, agreeing: 0, opposing: 0 });
        }
    }

    pub(crate) fn on_unreachable(&mut self) {
        self.state.waits_until = Some(ProcessingTime::MAX);
    }

    /// `read_to` is a moment from before which everything is known to have been read.
    pub(crate) fn on_reached(&mut self, read_to: Option<ProcessingTime>) {
        if self.state.waits_until == Some(ProcessingTime::MAX) {
            self.state.waits_until = Some(self.now + self.settings.grace);
        }
        self.state
            .waits_until
            .take_if(|until| read_to.is_some_and(|read_to| read_to.min(self.now) >= *until));
    }

    /// Everything written before `as_of` has been read.
    pub(crate) fn on_caught_up(&mut self, as_of: ProcessingTime) {
        self.state.waits_until.take_if(|until| as_of >= *until);
        if self.is_waiting() {
            return;
        }
        self.resolve_doubts(|doubt| doubt.record.1 <= as_of && doubt.agreeing >= doubt.opposing);
        self.complete_to = as_of;
        let is_empty = self.state.newest.is_none() && self.state.doubted.is_empty();
        let offered = self.offered.take_if(|offered| offered.1 <= as_of);
        if let Some((clock, _)) = offered.filter(|(clock, _)| is_empty || !clock.is_borrowed) {
            self.move_to(clock);
        }
    }

    /// Returns the latest timestamp that is believed.
    pub(crate) fn on_ended(&mut self) -> EventTime {
        self.offered = None;
        self.on_caught_up(ProcessingTime::MAX);
        self.state.clock
    }

    /// An earlier offer is kept until it is used, or a partition that is slow to confirm would never use any.
    pub(crate) fn offer(&mut self, source_clock: SourceClock, now: ProcessingTime) {
        let is_news = source_clock.time > self.state.clock
            || self.state.ran_on_from.is_some_and(|from| source_clock.by_records > from);
        if is_news && self.offered.is_none_or(|offered| offered.1 > now) {
            self.offered = Some((source_clock, now));
        }
    }

    #[inline]
    fn resolve_doubts(&mut self, is_confirmed: impl Fn(&Doubt) -> bool) {
        while let Some(index) = self.state.doubted.iter().position(&is_confirmed) {
            let Doubt { record, .. } = self.state.doubted.remove(index);
            self.believe(record);
        }
    }

    #[inline]
    fn believe(&mut self, record: Sighting) {
        self.move_to(SourceClock { time: record.0, by_records: record.0, is_borrowed: false });
        self.state.newest = newer(self.state.newest, Some(record));
    }

    #[inline]
    fn move_to(&mut self, to: SourceClock) {
        let LiveState { clock, ran_on_from, .. } = &mut self.state;
        let by_records = ran_on_from.unwrap_or(*clock).max(to.by_records);
        *clock = to.time.max(*clock);
        *ran_on_from = (*clock > by_records).then_some(by_records);
    }
}
