//! How time goes for a rule: up to a known stop, or live.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tidewatch::Notifier;
use tidewatch::{EndOfInput, EventTime};
use tidewatch_formats::text::quote;

use crate::clock_stop::ClockStop;

pub(crate) enum Clock {
    /// Every timer fires, and those from the stop on are not yet due.
    StopsAt(ClockStop),
    /// A timer fires only when it is due. If the input ends, the others stay unfired.
    Live { max_delay: Duration, is_endless: bool, ends: Arc<Ends> },
}

impl Clock {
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

    /// Whether the end of a case that started then may have been deleted before it was read.
    pub(super) fn may_have_lost_end(&self, start: EventTime) -> bool {
        matches!(self, Self::Live { ends, .. } if Some(start) < ends.kept_from)
    }

    pub(super) fn is_endless(&self) -> bool {
        matches!(self, Self::Live { is_endless: true, .. })
    }

    pub(super) fn max_delay(&self) -> Duration {
        if let Self::Live { max_delay, .. } = self { *max_delay } else { Duration::ZERO }
    }
}

/// Whether a live rule has ever had an end. If not, its condition may be mistyped, and its timeouts false.
pub(crate) struct Ends {
    is_settled: AtomicBool,
    /// Earlier ones may have been deleted before they were read.
    kept_from: Option<EventTime>,
    warning: String,
    has_told_of_undecided: AtomicBool,
    notify: Notifier,
}

impl Ends {
    pub(crate) fn new(
        has_had_one: bool,
        kept_from: Option<EventTime>,
        (rule, is_in_cluster): (&str, bool),
        notify: Notifier,
    ) -> Self {
        let option = if rule.is_empty() { "--end".to_owned() } else { format!("the end of {rule}") };
        let record = if is_in_cluster { "a record that this process has seen" } else { "a record" };
        let warning = format!(
            "A case has timed out, and {option} has never matched {record}: check it before you act on timeouts."
        );
        Self {
            is_settled: has_had_one.into(),
            kept_from,
            warning,
            has_told_of_undecided: false.into(),
            notify,
        }
    }

    pub(crate) fn note_one(&self) {
        if !self.is_settled.load(Relaxed) {
            self.is_settled.store(true, Relaxed);
        }
    }

    /// Whoever acts on timeouts would otherwise never hear of the case.
    pub(super) fn note_unwritten_undecided(&self, key: &str) {
        if !self.has_told_of_undecided.swap(true, Relaxed) {
            self.notify.send(format!(
                "The case {} is undecided, because its end was rejected or lost. No output takes such lines: add undecided to --only.",
                quote(key)
            ));
        }
    }

    pub(super) fn note_timeout(&self) {
        if !self.is_settled.load(Relaxed) && !self.is_settled.swap(true, Relaxed) {
            self.notify.send(&self.warning);
        }
    }
}
