//! One partition that a worker reads, and its status for an observer.

use std::time::Duration;

use crate::api::connector::{PartitionTime, ReadStatus, SourceReader};
use crate::metrics::{PartitionState, PartitionStatus};
use crate::time::watermark::{ClockStep, DriftCounter, LiveClock, LiveSettings};
use crate::time::{EventTime, ProcessingTime, whole_millis};

/// How long a partition must go without catching up to count as behind. A busy one catches up only now and then.
const BEHIND_AFTER: Duration = Duration::from_secs(2);

/// What the user has been told about a partition that holds event time back.
#[derive(Default)]
pub(super) struct Reported {
    /// During a stall that has been reported: the newest timestamp before it.
    pub(super) stalled_at: Option<EventTime>,
    /// Whether the last notice of this attempt said that time waits for the stall.
    pub(super) is_awaited: Option<bool>,
    /// While the partition holds time back for another reason: when the next notice is due.
    pub(super) next_notice: Option<ProcessingTime>,
}

/// A partition's reader, with its clock and the outcome of its last read.
pub(super) struct Partition<R: SourceReader> {
    pub(super) index: usize,
    pub(super) reader: R,
    pub(super) time: PartitionTime<R::Record>,
    pub(super) status: ReadStatus,
    /// How many of the emitted records count as read from the input.
    pub(super) records_read: u64,
    /// Since when the partition has been caught up with no new record.
    pub(super) caught_up_since: Option<ProcessingTime>,
    pub(super) caught_up_at: Option<ProcessingTime>,
    pub(super) reported: Reported,
    pub(super) lead: DriftCounter,
    pub(super) is_paused: bool,
}

impl<R: SourceReader> Partition<R> {
    /// `settings` is `None` if the source has a watermark generator of its own.
    pub(super) fn state(&self, settings: Option<LiveSettings>, now: ProcessingTime) -> PartitionState {
        let live = self.time.live.as_ref();
        let is_lagging = |(live, settings): (&LiveClock, LiveSettings)| {
            settings.runs_on && live.lag().is_some_and(|lag| lag > settings.disorder.max(BEHIND_AFTER))
        };
        match self.status {
            ReadStatus::Ended => PartitionState::Ended,
            ReadStatus::Unreachable => PartitionState::Unreachable,
            _ if self.reader.is_cut_off() => PartitionState::Unreachable,
            _ if self.grace_until(now).is_some() => PartitionState::InGrace,
            _ if self.time.idle => PartitionState::Idle,
            _ if self.is_paused => PartitionState::Paused,
            _ if self.caught_up_at.is_none_or(|at| now.since(at) >= BEHIND_AFTER) => PartitionState::Behind,
            _ if live.and_then(LiveClock::stalled_until).is_some() => PartitionState::Stalled,
            _ if live.zip(settings).is_some_and(is_lagging) => PartitionState::Lagging,
            _ => PartitionState::CaughtUp,
        }
    }

    pub(super) fn on_step(&mut self, step: ClockStep) {
        self.time.stepped = self.time.stepped.and(step);
        self.time.live.iter_mut().for_each(|live| live.on_step(step));
        let moments = [&mut self.caught_up_since, &mut self.caught_up_at, &mut self.reported.next_notice];
        moments.into_iter().flatten().for_each(|moment| step.shift(moment));
    }

    fn grace_until(&self, now: ProcessingTime) -> Option<ProcessingTime> {
        self.time.live.as_ref()?.grace_until().filter(|&until| until > now)
    }

    pub(super) fn describe(
        &self,
        name: String,
        is_live: bool,
        settings: Option<LiveSettings>,
        now: ProcessingTime,
    ) -> PartitionStatus {
        let live = self.time.live.as_ref();
        PartitionStatus {
            name,
            state: self.state(settings, now),
            records: self.records_read,
            backlog: self.reader.backlog(),
            retained_bytes: self.reader.retained_bytes(),
            caught_up_at: self.caught_up_at,
            time: live.map_or(self.time.latest.max(self.time.watermark).if_any(), LiveClock::time),
            watermark: self.time.watermark.if_any(),
            delay_ms: settings.map(|settings| whole_millis(settings.disorder)),
            is_live,
            runs_on: self.time.follows_clock
                || live.is_some() && settings.is_some_and(|settings| settings.runs_on),
            grace_until: self.grace_until(now),
            stalled_since: live.filter(|live| live.has_stalled()).and_then(LiveClock::silent_since),
            stalled_until: live.and_then(LiveClock::stalled_until),
            lag_ms: live.and_then(LiveClock::lag).map(whole_millis),
            holds_time_back: false,
        }
    }
}
