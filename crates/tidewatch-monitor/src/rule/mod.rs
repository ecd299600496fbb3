//! The two rules, as keyed functions that run in time order.

mod case;
mod clock;
mod deadline;
mod silence;

use std::sync::Arc;

use tidewatch::KeyedContext;

pub(crate) use clock::{Clock, Ends};
pub(crate) use deadline::Deadline;
pub(crate) use silence::Silence;

use crate::outcome::{Decision, Line, Outcome};

/// Counts every decision, and writes those that `--only` lets through.
pub(crate) struct Writer {
    pub(crate) only: Option<Vec<Outcome>>,
    pub(crate) rule: Option<Arc<str>>,
}

impl Writer {
    #[inline]
    fn write<K>(&self, mut decision: Decision, cx: &mut KeyedContext<K, Line>) {
        cx.count(decision.outcome.name());
        if self.only.as_ref().is_none_or(|wanted| wanted.contains(&decision.outcome)) {
            decision.late |= cx.is_late();
            decision.rule.clone_from(&self.rule);
            cx.collect(Line::Decision(decision));
        }
    }
}
