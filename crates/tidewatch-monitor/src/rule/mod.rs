//! The two rules, as keyed functions that run in time order.

mod case;
mod clock;
mod deadline;
mod examples;
mod glossary;
mod per_case;
mod silence;

use std::sync::Arc;

use compact_str::CompactString;
use tidewatch::KeyedContext;

pub(crate) use clock::{Clock, Ends};
pub(crate) use deadline::{Deadline, remembered_live};
pub(crate) use examples::Population;
pub use glossary::Terms;
pub(crate) use per_case::PerCase;
pub(crate) use silence::Silence;

use crate::outcome::{Decision, Line, Outcome};

/// Counts every decision, and writes those that `--only` lets through.
pub(crate) struct Writer {
    pub(crate) only: Option<Vec<Outcome>>,
    pub(crate) rule: Option<Arc<str>>,
}

impl Writer {
    #[inline(always)]
    fn write(&self, decision: Decision, cx: &mut KeyedContext<CompactString, Line>) {
        let (outcome, time, event) = (decision.outcome, decision.time, &*decision.event);
        cx.count(outcome.name());
        if matches!(outcome, Outcome::TimedOut | Outcome::Silent | Outcome::Unmatched) {
            cx.note_timeout(move || format!("{} as of {time}: {event}", outcome.name()));
        } else if outcome == Outcome::Open {
            cx.note_timeout(move || format!("open: the input ended before its deadline of {time}"));
        }
        self.pass_on(Decision { late: decision.late | cx.is_late(), ..decision }, cx);
    }

    #[inline(always)]
    fn pass_on(&self, mut decision: Decision, cx: &mut KeyedContext<CompactString, Line>) {
        if self.only.as_ref().is_none_or(|wanted| wanted.contains(&decision.outcome)) {
            decision.rule = self.rule.clone();
            cx.collect(Line::Decision(decision));
        }
    }
}
