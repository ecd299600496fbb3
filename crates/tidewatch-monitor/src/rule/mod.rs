//! The two rules, as keyed functions that run in time order.

mod deadline;
mod silence;

use tidewatch::KeyedContext;

pub(crate) use deadline::Deadline;
pub(crate) use silence::Silence;

use crate::outcome::{Decision, Line, Outcome};

/// Counts every decision, and writes those that `--only` lets through.
#[derive(Clone)]
pub(crate) struct Only(pub(crate) Option<Vec<Outcome>>);

impl Only {
    pub(crate) fn wants(&self, outcome: Outcome) -> bool {
        self.0.as_ref().is_none_or(|wanted| wanted.contains(&outcome))
    }

    #[inline]
    fn write<K>(&self, decision: Decision, cx: &mut KeyedContext<K, Line>) {
        cx.count(decision.outcome.name());
        if self.wants(decision.outcome) {
            cx.collect(Line::Decision(decision));
        }
    }
}
