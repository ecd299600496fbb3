//! The silence rule: a key must send again within the limit.

use std::cmp::Ordering;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tidewatch::{Context, EventTime, KeyedProcessFunction, Result, Timer, TimerName};

use crate::clock_stop::ClockStop;
use crate::event::Event;
use crate::options::SilenceRule;
use crate::outcome::{Decision, Outcome};

/// When an alive key falls silent, or a silent one is forgotten.
const EXPIRY: TimerName = TimerName::new("expiry");

pub(crate) struct Silence {
    pub(crate) rule: SilenceRule,
    pub(crate) stop: ClockStop,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Series {
    Alive { last_seen: EventTime, event: Box<str> },
    Silent { last_seen: EventTime },
}

impl KeyedProcessFunction for Silence {
    type Key = CompactString;
    type In = Event;
    type Out = Decision;
    type State = Series;

    fn process_element(
        &self,
        event: Event,
        series: &mut Option<Series>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let (now, event) = (cx.timestamp(), Box::<str>::from(event.text.json()));
        if let Some(Series::Silent { last_seen }) = *series {
            cx.collect(self.decision(Outcome::Recovered, last_seen, event.clone(), cx));
        }
        *series = Some(Series::Alive { last_seen: now, event });
        cx.set_timer(EXPIRY, now + self.rule.within);
        Ok(())
    }

    fn on_timer(&self, _: Timer, series: &mut Option<Series>, cx: &mut Context<Self>) -> Result<()> {
        let Some(Series::Alive { last_seen, event }) = series.take() else { return Ok(()) };
        if !self.stop.has_passed(cx.timestamp(), cx.key()) {
            cx.collect(self.decision(Outcome::Open, last_seen, event, cx));
            return Ok(());
        }
        cx.collect(self.decision(Outcome::Silent, last_seen, event, cx));
        *series = Some(Series::Silent { last_seen });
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
    fn decision(
        &self,
        outcome: Outcome,
        last_seen: EventTime,
        event: Box<str>,
        cx: &Context<Self>,
    ) -> Decision {
        Decision {
            deadline: Some(last_seen + self.rule.within),
            last_seen: Some(last_seen),
            ..Decision::new(outcome, cx.key(), cx.timestamp(), event)
        }
    }
}
