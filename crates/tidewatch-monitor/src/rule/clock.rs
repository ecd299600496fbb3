//! What a rule knows of its input: whether event time stops at a known instant or is live, and whether ends are
//! arriving.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use tidewatch::{EndOfInput, EventTime, Notifier};
use tidewatch_formats::text::quote;

use crate::prescan::ClockStop;

pub(crate) enum RuleClock {
    /// A finite input. Every timer fires at its end, and those from the stop on give `open`.
    StopsAt(ClockStop),
    /// A timer fires only when it is due. If the input ends, the other timers stay unfired.
    Live { max_delay: Duration, is_endless: bool, reads_pipe: bool, ends: Arc<EndTracker> },
}

impl RuleClock {
    #[inline]
    pub(super) fn has_passed(&self, deadline: EventTime, of_key: &str) -> bool {
        match self {
            Self::StopsAt(stop) => stop.has_passed(deadline, of_key),
            Self::Live { .. } => true,
        }
    }

    pub(super) fn end_of_input(&self) -> EndOfInput {
        if matches!(self, Self::Live { .. }) { EndOfInput::StopClock } else { EndOfInput::FireTimers }
    }

    /// Whether a case was open during a time whose ends have not been read.
    pub(super) fn may_have_lost_end(&self, start: EventTime, deadline: EventTime) -> bool {
        let Self::Live { ends, .. } = self else { return false };
        Some(start) < ends.unread.end && Some(deadline) > ends.unread.start || start < ends.lost_until()
    }

    /// If `time` is in a gap between the rule's history and its live input, or among a table's lost changes: the end of that gap.
    #[inline]
    pub(super) fn end_of_gap_at(&self, time: EventTime) -> Option<EventTime> {
        let Self::Live { ends, .. } = self else { return None };
        let after_history = ends.unread.end.filter(|_| Some(time) > ends.unread.start);
        after_history.max(Some(ends.lost_until())).filter(|&end| time < end)
    }

    pub(super) fn is_endless(&self) -> bool {
        matches!(self, Self::Live { is_endless: true, .. })
    }

    /// Whether the input can end. A pipe can, although its job counts as endless.
    pub(super) fn may_end(&self) -> bool {
        !matches!(self, Self::Live { is_endless: true, reads_pipe: false, .. })
    }

    pub(super) fn max_delay(&self) -> Duration {
        if let Self::Live { max_delay, .. } = self { *max_delay } else { Duration::ZERO }
    }
}

/// Tracks a live rule's ends across its workers, to warn of timeouts that may be false. If no end has ever matched,
/// `--end` may be mistyped.
pub(crate) struct EndTracker {
    /// Whether an end has matched, or the warning has been sent.
    is_confirmed: AtomicBool,
    /// Ends from this time were skipped, or deleted before they were read. It starts where the rule's history ends.
    unread: Range<Option<EventTime>>,
    /// A followed table's changes from before this have been lost. Its source remembers that from run to run.
    lost_until_ms: AtomicI64,
    warning: String,
    warned_of_undecided: AtomicBool,
    notify: Notifier,
}

impl EndTracker {
    pub(crate) fn new(
        has_had_one: bool,
        unread: Range<Option<EventTime>>,
        (rule, is_in_cluster): (&str, bool),
        notify: Notifier,
    ) -> Self {
        let option = if rule.is_empty() { "--end".to_owned() } else { format!("the `end` of rule {rule}") };
        let record = if is_in_cluster { "a record that this process has seen" } else { "a record" };
        let warning = format!(
            "A case has timed out, and {option} has never matched {record}: check it before you act on timeouts."
        );
        let is_confirmed = AtomicBool::new(has_had_one);
        let lost_until_ms = EventTime::MIN.unix_millis().into();
        Self { is_confirmed, unread, lost_until_ms, warning, warned_of_undecided: false.into(), notify }
    }

    pub(crate) fn on_lost_changes(&self, until: EventTime) {
        self.lost_until_ms.fetch_max(until.unix_millis(), Relaxed);
    }

    fn lost_until(&self) -> EventTime {
        EventTime::from_unix_millis(self.lost_until_ms.load(Relaxed))
    }

    pub(crate) fn on_end(&self) {
        if !self.is_confirmed.load(Relaxed) {
            self.is_confirmed.store(true, Relaxed);
        }
    }

    /// Warns once that no output takes `undecided`. Whoever acts on timeouts would otherwise never learn of the case.
    pub(super) fn on_unwritten_undecided(&self, key: &str) {
        if !self.warned_of_undecided.swap(true, Relaxed) {
            self.notify.send(format!(
                "The case {} is undecided, because its end was rejected or lost. No output takes such lines: add undecided to --only.",
                quote(key)
            ));
        }
    }

    pub(super) fn on_timeout(&self) {
        if !self.is_confirmed.load(Relaxed) && !self.is_confirmed.swap(true, Relaxed) {
            self.notify.send(&self.warning);
        }
    }
}
