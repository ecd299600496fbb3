//! The silence rule: a key must send again within the limit.

use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tidewatch::{Context, EventTime, KeyedProcessFunction, Result, Timer, TimerName};

use super::retention::{Retention, RetentionSettings};
use super::{LineWriter, RuleClock, common_rule_items};
use crate::event::{Basis, Event, RecordJson};
use crate::outcome::{Decision, Outcome};
use crate::spec::SilenceRule;
use crate::watch::now;

/// A key's one timer: when it falls silent or, once it has, when it is forgotten.
const EXPIRY: TimerName = TimerName::new("expiry");
pub(crate) const SILENT_KEYS: &str = "silent keys";

pub(crate) struct Silence {
    within: Duration,
    /// Whether some source's records have no key, and so are one series.
    has_one_series: bool,
    retention: Retention,
    clock: RuleClock,
    writer: LineWriter,
}

/// The silence rule's keyed state. The names of its variants and fields are part of the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) enum Series {
    Alive {
        gap: Gap,
        event: RecordJson,
    },
    Silent {
        gap: Gap,
    },
    /// The series with no key, before its first sign of life.
    Awaited {
        deadline: EventTime,
    },
    /// `Awaited`, once it has been reported silent.
    NeverSeen {
        deadline: EventTime,
    },
    /// The series with no key, once `--remember` has passed. With no state at all it would be awaited again.
    Forgotten,
}

/// The time since a key's last record. The deadline is stored, because `--within` may change between two runs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub(super) last_seen: EventTime,
    pub(super) deadline: EventTime,
}

impl KeyedProcessFunction for Silence {
    type State = Series;

    common_rule_items!();

    #[inline(always)]
    fn process_element(
        &self,
        event: Event,
        state: &mut Option<Series>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        // A late record counts as a sign of life at the watermark, or a sender whose clock is slow would flap.
        let now = event.deadline.max(cx.timestamp()).max(cx.watermark());
        let deadline = event.limit_counts_from(now) + self.within;
        if event.basis == Basis::WatchBegins {
            let is_later = |it: &Series| matches!(*it, Series::Awaited { deadline: due } if due > deadline);
            if state.as_ref().is_none_or(is_later) {
                *state = Some(Series::Awaited { deadline });
                cx.set_timer(EXPIRY, deadline);
            }
            return Ok(());
        }
        let event = self.retention.record_of(event.text.json, cx.timestamp());
        if let Some(silent) = state.as_ref().filter(|it| it.is_silent()) {
            cx.move_gauge(SILENT_KEYS, -1);
            self.writer.write(silent.line(Outcome::Recovered, now, event.clone(), cx), cx);
        }
        *state = Some(Series::Alive { gap: Gap { last_seen: now, deadline }, event });
        cx.set_timer(EXPIRY, deadline);
        Ok(())
    }

    fn on_timer(&self, _: Timer, series: &mut Option<Series>, cx: &mut Context<Self>) -> Result<()> {
        let Some((silent, deadline, event)) = series.take().and_then(Series::into_silent) else {
            *series = forget(cx);
            return Ok(());
        };
        if !self.clock.has_passed(cx.timestamp(), cx.key()) {
            self.writer.write(silent.line(Outcome::Open, deadline, event, cx), cx);
            return Ok(());
        }
        let line = silent.line(Outcome::Silent, deadline, event, cx);
        self.writer.write(Decision { quiet: cx.is_quiet(), ..line }, cx);
        *series = Some(silent);
        cx.move_gauge(SILENT_KEYS, 1);
        if let Some(remember) = self.retention.settings.remember {
            cx.set_timer(EXPIRY, cx.timestamp() + remember);
        }
        Ok(())
    }

    fn on_unfired_timer(&self, _: Timer, series: &mut Option<Series>, cx: &mut Context<Self>) -> Result<()> {
        match series.take().and_then(Series::into_silent) {
            Some((silent, due, event)) => self.writer.write(silent.line(Outcome::Open, due, event, cx), cx),
            None => _ = forget(cx),
        }
        Ok(())
    }

    fn first_records(&self) -> Vec<(CompactString, Event)> {
        let is_watched_from_now = self.has_one_series && self.clock.is_endless();
        Vec::from_iter(is_watched_from_now.then(|| (CompactString::default(), Event::watch_begins(now()))))
    }

    fn revision(
        &self,
        earlier: Option<&str>,
    ) -> Option<Box<dyn Fn(&mut Option<Series>, &mut Context<Self>) -> Result<()> + '_>> {
        let change = self.retention.change_from(earlier, None)?;
        Some(Box::new(move |series, cx| {
            match series {
                Some(Series::Alive { event, .. }) => change.project(event),
                Some(Series::Silent { gap: Gap { deadline, .. } } | Series::NeverSeen { deadline }) => {
                    cx.cancel_timer(EXPIRY);
                    match self.retention.settings.remember.map(|remember| *deadline + remember) {
                        Some(expiry) if expiry <= cx.watermark() => *series = forget(cx),
                        Some(expiry) => cx.set_timer(EXPIRY, expiry),
                        None => {}
                    }
                }
                _ => {}
            }
            Ok(())
        }))
    }

    fn forgetting_order(&self, series: &Series, _: EventTime) -> Option<(u8, EventTime)> {
        if let Series::Silent { gap } = series { Some((0, gap.deadline)) } else { None }
    }

    fn on_forgotten(&self, _: Series, cx: &mut Context<Self>) -> Result<()> {
        forget(cx);
        Ok(())
    }

    #[inline]
    fn prefetch(&self, event: &Event) {
        event.text.prefetch();
    }
}

impl Silence {
    pub(crate) fn new(
        rule: &SilenceRule,
        has_one_series: bool,
        keep: Option<Vec<String>>,
        clock: RuleClock,
        writer: LineWriter,
    ) -> Self {
        let retention = Retention::new(RetentionSettings { remember: rule.remember, keep });
        Self { within: rule.within.unwrap_or_default(), has_one_series, retention, clock, writer }
    }
}

impl Series {
    /// The state once the deadline has passed, with that deadline and the last record. `None` if it is silent already.
    #[inline]
    fn into_silent(self) -> Option<(Self, EventTime, RecordJson)> {
        match self {
            Self::Alive { gap, event } => Some((Self::Silent { gap }, gap.deadline, event)),
            Self::Awaited { deadline } => {
                Some((Self::NeverSeen { deadline }, deadline, Decision::NO_EVENT.into()))
            }
            _ => None,
        }
    }

    fn is_silent(&self) -> bool {
        matches!(self, Self::Silent { .. } | Self::NeverSeen { .. })
    }

    /// A line about the series' current gap.
    fn line(&self, outcome: Outcome, time: EventTime, event: RecordJson, cx: &Context<Silence>) -> Decision {
        let (since, deadline) = match *self {
            Self::Alive { gap, .. } | Self::Silent { gap } => (Some(gap.last_seen), Some(gap.deadline)),
            Self::Awaited { deadline } | Self::NeverSeen { deadline } => (None, Some(deadline)),
            Self::Forgotten => (None, None),
        };
        Decision { deadline, since, is_of_silence: true, ..Decision::new(outcome, cx.key(), time, event) }
    }
}

/// Forgets a silent key, and returns the state that is left of it.
fn forget(cx: &mut Context<Silence>) -> Option<Series> {
    cx.move_gauge(SILENT_KEYS, -1);
    cx.key().is_empty().then_some(Series::Forgotten)
}
