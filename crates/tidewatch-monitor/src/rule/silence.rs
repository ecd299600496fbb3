//! The silence rule: a key must send again within the limit.

use std::cmp::Ordering;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tidewatch::{Context, EventTime, KeyedProcessFunction, Result, Timer, TimerName};

use super::Only;
use crate::clock_stop::ClockStop;
use crate::event::Event;
use crate::options::SilenceRule;
use crate::outcome::{Decision, Line, Outcome};

/// When an alive key falls silent, or a silent one is forgotten.
const EXPIRY: TimerName = TimerName::new("expiry");

pub(crate) struct Silence {
    pub(crate) rule: SilenceRule,
    pub(crate) stop: ClockStop,
    pub(crate) only: Only,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Series {
    Alive { gap: Gap, event: Box<str> },
    Silent { gap: Gap },
}

/// The deadline is stored, because the limit may change between two runs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Gap {
    last_seen: EventTime,
    deadline: EventTime,
}

impl KeyedProcessFunction for Silence {
    type Key = CompactString;
    type In = Event;
    type Out = Line;
    type State = Series;

    fn process_element(
        &self,
        event: Event,
        series: &mut Option<Series>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let (now, event) = (cx.timestamp(), Box::<str>::from(event.text.json()));
        if let Some(Series::Silent { gap }) = *series {
            self.report(Outcome::Recovered, gap, event.clone(), cx);
        }
        *series =
            Some(Series::Alive { gap: Gap { last_seen: now, deadline: now + self.rule.within }, event });
        cx.set_timer(EXPIRY, now + self.rule.within);
        Ok(())
    }

    fn on_timer(&self, _: Timer, series: &mut Option<Series>, cx: &mut Context<Self>) -> Result<()> {
        let Some(Series::Alive { gap, event }) = series.take() else { return Ok(()) };
        if !self.stop.has_passed(cx.timestamp(), cx.key()) {
            self.report(Outcome::Open, gap, event, cx);
            return Ok(());
        }
        self.report(Outcome::Silent, gap, event, cx);
        *series = Some(Series::Silent { gap });
        if let Some(remember) = self.rule.remember {
            cx.set_timer(EXPIRY, cx.timestamp() + remember);
        }
        Ok(())
    }

    fn order_at_one_instant(&self, a: &Event, b: &Event) -> Ordering {
        a.order_at_one_instant(b)
    }
}

impl Silence {
    fn report(&self, outcome: Outcome, gap: Gap, event: Box<str>, cx: &mut Context<Self>) {
        let decision = Decision::new(outcome, cx.key(), cx.timestamp(), event);
        self.only
            .write(Decision { deadline: Some(gap.deadline), last_seen: Some(gap.last_seen), ..decision }, cx);
    }
}
