//! How records move a live partition's clock: which timestamps are accepted, and when.

use std::time::Duration;

use super::jumps::{Jump, RecordTimes};
use super::rate::MIN_STALL_SILENCE;
use super::step::{ClockStep, MIN_STEP};
use super::{ClockMode, LiveClock, LiveSettings, as_event_time};
use crate::time::{EventTime, ProcessingTime};

/// A jump this far past the clock could fire many timers, so it gets time to be contradicted.
const LARGE_JUMP: Duration = Duration::from_secs(3);
/// A partition that resumes within this of its topic's newest timestamp has no backlog.
const TOPIC_TOLERANCE: Duration = Duration::from_secs(3);
/// How long a `LARGE_JUMP` waits for a sending partition's next records to vote against it.
const VOTING_TIME: Duration = Duration::from_secs(1);
/// Up to this many future timestamps in a row are ignored. More show that the whole partition's clock is fast.
pub(super) const FAST_CLOCK_RUN: u8 = 20;

impl LiveClock {
    #[inline]
    pub(crate) fn on_record(&mut self, time: EventTime, written: Option<ProcessingTime>) {
        let is_dated = written >= Some(self.state.read_to);
        let written = self.on_arrival(written);
        let tolerance = self.settings.disorder.saturating_add(MIN_STEP);
        let (by_wall, is_after) = (as_event_time(written), |moment| time > moment + tolerance);
        // A record that agrees with the wall clock shows that the producers made its steps too, as after a suspend.
        if !is_after(by_wall) && time + tolerance >= by_wall {
            self.state.local_step = ClockStep::default();
        }
        if !is_after(self.producer_time(written)) {
            self.state.future_allowance = FAST_CLOCK_RUN;
        } else if let Some(left) = self.state.future_allowance.checked_sub(1) {
            return self.state.future_allowance = left;
        } else if !is_after(by_wall) {
            self.state.local_step = ClockStep::default();
        }
        // An event can't happen after its record is written, so that moment caps the timestamp.
        let latest = self.producer_time(written);
        let record = (time.min(latest), written);
        self.state.jumps.vote(record.0 + self.settings.disorder + self.settings.largest_jump);
        while let Some(confirmed) = self.state.jumps.take_confirmed() {
            self.accept(confirmed);
        }
        if Some(record.0) > self.newest() {
            let is_first = self.state.read_to == ProcessingTime::MIN;
            self.newest_written_after = if is_dated || is_first { written } else { self.state.read_to };
        }
        if record.0 <= self.state.clock + self.settings.largest_jump {
            self.accept(record);
        } else {
            self.state.jumps.push(record, is_after(by_wall.min(latest)));
        }
    }

    /// Like a record with this timestamp. Older records may outvote it, since their producer may lag. But the clock then
    /// comes to within `max_stall` of it, or one corrected row of last year would put every deadline off by a year.
    pub(crate) fn on_known_time(&mut self, time: EventTime) {
        self.on_record(time, None);
        self.state.jumps.mark_known(time.min(self.producer_time(self.now)));
    }

    pub(crate) fn on_backdated_record(&mut self, written: Option<ProcessingTime>) {
        self.on_arrival(written);
        self.backdated_at.get_or_insert(self.now);
    }

    /// Decides the jumps that no more records will vote on for now.
    pub(super) fn resolve_jumps(&mut self, as_of: ProcessingTime) {
        if let Some(read) = self.backdated_at.take_if(|read| *read <= as_of) {
            self.state.clock = self.state.clock.max(self.producer_time(read));
        }
        let LiveSettings { disorder, largest_jump, max_stall, .. } = self.settings;
        if let Some(known) = self.state.jumps.take_outvoted() {
            self.state.clock = self.state.clock.max(known - max_stall);
        }
        let expects_votes =
            self.state.rate.is_established() && self.mode != ClockMode::Quiet && !max_stall.is_zero();
        loop {
            let (newest, clock) = (self.state.newest, self.state.clock);
            let is_credible = |&Jump { record: (time, written), is_from_the_future, .. }: &Jump| {
                let Some((last, last_written)) = newest else { return written <= as_of };
                // A jump is explained if it is no further ahead of the last record than the time between their writes.
                let is_explained = time <= last + written.since(last_written) + disorder + largest_jump;
                let is_large = time > clock + LARGE_JUMP;
                let wait = if expects_votes && is_large { VOTING_TIME } else { Duration::ZERO };
                written + wait <= as_of && (is_explained || !(expects_votes || is_from_the_future))
            };
            let Some(record) = self.state.jumps.take_unopposed(is_credible) else { return };
            self.accept(record);
        }
    }

    /// Notes that the producers are sending, and returns when the record was written.
    #[inline]
    fn on_arrival(&mut self, written: Option<ProcessingTime>) -> ProcessingTime {
        // A write time before `read_to` comes from a clock that is behind ours, so it is ignored.
        let read_to = self.state.read_to;
        let dated = written.filter(|&written| written >= read_to);
        let dated = dated.map(|written| written.max(read_to + Duration::from_millis(1)).min(self.now));
        self.state.waits_until.take_if(|until| dated >= Some(*until));
        self.state.rate.on_written(dated.unwrap_or(self.now));
        self.state.has_stalled = false;
        dated.unwrap_or(self.now)
    }

    #[inline]
    pub(super) fn accept(&mut self, record: RecordTimes) {
        // Of two records with one timestamp the first counts, or repeating it would keep time from running on.
        if Some(record.0) > self.newest() {
            if self.state.awaits_new_time || self.state.sticky_pauses > 0 {
                self.end_pause(record.0);
            }
            self.state.newest = Some(record);
            self.state.rate.on_timestamp(record.0);
        }
        self.state.clock = self.state.clock.max(record.0);
    }

    /// Handles the first newer timestamp after a stall, or after what may be a sticky partitioner's pause.
    #[cold]
    fn end_pause(&mut self, time: EventTime) {
        let state = &mut self.state;
        let Some((last, _)) = state.newest else { return };
        let gap = time.since(last);
        // A producer that has restarted may send fresh records first, and its backlog only then.
        let has_skipped = gap > state.rate.plausible_silence() && gap < self.settings.max_stall;
        if std::mem::take(&mut state.awaits_new_time) && has_skipped {
            state.awaits_backlog_until = Some(self.now + self.settings.grace.min(gap));
        }
        // If the topic is at 10:05, resuming at 10:00 shows a real stall, and resuming at 10:05 a sticky pause.
        match self.combined.topic(self.topic).newest {
            Some(topic_at) if time + TOPIC_TOLERANCE < topic_at => state.sticky_pauses = 0,
            Some(topic_at) if gap > MIN_STALL_SILENCE && time < topic_at + TOPIC_TOLERANCE => {
                state.sticky_pauses = state.sticky_pauses.saturating_add(1);
                state.rate.skip_gap();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{CombinedProgress, LiveState};
    use super::*;
    use crate::Watermarks;

    const START: ProcessingTime = ProcessingTime::from_unix_millis(1_800_000_000_000);
    const SECOND: Duration = Duration::from_secs(1);

    /// How far behind the wall clock a partition is a minute after a known time, which `count` records followed that were
    /// `age` old. The job restarts before it has caught up.
    fn lag_after(count: usize, age: Duration) -> Duration {
        let settings = Watermarks::<()>::in_order().live.unwrap();
        let mut clock = LiveClock::new(settings, LiveState::starting_at(EventTime::MIN, START), None, START);
        clock.on_known_time(as_event_time(START));
        (0..count).for_each(|_| clock.on_record(as_event_time(START) - age, Some(START)));
        let stored = serde_json::from_value(serde_json::to_value(&clock.state).unwrap()).unwrap();
        let mut clock = LiveClock::new(settings, stored, None, START);
        for now in (0..=60).map(|seconds| START + seconds * SECOND) {
            clock.begin_read(now, CombinedProgress::UNKNOWN);
            clock.on_caught_up(now);
        }
        as_event_time(clock.now).since(clock.state.clock)
    }

    #[test]
    fn a_known_time_gives_way_to_a_producer_that_lags_but_by_no_more_than_the_longest_stall() {
        assert_eq!(lag_after(0, Duration::ZERO), Duration::ZERO);
        for count in [1, 5] {
            assert_eq!(lag_after(count, 20 * SECOND), 20 * SECOND);
            assert_eq!(lag_after(count, 300 * 24 * 3600 * SECOND), 3600 * SECOND);
        }
    }
}
