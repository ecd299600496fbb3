//! The deadline rule: a case that starts must end in time.
//!
//! This file has the callbacks, `case` the state of a key, and `transitions` the table of what each event or timer does to
//! that state, by way of `actions` and `lines`. `case_clock` and `balance` do the arithmetic of time and of amounts.
//!
//! Events come in time order, except for live ones that are late. Those are applied at once, and compared with
//! the deadline by their own time.

mod actions;
mod balance;
pub(super) mod case;
mod case_clock;
mod early;
mod lateness;
mod lines;
mod per_case;
mod revision;
#[cfg(test)]
mod simulated;
mod transitions;

use std::time::Duration;

use tidewatch::{Context, EventTime, KeyedProcessFunction, Result, States, Timer, TimerName};

use self::actions::Passed;
use self::case::{Annotations, Case};
pub(crate) use self::per_case::PerCase;
use super::retention::{Retention, RetentionSettings};
use super::{LineWriter, RuleClock, common_rule_items};
use crate::calendar::Calendar;
use crate::event::{Basis, Event, Kind};
use crate::spec::DeadlineRule;

/// A case has one timer at a time: for its oldest early record to expire, for its deadline, or for being forgotten.
const EXPIRY: TimerName = TimerName::new("expiry");
/// When an endless job stops counting a key's rejected ends against its timeouts.
const REJECTS_EXPIRY: TimerName = TimerName::new("rejected ends' expiry");
/// When an open case's next `due_soon` is written.
const WARNING: TimerName = TimerName::new("warning");
pub(crate) const OPEN_CASES: &str = "open cases";
/// The counter of the extends, pauses and resumes that changed nothing.
pub(crate) const NO_EFFECT: &str = "no_effect";
const REMEMBERED_LIVE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(crate) struct Deadline {
    retention: Retention,
    within: Duration,
    /// How long an end with no start is kept, and a rejected end counts.
    keep_early: Duration,
    repeat: bool,
    calendar: Calendar,
    warnings: Vec<Duration>,
    /// Whether an extend may reopen a case that has timed out.
    reopens: bool,
    follows_a_rule: bool,
    clock: RuleClock,
    writer: LineWriter,
}

impl KeyedProcessFunction for Deadline {
    type State = Case;

    common_rule_items!();

    fn settings(&self) -> Option<String> {
        self.retention.recorded()
    }

    fn declare_state(&self, states: &mut States) {
        early::declare(states);
    }

    #[inline(always)]
    fn process_element(&self, event: Event, case: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let (mut notes, time) = (Annotations::take(case), cx.timestamp());
        let before = open_cases(case);
        match (event.kind, event.basis) {
            (Kind::Start, _) if case.is_none() => self.open_case(case, event, &mut notes, cx),
            (_, Basis::Refused) if before == 0 && case.as_ref().and_then(Case::term).is_some() => {}
            (_, basis @ (Basis::Rejected | Basis::Refused)) => {
                notes.rejected_ends = notes.rejected_ends.saturating_add((basis == Basis::Rejected).into());
                notes.has_refused_end |= basis == Basis::Refused;
                if self.clock.is_endless() {
                    cx.set_timer(REJECTS_EXPIRY, event.deadline.max(cx.watermark()) + self.keep_early);
                }
            }
            (kind, Basis::AlsoStart) if !has_earlier_case_to_close(case, kind, time) => {}
            (kind, _) => {
                notes.has_refused_end &= !kind.is_closing();
                // The dispatcher has seen this end too, but in a cluster that may have been in another process.
                if let (Kind::End, RuleClock::Live { ends, .. }) = (kind, &self.clock) {
                    ends.on_end();
                }
                match case {
                    // Nearly every end comes during its case, and the table is too large to inline.
                    Some(Case::Waiting(waiting))
                        if kind.is_closing()
                            && notes.progress.is_none()
                            && (waiting.term.start..=waiting.term.deadline).contains(&time) =>
                    {
                        let term = waiting.term;
                        self.report_in_time(waiting, (kind, time), &notes, cx);
                        self.close_last(case, term, kind, cx);
                    }
                    _ => {
                        if kind == Kind::Start {
                            early::gather(case, cx)?;
                        }
                        *case = self.apply(case.take(), event, &mut notes, cx);
                    }
                }
            }
        }
        store(case, notes, before, cx)
    }

    #[inline(always)]
    fn on_timer(&self, timer: Timer, case: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let mut notes = Annotations::take(case);
        let before = open_cases(case);
        if timer.name == Some(EXPIRY) {
            *case = self.on_expiry(case.take(), &mut notes, cx);
        } else if timer.name == Some(WARNING) {
            *case = self.on_warning(case.take(), &mut notes, cx);
        } else {
            // A case with a `--due` may stay open for longer than rejected ends are kept, so keep them until its deadline.
            let kept_until = cx.timestamp() + self.keep_early;
            match case.as_ref().and_then(Case::term).filter(|_| before > 0) {
                Some(term) => cx.set_timer(REJECTS_EXPIRY, term.deadline.max(kept_until).just_after()),
                None => (notes.rejected_ends, notes.has_refused_end) = (0, false),
            }
        }
        store(case, notes, before, cx)
    }

    fn on_unfired_timer(&self, _: Timer, state: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let (mut notes, mut case) = (Annotations::take(state), state.take());
        early::gather(&mut case, cx)?;
        cx.move_gauge(OPEN_CASES, -open_cases(&case));
        match case {
            // Its deadline has passed. It waited only for a late end, and nothing more will come.
            Some(Case::StartedLate(waiting)) if waiting.term.deadline <= cx.watermark() => {
                self.time_out(*waiting, Passed::WhileWaiting, &mut notes, cx);
                cx.cancel_timer(EXPIRY);
            }
            case => _ = self.on_end_of_input(case, &mut notes, cx),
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
            Case::Closed { term, ended: true, .. } => Some((0, term.start)),
            Case::Closed { term, .. } | Case::Cancelled { term } | Case::Undecided { term } => {
                Some((1, term.start))
            }
            Case::Early(records) => {
                Some((2, early::newest(records)?)).filter(|it| it.1 + self.within < watermark)
            }
            Case::WithRejectedEnds { case, .. } => {
                Some((3, self.forgetting_order(case.as_ref()?, watermark)?.1))
            }
            Case::WithProgress { case, .. } => self.forgetting_order(case, watermark),
            Case::Waiting(_) | Case::StartedLate(_) | Case::Contested(_) => None,
        }
    }

    fn on_forgotten(&self, case: Case, cx: &mut Context<Self>) -> Result<()> {
        let mut case = Some(case);
        let mut notes = Annotations::take(&mut case);
        self.on_end_of_input(case, &mut notes, cx);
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
        calendar: Calendar,
        keep: Option<Vec<String>>,
        clock: RuleClock,
        writer: LineWriter,
    ) -> Self {
        let within = within(rule);
        let remember = if clock.is_endless() { Some(remembered_live(rule)) } else { rule.remember };
        let keep_early = remember.unwrap_or(Duration::MAX).max(within);
        let retention = Retention::new(RetentionSettings { remember, keep });
        Self {
            retention,
            within,
            keep_early,
            calendar,
            clock,
            writer,
            repeat: rule.repeat,
            warnings: rule.warn.iter().map(|warning| warning.length).collect(),
            reopens: rule.has(Kind::Extend),
            follows_a_rule: rule.start.iter().any(|trigger| trigger.after.is_some()),
        }
    }
}

/// Ends a callback, before which the key had `open_before` open cases.
#[inline(always)]
fn store(
    case: &mut Option<Case>,
    notes: Annotations,
    open_before: i64,
    cx: &mut Context<Deadline>,
) -> Result<()> {
    early::rebalance(case, cx)?;
    cx.move_gauge(OPEN_CASES, open_cases(case) - open_before);
    notes.put(case);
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
    rule.remember.unwrap_or(REMEMBERED_LIVE.max(within(rule).saturating_mul(2)))
}

fn within(rule: &DeadlineRule) -> Duration {
    rule.within.map_or(Duration::ZERO, |limit| limit.length)
}

#[inline]
fn open_cases(case: &Option<Case>) -> i64 {
    i64::from(matches!(case, Some(Case::Waiting(_) | Case::StartedLate(_) | Case::Contested(_))))
}
