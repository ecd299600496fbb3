//! The two rules, as keyed functions that run in time order.

mod case;
mod clock;
mod deadline;
mod examples;
mod glossary;
mod silence;

use std::sync::Arc;

use compact_str::CompactString;
use tidewatch::KeyedContext;

pub(crate) use clock::{Clock, Ends};
pub(crate) use deadline::{Deadline, remembered_live};
pub(crate) use examples::Population;
pub use glossary::Terms;
pub(crate) use silence::Silence;

use crate::outcome::{Decision, Line, Outcome};

/// Counts every decision, and writes those that `--only` lets through.
pub(crate) struct Writer {
    pub(crate) only: Option<Vec<Outcome>>,
    pub(crate) rule: Option<Arc<str>>,
}

impl Writer {
    #[inline]
    fn write(&self, mut decision: Decision, cx: &mut KeyedContext<CompactString, Line>) {
        cx.count(decision.outcome.name());
        if matches!(decision.outcome, Outcome::TimedOut | Outcome::Silent | Outcome::Unmatched) {
            cx.note_timeout(|| {
                format!("{} as of {}: {}", decision.outcome.name(), decision.time, decision.event)
            });
        } else if decision.outcome == Outcome::Open {
            cx.note_timeout(|| format!("open: the input ended before its deadline of {}", decision.time));
        }
        if self.only.as_ref().is_none_or(|wanted| wanted.contains(&decision.outcome)) {
            decision.late |= cx.is_late();
            decision.rule.clone_from(&self.rule);
            cx.collect(Line::Decision(decision));
        }
    }
}
