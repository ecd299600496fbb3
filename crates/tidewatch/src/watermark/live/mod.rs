//! Event time on a live input, as a state machine with no I/O. Each partition has a [`LiveClock`], which goes by one rule:
//!
//! - A partition that is **sending** has its own clock. If its producer runs 20 s behind, so does its time.
//! - One that is **quiet**, having plausibly nothing to say, follows the most advanced one. When nothing arrives anywhere,
//!   time runs on: if the last record is stamped 10:00 and a minute passes, it is 10:01.
//! - One that has stopped implausibly is **stalled**, and its clock stands still.
//!
//! No partition holds time back for longer than `max_stall`. The rule is applied only when the reader has reached the
//! partition's end. Until then only records move the clock, so time never passes because the job is behind or cut off.

mod jumps;
mod pace;
mod progress;
mod wall;

use std::time::Duration;

pub(crate) use progress::{Others, Progress};
use serde::{Deserialize, Serialize};
pub(crate) use wall::{Step, StepDetector};

use self::jumps::{Jump, Jumps, Sighting};
use self::pace::{ALWAYS_PLAUSIBLE, Pace, is_dense};
use self::progress::Traffic;
use self::wall::SMALLEST_STEP;
use crate::time::{EventTime, ProcessingTime};

/// A clock that is closer than this to the most advanced one is not lagging.
const SMALLEST_LAG: Duration = Duration::from_secs(1);
/// How long a sending partition gets to contradict a jump.
const TIME_TO_OBJECT: Duration = Duration::from_secs(1);
/// So many records in a row from the future show that the whole partition's clock is fast, and not just one host's.
const FAST_CLOCK_RUN: u8 = 20;

#[derive(Clone, Copy)]
pub(crate) struct LiveSettings {
    pub(crate) disorder: Duration,
    pub(crate) largest_jump: Duration,
    pub(crate) grace: Duration,
    pub(crate) max_stall: Duration,
    pub(crate) runs_on: bool,
    /// How long a source that has never had a record waits before its time starts at the wall clock.
    pub(crate) starts_after: Option<Duration>,
    pub(crate) after_each_record: bool,
}

/// The three cases of the rule.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Sending,
    Quiet,
    Stalled,
}

/// The part of a partition's clock that is checkpointed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LiveState {
    clock: EventTime,
    /// Its own newest record that is believed.
    newest: Option<Sighting>,
    doubted: Jumps,
    /// Time stands still until all that was written before then has been read. The maximum means that the partition can't
    /// be reached.
    waits_until: Option<ProcessingTime>,
    #[serde(default)]
    pace: Pace,
    /// Whether it has stopped implausibly and sent nothing since, even if time no longer waits for it.
    #[serde(default)]
    has_stalled: bool,
    /// How many more records from the future are passed over. Each record with a possible timestamp resets it.
    #[serde(default)]
    future_allowance: u8,
    /// Since when its clock has been behind the most advanced one.
    #[serde(default)]
    lagging_since: Option<ProcessingTime>,
    /// What the clock would be if it waited for no stall and no lag.
    #[serde(default = "no_time")]
    unhindered: EventTime,
    /// All that was written before this has been read.
    #[serde(default = "no_moment")]
    read_to: ProcessingTime,
    /// The sum of the wall clock's steps that the producers' clocks are not known to have made too.
    #[serde(default)]
    unshared_step: Step,
}

fn no_moment() -> ProcessingTime {
    ProcessingTime::MIN
}

fn no_time() -> EventTime {
    EventTime::MIN
}

impl LiveState {
    /// For a partition that is new, or that had come to `watermark` without a live clock.
    pub(crate) fn starting_at(watermark: EventTime, now: ProcessingTime) -> Self {
        Self {
            clock: watermark,
            newest: watermark.if_any().map(|watermark| (watermark, now)),
            doubted: Jumps::default(),
            waits_until: None,
            pace: Pace::default(),
            has_stalled: false,
            future_allowance: 0,
            lagging_since: None,
            unhindered: watermark,
            read_to: ProcessingTime::MIN,
            unshared_step: Step::default(),
        }
    }
}

pub(crate) struct LiveClock {
    settings: LiveSettings,
    pub(crate) state: LiveState,
    activity: Activity,
    /// When the current read began.
    now: ProcessingTime,
    /// The sum of the wall clock's steps in this run.
    stepped: Step,
    /// The last moment at which the rule was applied.
    caught_up_at: ProcessingTime,
    /// The first such moment in this run.
    first_caught_up_at: Option<ProcessingTime>,
    /// The newest record was not written before this. Unlike the moment of reading, it doesn't count our own delays as lag.
    newest_written_after: ProcessingTime,
    /// When a backdated record was read.
    backdated_at: Option<ProcessingTime>,
    others: Others,
    /// The most advanced clock, and when it was read. It holds here once we have read all from before then.
    offered: Option<(EventTime, ProcessingTime)>,
}

/// What the task and the reader ask.
impl LiveClock {
    /// Whether it waits for its server, or for its producers after an outage.
    pub(crate) fn is_waiting(&self) -> bool {
        self.state.waits_until.is_some()
    }

    pub(crate) fn grace_until(&self) -> Option<ProcessingTime> {
        self.state.waits_until.filter(|&until| until < ProcessingTime::MAX)
    }

    pub(crate) fn has_stalled(&self) -> bool {
        self.state.has_stalled
    }

    /// When time stops waiting for it, if it is stalled and time waits.
    pub(crate) fn stalled_until(&self) -> Option<ProcessingTime> {
        let is_awaited = self.state.has_stalled && self.activity == Activity::Stalled;
        self.silent_since()
            .map(|since| since + self.settings.max_stall)
            .filter(|&until| is_awaited && until > self.now)
    }

    /// When its last record was written or, if that was found in a backlog, stamped.
    pub(crate) fn silent_since(&self) -> Option<ProcessingTime> {
        let pace = &self.state.pace;
        let mut stamped = self.newest().map(|time| ProcessingTime::from_unix_millis(time.unix_millis()));
        stamped.iter_mut().for_each(|stamped| self.state.unshared_step.shift(stamped));
        if pace.is_witnessed() { pace.heard() } else { stamped.min(pace.heard()) }
    }

    /// The usual gap between its records.
    pub(crate) fn usual_gap(&self) -> Option<Duration> {
        self.state.pace.gap()
    }

    /// How far its clock is behind the most advanced one, if it is lagging and both have a time.
    pub(crate) fn lag(&self) -> Option<Duration> {
        self.state.lagging_since.and(self.time()).map(|time| self.state.unhindered.since(time))
    }

    pub(crate) fn is_lagging(&self) -> bool {
        self.state.lagging_since.is_some()
    }

    pub(crate) fn newest(&self) -> Option<EventTime> {
        self.state.newest.map(|newest| newest.0)
    }

    /// `None` before it has had a record or followed the others.
    pub(crate) fn time(&self) -> Option<EventTime> {
        self.state.clock.if_any()
    }

    /// Its time or, while its first record is in doubt, that record's if the wall clock agrees with it.
    pub(crate) fn likely_time(&self) -> Option<EventTime> {
        let is_fresh = |&(time, written): &Sighting| time + self.settings.disorder >= as_event_time(written);
        self.time().or_else(|| self.state.doubted.first().filter(is_fresh).map(|first| first.0))
    }

    /// The wall clock as it would be without its steps.
    pub(crate) fn steady_now(&self) -> ProcessingTime {
        self.stepped.undone(self.now)
    }

    #[inline]
    pub(crate) fn watermark(&self) -> Option<EventTime> {
        (!self.is_waiting()).then(|| self.watermark_at(self.state.clock))
    }

    /// The watermark, unless it is to wait for the interval.
    #[inline]
    pub(crate) fn prompt_watermark(&self) -> Option<EventTime> {
        self.watermark().filter(|_| self.settings.after_each_record)
    }

    /// The watermark for functions that wait for no stall, if that is further on.
    pub(crate) fn watermark_past_stalls(&self) -> Option<EventTime> {
        (self.settings.runs_on && !self.is_waiting() && self.state.unhindered > self.state.clock)
            .then(|| self.watermark_at(self.state.unhindered))
    }

    /// How far the partition's own records prove `watermark`; the maximum if they prove all of it.
    #[inline]
    pub(crate) fn proof_of(&self, watermark: EventTime) -> EventTime {
        let proven = self.watermark_at(self.newest().unwrap_or(EventTime::MIN));
        if proven < watermark { proven } else { EventTime::MAX }
    }

    pub(crate) fn progress(&self) -> Progress {
        let LiveState { newest, doubted, pace, .. } = &self.state;
        let is_fresh = || self.silence_at(self.caught_up_at) < pace.plausible_silence();
        let traffic = match self.activity {
            _ if self.caught_up_at == ProcessingTime::MIN => Traffic::Possible,
            _ if newest.is_none() && doubted.first().is_none() => Traffic::Never,
            _ if pace.gap().is_none() || !is_fresh() => Traffic::Stopped,
            Activity::Sending if pace.is_witnessed() => Traffic::Witnessed,
            _ => Traffic::Possible,
        };
        let hourly = if self.activity == Activity::Quiet { 0 } else { pace.hourly() };
        Progress { newest: self.newest().zip(self.run_on_to(self.caught_up_at)), traffic, hourly }
    }

    /// The same, once it has ended. An end is not quiet time.
    pub(crate) fn final_progress(&self) -> Progress {
        Progress { newest: self.newest().map(|it| (it, it)), traffic: Traffic::Stopped, hourly: 0 }
    }
}

/// What happens to it.
impl LiveClock {
    pub(crate) fn new(settings: LiveSettings, state: LiveState, now: ProcessingTime) -> Self {
        let written = state.newest.map(|newest| newest.1);
        let mut clock = Self {
            settings,
            activity: if state.has_stalled { Activity::Stalled } else { Activity::Sending },
            now,
            stepped: Step::default(),
            caught_up_at: ProcessingTime::MIN,
            first_caught_up_at: None,
            newest_written_after: written.unwrap_or(ProcessingTime::MIN),
            backdated_at: None,
            others: Others::UNKNOWN,
            offered: None,
            state,
        };
        // What was stored can be ahead of the wall clock only if that has been set back, in this run's absence or before.
        if let Some(latest) = written
            .max(clock.state.pace.heard())
            .max(Some(clock.state.read_to))
            .filter(|&latest| latest > now)
        {
            clock.on_step(Step::between(latest, now));
        }
        let ahead = clock.state.newest.map(|(time, written)| time.since(as_event_time(written)));
        (clock.now, clock.stepped) = (now, Step::between(now + ahead.unwrap_or_default(), now));
        // A step back that the records no longer show was a correction.
        if clock.state.unshared_step.0 < 0 {
            clock.state.unshared_step = clock.stepped;
        }
        clock
    }

    pub(crate) fn begin_read(&mut self, now: ProcessingTime, others: Others) {
        (self.now, self.others) = (now, others);
        // An earlier offer is kept until it is used, or a partition that is slow to confirm would never use any.
        let leader = if self.settings.runs_on { others.clock } else { others.newest };
        self.offered =
            self.offered.or(leader.filter(|&leader| leader > self.state.unhindered).zip(Some(now)));
    }

    /// Moves every moment that it remembers along with the wall clock, so that no time has passed.
    pub(crate) fn on_step(&mut self, step: Step) {
        let state = &mut self.state;
        let known =
            [&mut self.now, &mut state.read_to, &mut self.caught_up_at, &mut self.newest_written_after];
        let possible = [
            state.newest.as_mut().map(|it| &mut it.1),
            state.waits_until.as_mut(),
            state.lagging_since.as_mut(),
            self.backdated_at.as_mut(),
            self.offered.as_mut().map(|it| &mut it.1),
        ];
        known.into_iter().chain(possible.into_iter().flatten()).for_each(|time| step.shift(time));
        state.doubted.shift(step);
        state.pace.shift(step);
        (self.stepped, state.unshared_step) = (self.stepped.and(step), state.unshared_step.and(step));
        state.future_allowance = FAST_CLOCK_RUN;
    }

    #[inline]
    pub(crate) fn on_record(&mut self, time: EventTime, written: Option<ProcessingTime>) {
        let is_dated = written.is_some();
        let written = self.hear(written);
        // Nothing happens after it is written, by the wall clock before or after its steps.
        let latest = as_event_time(written.max(self.stepped.undone(written)));
        let tolerance = self.settings.disorder.saturating_add(SMALLEST_STEP);
        let is_after = |moment| time > as_event_time(moment) + tolerance;
        // A record that agrees with the wall clock shows that its steps were right, as after a suspend.
        if !is_after(written) && time + tolerance >= as_event_time(written) {
            self.state.unshared_step = Step::default();
        }
        let by_producers = self.state.unshared_step.undone(written);
        if !is_after(by_producers) {
            self.state.future_allowance = FAST_CLOCK_RUN;
        } else if let Some(left) = self.state.future_allowance.checked_sub(1) {
            return self.state.future_allowance = left;
        } else if !is_after(written) {
            self.state.unshared_step = Step::default();
        }
        let record = (time.min(latest), written);
        self.state.doubted.vote(record.0 + self.settings.disorder + self.settings.largest_jump);
        while let Some(confirmed) = self.state.doubted.take_confirmed() {
            self.believe(confirmed);
        }
        if Some(record.0) > self.newest() {
            let is_first = self.state.read_to == ProcessingTime::MIN;
            self.newest_written_after = if is_dated || is_first { written } else { self.state.read_to };
        }
        if record.0 <= self.state.clock + self.settings.largest_jump {
            self.believe(record);
        } else {
            self.state.doubted.doubt(record, is_after(written.min(by_producers)));
        }
    }

    pub(crate) fn on_backdated_record(&mut self, written: Option<ProcessingTime>) {
        self.hear(written);
        self.backdated_at.get_or_insert(self.now);
    }

    pub(crate) fn on_unreachable(&mut self) {
        self.state.waits_until = Some(ProcessingTime::MAX);
    }

    /// `read_to` is a moment from before which everything is known to have been read.
    pub(crate) fn on_reached(&mut self, read_to: Option<ProcessingTime>) {
        if self.state.waits_until == Some(ProcessingTime::MAX) {
            self.state.waits_until = Some(self.now + self.settings.grace);
        }
        // A moment that is still to come was read off the wall clock before that was set back.
        let read_to = read_to.filter(|&it| it < self.now + SMALLEST_STEP).map(|it| it.min(self.now));
        if let Some(read_to) = read_to.filter(|&it| it > self.state.read_to) {
            self.state.read_to = read_to;
            self.state.pace.end_delivery();
        }
        self.state.waits_until.take_if(|until| self.state.read_to >= *until);
    }

    /// Applies the rule. Everything written before `as_of` has been read, and nothing more is at hand.
    pub(crate) fn on_caught_up(&mut self, as_of: ProcessingTime) {
        self.on_reached(Some(as_of));
        if self.is_waiting() || as_of.min(self.now) != self.state.read_to {
            return;
        }
        let (as_of, LiveSettings { runs_on, starts_after, max_stall, .. }) =
            (self.state.read_to, self.settings);
        let before = std::mem::replace(&mut self.caught_up_at, as_of);
        self.settle_doubts(as_of);
        self.classify(as_of);

        // A record from a slow clock must not make time stand still until that clock has caught up.
        let passed =
            if runs_on && before > ProcessingTime::MIN { as_of.since(before) } else { Duration::ZERO };
        let carried_on = self.state.unhindered.if_any().map(|time| time + passed);
        let leader = self.offered.take_if(|offered| offered.1 <= as_of).map(|offered| offered.0);
        let is_all_empty = self.others.traffic == Traffic::Never && self.state.pace.heard().is_none();
        let unstepped = self.stepped.undone(as_of);
        let waited = unstepped.since(*self.first_caught_up_at.get_or_insert(unstepped));
        let start = (runs_on && is_all_empty && starts_after.is_some_and(|wait| waited >= wait))
            .then(|| as_event_time(unstepped));
        let readings = [self.run_on_to(as_of), carried_on, leader, start];
        self.state.unhindered = readings.into_iter().flatten().fold(self.state.clock, EventTime::max);
        let target = match self.activity {
            _ if !runs_on => None,
            Activity::Quiet => Some(self.state.unhindered),
            Activity::Sending => self.own_clock_at(as_of),
            Activity::Stalled => None,
        };
        self.state.clock = self.state.clock.max(target.unwrap_or(EventTime::MIN));

        let is_lagging = self.state.unhindered > self.state.clock + SMALLEST_LAG.min(max_stall);
        self.state.lagging_since = is_lagging.then(|| self.state.lagging_since.unwrap_or(as_of));
        if self.state.lagging_since.is_some_and(|since| as_of.since(since) >= max_stall) {
            self.state.clock = self.state.clock.max(self.state.unhindered - max_stall);
        }
    }

    /// Returns the latest timestamp that is believed.
    pub(crate) fn on_ended(&mut self) -> EventTime {
        self.state.waits_until = None;
        while let Some(record) = self.state.doubted.take_unopposed(|_| true) {
            self.believe(record);
        }
        self.state.clock
    }
}

/// The rule's parts.
impl LiveClock {
    fn classify(&mut self, as_of: ProcessingTime) {
        let (pace, max_stall) = (&self.state.pace, self.settings.max_stall);
        let (unheard, silence) =
            (pace.heard().map_or(Duration::MAX, |it| as_of.since(it)), self.silence_at(as_of));
        let is_plausible = unheard < pace.plausible_silence();
        // A backlog that ends may be a file that was copied in. It shows a stall only if others go on after it.
        let traffic = match pace.gap() {
            Some(_) if pace.is_witnessed() => Traffic::Witnessed,
            Some(_) if silence < max_stall => self.others.traffic,
            _ => Traffic::Stopped,
        };
        let has_stopped = silence >= pace.plausible_silence() && unheard >= ALWAYS_PLAUSIBLE;
        self.state.has_stalled |= has_stopped && traffic == Traffic::Witnessed;
        self.activity = match has_stopped && (self.state.has_stalled || traffic == Traffic::Possible) {
            true if silence < max_stall => Activity::Stalled,
            false if is_plausible && unheard < max_stall => Activity::Sending,
            _ => Activity::Quiet,
        };
    }

    /// The clock of a sending partition, where more than its records move it.
    fn own_clock_at(&self, as_of: ProcessingTime) -> Option<EventTime> {
        // Its next record is about to come. Running on would fire deadlines in the seconds that it takes to notice a stall.
        if is_dense(self.state.pace.hourly()) {
            return None;
        }
        let at_its_lag = self.run_on_to(as_of)?.max(self.newest()? + as_of.since(self.newest_written_after));
        Some(at_its_lag.min(self.state.unhindered).min(self.others.dense_source_at.unwrap_or(EventTime::MAX)))
    }

    /// Decides the jumps that no more records will vote on for now.
    fn settle_doubts(&mut self, as_of: ProcessingTime) {
        if let Some(read) = self.backdated_at.take_if(|read| *read <= as_of) {
            self.state.clock = self.state.clock.max(as_event_time(self.stepped.undone(read)));
        }
        let (pace, LiveSettings { disorder, largest_jump, max_stall, .. }) =
            (&self.state.pace, self.settings);
        let expects_votes = pace.is_witnessed() && self.activity != Activity::Quiet && !max_stall.is_zero();
        loop {
            let (newest, clock) = (self.state.newest, self.state.clock);
            let is_credible = |&Jump { record: (time, written), is_from_the_future, .. }: &Jump| {
                let Some((last, last_written)) = newest else { return written <= as_of };
                // As far ahead of the last record as the time that has passed between the two.
                let is_explained = time <= last + written.since(last_written) + disorder + largest_jump;
                let wait = if expects_votes && time > clock + ALWAYS_PLAUSIBLE {
                    TIME_TO_OBJECT
                } else {
                    Duration::ZERO
                };
                written + wait <= as_of && (is_explained || !(expects_votes || is_from_the_future))
            };
            let Some(record) = self.state.doubted.take_unopposed(is_credible) else { return };
            self.believe(record);
        }
    }

    /// Notes that the producers are sending, and returns when the record was written.
    #[inline]
    fn hear(&mut self, written: Option<ProcessingTime>) -> ProcessingTime {
        // Another machine's clock may have dated it. It came after all that is known to have been read, and before now.
        let dated =
            written.map(|written| written.max(self.state.read_to + Duration::from_millis(1)).min(self.now));
        self.state.waits_until.take_if(|until| dated >= Some(*until));
        self.state.pace.note_written(dated.unwrap_or(self.now));
        self.state.has_stalled = false;
        dated.unwrap_or(self.now)
    }

    #[inline]
    fn believe(&mut self, record: Sighting) {
        self.state.clock = self.state.clock.max(record.0);
        // Of two records with one timestamp the first counts, or repeating it would keep time from running on.
        if Some(record.0) > self.newest() {
            self.state.newest = Some(record);
            self.state.pace.note_stamp(record.0);
        }
    }

    fn silence_at(&self, as_of: ProcessingTime) -> Duration {
        self.silent_since().map_or(Duration::MAX, |since| as_of.since(since))
    }

    /// The newest record's timestamp, plus the time since it was written.
    fn run_on_to(&self, as_of: ProcessingTime) -> Option<EventTime> {
        let (time, written) = self.state.newest?;
        Some(if self.settings.runs_on { time + as_of.since(written) } else { time })
    }

    #[inline]
    fn watermark_at(&self, clock: EventTime) -> EventTime {
        (clock - self.settings.disorder).just_before()
    }
}

#[inline]
fn as_event_time(time: ProcessingTime) -> EventTime {
    EventTime::from_unix_millis(time.unix_millis())
}
