//! What a live partition's clock tells its task, its reader and the other partitions.

use std::time::Duration;

use super::jumps::Sighting;
use super::progress::{Flow, Progress, Traffic};
use super::{Activity, LiveClock, LiveState, as_event_time};
use crate::time::{EventTime, ProcessingTime};

impl LiveClock {
    /// Whether it waits for its server, or for its producers after an outage.
    pub(crate) fn is_waiting(&self) -> bool {
        self.state.waits_until.is_some()
    }

    pub(crate) fn grace_until(&self) -> Option<ProcessingTime> {
        self.state
            .waits_until
            .filter(|&until| until < ProcessingTime::MAX)
            .max(self.state.awaits_backlog_until)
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

    /// The wall clock without the steps that the producers' clocks have not made.
    pub(crate) fn arrival_time(&self) -> EventTime {
        self.by_producers(self.now)
    }

    #[inline]
    pub(crate) fn watermark(&self) -> Option<EventTime> {
        (!self.is_waiting() && self.state.awaits_backlog_until.is_none())
            .then(|| self.watermark_at(self.state.clock))
    }

    /// The watermark, unless it is to wait for the interval.
    #[inline]
    pub(crate) fn prompt_watermark(&self) -> Option<EventTime> {
        self.watermark().filter(|_| self.settings.after_each_record)
    }

    /// The watermark for functions that wait for no stall, if that is further on.
    pub(crate) fn watermark_past_stalls(&self) -> Option<EventTime> {
        let is_held = self.state.unhindered > self.state.clock || self.state.awaits_backlog_until.is_some();
        (self.settings.runs_on && !self.is_waiting() && is_held)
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
        // A lagging partition's timestamps are old although it is sending.
        let is_fresh = || {
            self.silence_at(self.caught_up_at) < pace.plausible_silence()
                || self.activity == Activity::Sending && pace.has_delivered_again()
        };
        let traffic = match self.activity {
            _ if self.caught_up_at == ProcessingTime::MIN => Traffic::Possible,
            _ if newest.is_none() && doubted.first().is_none() => Traffic::Never,
            _ if pace.gap().is_none() || !is_fresh() => Traffic::Stopped,
            Activity::Sending if pace.is_witnessed() => Traffic::Witnessed,
            _ => Traffic::Possible,
        };
        let hourly = if self.activity == Activity::Quiet { 0 } else { pace.hourly() };
        let flow = Flow { newest: self.newest(), hourly };
        Progress::of_partition(flow, self.run_on_to(self.caught_up_at), traffic, self.topic)
    }

    /// The same, once it has ended. Its time then runs on no further.
    pub(crate) fn final_progress(&self) -> Progress {
        Progress::of_partition(
            Flow { newest: self.newest(), hourly: 0 },
            self.newest(),
            Traffic::Stopped,
            self.topic,
        )
    }
}
