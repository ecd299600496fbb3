//! One partition that a worker reads, and how it is shown.

use std::time::Duration;

use crate::connector::{PartitionTime, ReadStatus, SourceReader};
use crate::reading::{PartitionState, PartitionStatus};
use crate::time::{ProcessingTime, whole_millis};
use crate::watermark::{Lead, LiveClock, LiveSettings};

/// A busy partition is caught up only now and then.
const BEHIND_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Partition<R: SourceReader> {
    pub(super) index: usize,
    pub(super) reader: R,
    pub(super) time: PartitionTime<R::Record>,
    pub(super) status: ReadStatus,
    /// With no record.
    pub(super) caught_up_since: Option<ProcessingTime>,
    pub(super) caught_up_at: Option<ProcessingTime>,
    /// While it is behind and gets nowhere: since when, or since the user was last told.
    pub(super) stalled_since: Option<ProcessingTime>,
    pub(super) lead: Lead,
    pub(super) is_paused: bool,
}

impl<R: SourceReader> Partition<R> {
    /// `settings` are those of a built-in strategy.
    pub(super) fn describe(
        &self,
        name: String,
        is_live: bool,
        settings: Option<LiveSettings>,
        now: ProcessingTime,
    ) -> PartitionStatus {
        let live = self.time.live.as_ref();
        let grace_until = live.and_then(LiveClock::grace_until).filter(|&until| until > now);
        let state = match self.status {
            ReadStatus::Ended => PartitionState::Ended,
            ReadStatus::Unreachable => PartitionState::Unreachable,
            _ if self.reader.is_cut_off() => PartitionState::Unreachable,
            _ if grace_until.is_some() => PartitionState::InGrace,
            _ if self.time.idle => PartitionState::Idle,
            _ if self.is_paused => PartitionState::Paused,
            _ if self.caught_up_at.is_some_and(|at| now.since(at) < BEHIND_AFTER) => PartitionState::CaughtUp,
            _ => PartitionState::Behind,
        };
        PartitionStatus {
            name,
            state,
            records: self.time.records,
            backlog: self.reader.backlog(),
            caught_up_at: self.caught_up_at,
            time: live.map_or(self.time.latest.max(self.time.watermark).if_any(), LiveClock::time),
            watermark: self.time.watermark.if_any(),
            delay_ms: settings.map(|settings| whole_millis(settings.disorder)),
            is_live,
            runs_on: live.is_some() && settings.is_some_and(|settings| settings.runs_on),
            grace_until,
            holds_time_back: false,
        }
    }
}
