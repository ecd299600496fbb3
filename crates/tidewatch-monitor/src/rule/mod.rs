//! The two rules, `deadline` and `silence`, as keyed functions that get their events in time order.
//!
//! Each keeps a small state machine and its timers for each key. It counts every decision, and writes those that
//! `--only` lets through. The same code serves finite and live input: a [`RuleClock`] says which timers are really due
//! at the end.
//!
//! May import: `calendar`, `event`, `outcome`, `spec`, `watch`, `prescan`.

mod clock;
mod deadline;
mod glossary;
mod population;
mod project;
mod retention;
mod silence;
mod status;

use std::sync::Arc;

use compact_str::CompactString;
use tidewatch::KeyedContext;

pub(crate) use clock::{EndTracker, RuleClock};
pub(crate) use deadline::{Deadline, NO_EFFECT, OPEN_CASES, PerCase, remembered_live};
pub use glossary::RuleGlossary;
pub(crate) use population::Population;
pub(crate) use silence::{SILENT_KEYS, Silence};
pub use status::CaseStatus;
pub(crate) use {deadline::case::Case, silence::series::Series};
#[cfg(test)]
pub(crate) use {retention::RetentionSettings, silence::SilenceSettings};

use crate::outcome::{Decision, Line, Outcome};

/// The counter of the `completed_late` lines that have `after_cancel`.
pub(crate) const AFTER_CANCEL: &str = "after_cancel";

/// The part of `KeyedProcessFunction` that is the same for both rules, which have a `clock`.
macro_rules! common_rule_items {
    () => {
        type Key = compact_str::CompactString;
        type In = $crate::event::Event;
        type Out = $crate::outcome::Line;

        const FORGETS_EARLY: bool = true;
        const LISTER: Option<tidewatch::checkpoint::Lister<Self::State>> =
            Some(|state| state.status().map(|(status, deadline)| status.listing(deadline)));

        fn end_of_input(&self) -> tidewatch::EndOfInput {
            self.clock.end_of_input()
        }

        fn order_at_one_instant(&self, a: &Self::In, b: &Self::In) -> std::cmp::Ordering {
            a.order_at_one_instant(b)
        }
    };
}
use common_rule_items;

#[inline(always)]
fn count(decision: &Decision, cx: &mut KeyedContext<CompactString, Line>) {
    cx.count(decision.outcome.name());
    if decision.after_cancel && decision.outcome == Outcome::CompletedLate {
        cx.count(AFTER_CANCEL);
    }
}

/// Counts every decision, and writes those that `--only` lets through.
pub(crate) struct LineWriter {
    /// A bit for each outcome that is written.
    written: u32,
    rule: Option<Arc<String>>,
}

impl LineWriter {
    pub(crate) fn new(only: Option<&[Outcome]>, rule: Option<Arc<str>>) -> Self {
        let rule = rule.map(|name| Arc::new(name.to_string()));
        let written = Outcome::ALL.iter().filter(|outcome| outcome.passes(only));
        Self { written: written.fold(0, |bits, &outcome| bits | 1 << outcome as u32), rule }
    }

    #[inline(always)]
    fn write(&self, decision: Decision, cx: &mut KeyedContext<CompactString, Line>) {
        let (outcome, time, event) = (decision.outcome, decision.time, &decision.event);
        count(&decision, cx);
        let text = move || format!("{} as of {time}: {event}", outcome.name());
        match outcome {
            Outcome::TimedOut | Outcome::Undecided | Outcome::Silent => cx.note_timeout(text),
            Outcome::Unmatched | Outcome::DueSoon | Outcome::StillSilent => cx.note_outcome(text),
            Outcome::Open => {
                cx.note_outcome(|| format!("open: the input ended before its deadline of {time}"))
            }
            _ => {}
        }
        self.emit(Decision { late: decision.late | cx.is_late(), ..decision }, cx);
    }

    #[inline(always)]
    fn writes(&self, outcome: Outcome) -> bool {
        self.written >> outcome as u32 & 1 == 1
    }

    #[inline(always)]
    fn emit(&self, mut decision: Decision, cx: &mut KeyedContext<CompactString, Line>) {
        if self.writes(decision.outcome) {
            decision.rule = self.rule.clone();
            cx.collect(Line::Decision(decision));
        }
    }
}
