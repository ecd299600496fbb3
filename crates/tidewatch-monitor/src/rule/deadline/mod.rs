//! The deadline rule: a case that starts must end in time.
//!
//! This file has the callbacks, `case` the state of a key, and `transitions` what each event or timer does to that
//! state. Events come in time order, except for live ones that are late. Those are applied at once, and compared with
//! the deadline by their own time.

pub(super) mod case;
mod early;
mod lateness;
mod per_case;
mod revision;
#[cfg(test)]
mod simulated;
mod transitions;

use std::time::Duration;

use tidewatch::{Context, EventTime, KeyedProcessFunction, Result, States, Timer, TimerName};

use self::case::{Case, Early};
pub(crate) use self::per_case::PerCase;
use super::retention::{Retention, RetentionSettings};
use super::{LineWriter, RuleClock, common_rule_items};
use crate::event::{Basis, Event, Kind};
use crate::outcome::{Decision, Outcome};
use crate::spec::DeadlineRule;

/// A case has one timer at a time: for its oldest early record to expire, for its deadline, or for being forgotten.
const EXPIRY: TimerName = TimerName::new("expiry");
/// When an endless job stops counting a key's rejected ends against its timeouts.
const REJECTS_EXPIRY: TimerName = TimerName::new("rejected ends' expiry");
pub(crate) const OPEN_CASES: &str = "open cases";
const REMEMBERED_LIVE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(crate) struct Deadline {
    retention: Retention,
    within: Duration,
    /// How long an end with no start is kept, and a rejected end counts.
    keep_early: Duration,
    repeat: bool,
    clock: RuleClock,
    writer: LineWriter,
}

impl KeyedProcessFunction for Deadline {
    type State = Case;

    common_rule_items!();

    fn declare_state(&self, states: &mut States) {
        early::declare(states);
    }

    #[inline(always)]
    fn process_element(&self, event: Event, case: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let (mut rejected, time) = (Case::take_rejected_ends(case), cx.timestamp());
        let before = open_cases(case);
        match (event.kind, event.basis) {
            (Kind::Start, _) if case.is_none() => self.open_case(case, event, cx),
            (Kind::Start, _) => {
                early::gather(case, cx)?;
                *case = self.start(case.take(), event, &mut rejected, cx);
            }
            (_, Basis::Rejected) => {
                rejected = rejected.saturating_add(1);
                if self.clock.is_endless() {
                    cx.set_timer(REJECTS_EXPIRY, event.deadline.max(cx.watermark()) + self.keep_early);
                }
            }
            (kind, Basis::AlsoStart) if !has_earlier_case_to_close(case, kind, time) => {}
            (kind, _) => {
                // The dispatcher has seen this end too, but in a cluster that may have been in another process.
                if let (Kind::End, RuleClock::Live { ends, .. }) = (kind, &self.clock) {
                    ends.on_end();
                }
                match case {
                    // Nearly every end comes during its case, and `finish` is too large to inline.
                    Some(Case::Waiting(waiting))
                        if (waiting.term.start..=waiting.term.deadline).contains(&time) =>
                    {
                        let term = waiting.term;
                        self.report_in_time(waiting, (kind, time), cx);
                        self.close_last(case, term, kind, cx);
                    }
                    _ => {
                        let record = self.retention.record_of(event.text.json, time);
                        *case = self.finish(case.take(), (kind, time), record, &mut rejected, cx);
                    }
                }
            }
        }
        store(case, rejected, before, cx)
    }

    #[inline(always)]
    fn on_timer(&self, timer: Timer, case: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let mut rejected = Case::take_rejected_ends(case);
        let (quiet, before) = (cx.is_quiet(), open_cases(case));
        if timer.name == Some(REJECTS_EXPIRY) {
            // A case with a `--due` may stay open for longer than rejected ends are kept, so keep them until its deadline.
            let kept_until = cx.timestamp() + self.keep_early;
            match case.as_ref().and_then(Case::term).filter(|_| before > 0) {
                Some(term) => cx.set_timer(REJECTS_EXPIRY, term.deadline.max(kept_until).just_after()),
                None => rejected = 0,
            }
            return store(case, rejected, before, cx);
        }
        *case = match case.take() {
            Some(Case::Closed { .. } | Case::Cancelled { .. } | Case::Undecided { .. }) => None,
            Some(Case::Early(mut records)) => {
                if let Some(Early { time, event, .. }) = records.pop_front() {
                    let line = Decision::new(Outcome::Unmatched, cx.key(), time, event);
                    self.writer.write(Decision { quiet, ..line }, cx);
                }
                self.await_start(records, cx)
            }
            Some(Case::Waiting(waiting)) if self.clock.has_passed(waiting.term.deadline, cx.key()) => {
                self.time_out(waiting, (quiet, false), &mut rejected, cx)
            }
            Some(Case::Overdue(waiting)) => self.time_out(*waiting, (quiet, true), &mut rejected, cx),
            Some(Case::Contested(contested)) => {
                let waiting = self.report_duplicates(*contested, cx);
                cx.set_timer(EXPIRY, waiting.term.deadline);
                Some(Case::Waiting(waiting))
            }
            case => self.leave_open(case, cx),
        };
        store(case, rejected, before, cx)
    }

    fn on_unfired_timer(&self, _: Timer, state: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let (mut rejected, mut case) = (Case::take_rejected_ends(state), state.take());
        early::gather(&mut case, cx)?;
        cx.move_gauge(OPEN_CASES, -open_cases(&case));
        match case {
            // Its deadline has passed. It waited only for a late end, and nothing more will come.
            Some(Case::Overdue(waiting)) if waiting.term.deadline <= cx.watermark() => {
                self.time_out(*waiting, (false, true), &mut rejected, cx);
                cx.cancel_timer(EXPIRY);
            }
            case => _ = self.leave_open(case, cx),
        }
        Ok(())
    }

    fn revision(
        &self,
        earlier: Option<&str>,
    ) -> Option<Box<dyn Fn(&mut Option<Case>, &mut Context<Self>) -> Result<()> + '_>> {
        let change =
            self.retention.change_from(earlier, self.clock.is_endless().then_some(REMEMBERED_LIVE))?;
        Some(Box::new(move |state, cx| self.revise(&change, state, cx)))
    }

    /// When memory is short, completed cases go first, since they serve only to detect duplicates. The other closed
    /// cases may yet get a late end that the user must act on. Open cases are never forgotten.
    fn forgetting_order(&self, case: &Case, watermark: EventTime) -> Option<(u8, EventTime)> {
        match case {
            Case::Closed { term, ended: true } => Some((0, term.start)),
            Case::Closed { term, .. } | Case::Cancelled { term } | Case::Undecided { term } => {
                Some((1, term.start))
            }
            Case::Early(records) => {
                Some((2, early::newest(records)?)).filter(|it| it.1 + self.within < watermark)
            }
            Case::WithRejectedEnds { case, .. } => {
                Some((3, self.forgetting_order(case.as_ref()?, watermark)?.1))
            }
            Case::Waiting(_) | Case::Overdue(_) | Case::Contested(_) => None,
        }
    }

    fn on_forgotten(&self, case: Case, cx: &mut Context<Self>) -> Result<()> {
        let mut case = Some(case);
        Case::take_rejected_ends(&mut case);
        self.leave_open(case, cx);
        Ok(())
    }

    #[inline]
    fn prefetch(&self, event: &Event) {
        event.text.prefetch();
    }
}

impl Deadline {
    pub(crate) fn new(
        rule: &DeadlineRule,
        keep: Option<Vec<String>>,
        clock: RuleClock,
        writer: LineWriter,
    ) -> Self {
        let within = rule.within.unwrap_or_default();
        let remember = if clock.is_endless() { Some(remembered_live(rule)) } else { rule.remember };
        let keep_early = remember.unwrap_or(Duration::MAX).max(within);
        let retention = Retention::new(RetentionSettings { remember, keep });
        Self { retention, within, keep_early, repeat: rule.repeat, clock, writer }
    }
}

/// Ends a callback, before which the key had `open_before` open cases.
#[inline(always)]
fn store(case: &mut Option<Case>, rejected: u32, open_before: i64, cx: &mut Context<Deadline>) -> Result<()> {
    early::rebalance(case, cx)?;
    cx.move_gauge(OPEN_CASES, open_cases(case) - open_before);
    Case::put_rejected_ends(case, rejected);
    Ok(())
}

/// Whether an end or a cancel that is also a start applies to the key's case. If not, it is dropped with no `unmatched`
/// or `duplicate` line.
fn has_earlier_case_to_close(case: &Option<Case>, kind: Kind, time: EventTime) -> bool {
    match case {
        Some(case) if case.term().is_none_or(|term| term.start >= time) => false,
        None | Some(Case::Closed { ended: true, .. }) => false,
        Some(Case::Closed { .. } | Case::Cancelled { .. } | Case::Undecided { .. }) => kind == Kind::End,
        Some(_) => true,
    }
}

/// How long an endless job remembers a closed case.
pub(crate) fn remembered_live(rule: &DeadlineRule) -> Duration {
    rule.remember.unwrap_or(REMEMBERED_LIVE.max(rule.within.unwrap_or_default().saturating_mul(2)))
}

#[inline]
fn open_cases(case: &Option<Case>) -> i64 {
    i64::from(matches!(case, Some(Case::Waiting(_) | Case::Overdue(_) | Case::Contested(_))))
}
