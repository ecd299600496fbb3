//! The silence rule: a key must send again within the limit.

use std::cmp::Ordering;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tidewatch::{Context, EndOfInput, EventTime, KeyedProcessFunction, Result, Timer, TimerName};

use super::{Clock, Writer};
use crate::event::Event;
use crate::options::SilenceRule;
use crate::outcome::{Decision, Line, Outcome};

/// When an alive key falls silent, or a silent one is forgotten.
const EXPIRY: TimerName = TimerName::new("expiry");
const SILENT_KEYS: &str = "silent keys";

pub(crate) struct Silence {
    pub(crate) rule: SilenceRule,
    pub(crate) clock: Clock,
    pub(crate) writer: Writer,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Series {
    Alive { gap: Gap, event: Box<str> },
    Silent { gap: Gap },
}

/// The deadline is stored, because the limit may change between two runs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub(super) last_seen: EventTime,
    pub(super) deadline: EventTime,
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
        // A late record is a sign of life as of the watermark, or a sender whose clock is slow would flap.
        let now = event.deadline.max(cx.timestamp()).max(cx.watermark());
        let (deadline, event) =
            (event.limit_counts_from(now) + self.rule.within, Box::<str>::from(event.text.json()));
        if let Some(Series::Silent { gap }) = *series {
            cx.move_gauge(SILENT_KEYS, -1);
            self.writer.write(about(gap, Outcome::Recovered, now, event.clone(), cx), cx);
        }
        *series = Some(Series::Alive { gap: Gap { last_seen: now, deadline }, event });
        cx.set_timer(EXPIRY, deadline);
        Ok(())
    }

    fn on_timer(&self, _: Timer, series: &mut Option<Series>, cx: &mut Context<Self>) -> Result<()> {
        let Some(Series::Alive { gap, event }) = series.take() else {
            cx.move_gauge(SILENT_KEYS, -1);
            return Ok(());
        };
        if !self.clock.has_passed(cx.timestamp(), cx.key()) {
            self.writer.write(about(gap, Outcome::Open, gap.deadline, event, cx), cx);
            return Ok(());
        }
        self.writer.write(
            Decision { quiet: cx.is_quiet(), ..about(gap, Outcome::Silent, gap.deadline, event, cx) },
            cx,
        );
        *series = Some(Series::Silent { gap });
        cx.move_gauge(SILENT_KEYS, 1);
        if let Some(remember) = self.rule.remember {
            cx.set_timer(EXPIRY, cx.timestamp() + remember);
        }
        Ok(())
    }

    fn on_unfired_timer(&self, _: Timer, series: &mut Option<Series>, cx: &mut Context<Self>) -> Result<()> {
        match series.take() {
            Some(Series::Alive { gap, event }) => {
                self.writer.write(about(gap, Outcome::Open, gap.deadline, event, cx), cx)
            }
            _ => cx.move_gauge(SILENT_KEYS, -1),
        }
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        self.clock.end_of_input()
    }

    fn order_at_one_instant(&self, a: &Event, b: &Event) -> Ordering {
        a.order_at_one_instant(b)
    }

    #[inline]
    fn prefetch(&self, event: &Event) {
        event.text.prefetch_json();
    }
}

fn about(gap: Gap, outcome: Outcome, time: EventTime, event: Box<str>, cx: &Context<Silence>) -> Decision {
    Decision {
        deadline: Some(gap.deadline),
        since: Some(gap.last_seen),
        is_of_silence: true,
        ..Decision::new(outcome, cx.key(), time, event)
    }
}
