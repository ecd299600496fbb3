//! The deadline rule: a case that starts must end in time.
//!
//! This file has the callbacks, `case` the state of a key, and `transitions` what each event or timer does to that
//! state. Events come in time order, except for live ones that are late. Those are applied at once, and compared with
//! the deadline by their own time.

pub(super) mod case;
mod early;
mod per_case;
mod revision;
#[cfg(test)]
mod simulated;

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::time::Duration;

use compact_str::CompactString;
use tidewatch::{Context, EndOfInput, EventTime, KeyedProcessFunction, Result, States, Timer, TimerName};

use self::case::{Case, Early, Term, Waiting};
pub(crate) use self::per_case::PerCase;
use super::retention::{Retention, RetentionSettings};
use super::{LineWriter, RuleClock};
use crate::event::{Basis, Event, Kind};
use crate::outcome::{Decision, DurationBucket, Line, Outcome};
use crate::spec::DeadlineRule;

/// A case has one timer at a time: for its oldest early record to expire, for its deadline, or for being forgotten.
const EXPIRY: TimerName = TimerName::new("expiry");
/// When an endless job stops counting a key's rejected ends against its timeouts.
const REJECTS_EXPIRY: TimerName = TimerName::new("rejected ends' expiry");
pub(crate) const OPEN_CASES: &str = "open cases";
/// The most that a late start with a `--due` waits past that time, or past its own arrival.
const LONGEST_WAIT_PAST_DUE: Duration = Duration::from_secs(60 * 60);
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
    type Key = CompactString;
    type In = Event;
    type Out = Line;
    type State = Case;

    const FORGETS_EARLY: bool = true;

    fn declare_state(&self, states: &mut States) {
        early::declare(states);
    }

    fn process_element(&self, event: Event, state: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let ((mut case, mut rejected), time) = (Case::unpack(state.take()), cx.timestamp());
        let before = open_cases(&case);
        let mut case = match (event.kind, event.basis) {
            (Kind::Start, _) => {
                early::gather(&mut case, cx)?;
                self.start(case, event, &mut rejected, cx)
            }
            (_, Basis::Rejected) => {
                rejected = rejected.saturating_add(1);
                if self.clock.is_endless() {
                    cx.set_timer(REJECTS_EXPIRY, event.deadline.max(cx.watermark()) + self.keep_early);
                }
                case
            }
            (kind, Basis::AlsoStart) if !has_earlier_case_to_close(&case, kind, time) => case,
            (kind, _) => {
                self.finish(case, (kind, time), || self.retention.record_of(&event, time), &mut rejected, cx)
            }
        };
        early::rebalance(&mut case, cx)?;
        cx.move_gauge(OPEN_CASES, open_cases(&case) - before);
        *state = Case::pack(case, rejected);
        Ok(())
    }

    fn on_timer(&self, timer: Timer, state: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let (case, mut rejected) = Case::unpack(state.take());
        let (quiet, before) = (cx.is_quiet(), open_cases(&case));
        let mut case = match case {
            case if timer.name == Some(REJECTS_EXPIRY) => {
                // A case with a `--due` may stay open for longer than rejected ends are kept, so keep them until its
                // deadline.
                match case.as_ref().and_then(Case::term).filter(|_| before > 0) {
                    Some(term) => cx.set_timer(
                        REJECTS_EXPIRY,
                        term.deadline.max(cx.timestamp() + self.keep_early).just_after(),
                    ),
                    None => rejected = 0,
                }
                case
            }
            Some(Case::Early(mut records)) => {
                if let Some(Early { time, event, .. }) = records.pop_front() {
                    self.writer.write(
                        Decision { quiet, ..Decision::new(Outcome::Unmatched, cx.key(), time, event) },
                        cx,
                    );
                }
                self.await_start(records, cx)
            }
            Some(Case::Waiting(waiting)) if self.clock.has_passed(waiting.term.deadline, cx.key()) => {
                self.time_out(waiting, (quiet, false), &mut rejected, cx)
            }
            Some(Case::Overdue(waiting)) => self.time_out(waiting, (quiet, true), &mut rejected, cx),
            Some(Case::Contested(contested)) => {
                let waiting = self.report_duplicates(*contested, cx);
                cx.set_timer(EXPIRY, waiting.term.deadline);
                Some(Case::Waiting(waiting))
            }
            case => self.leave_open(case, cx),
        };
        early::rebalance(&mut case, cx)?;
        cx.move_gauge(OPEN_CASES, open_cases(&case) - before);
        *state = Case::pack(case, rejected);
        Ok(())
    }

    fn on_unfired_timer(&self, _: Timer, state: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let (mut case, mut rejected) = Case::unpack(state.take());
        early::gather(&mut case, cx)?;
        cx.move_gauge(OPEN_CASES, -open_cases(&case));
        match case {
            // Its deadline has passed. It waited only for a late end, and nothing more will come.
            Some(Case::Overdue(waiting)) if waiting.term.deadline <= cx.watermark() => {
                self.time_out(waiting, (false, true), &mut rejected, cx);
                cx.cancel_timer(EXPIRY);
            }
            case => _ = self.leave_open(case, cx),
        }
        Ok(())
    }

    fn settings(&self) -> Option<String> {
        self.retention.recorded()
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
        self.leave_open(Case::unpack(Some(case)).0, cx);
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
        if event.kind == Kind::Start {
            event.text.prefetch_json();
        }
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

    /// Applies a start. Here and below, `rejected` is the key's number of rejected ends, and the result is its new
    /// state.
    fn start(
        &self,
        case: Option<Case>,
        event: Event,
        rejected: &mut u32,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let (now, is_late) = (cx.timestamp(), cx.is_late());
        let early = match case {
            None => VecDeque::new(),
            Some(Case::Early(records)) => records,
            // Under `--repeat` a start opens the next case, unless it is late and no newer than the closed one: that is
            // a resend.
            Some(Case::Closed { term, .. } | Case::Cancelled { term } | Case::Undecided { term })
                if self.repeat && (!is_late || term.start < now) =>
            {
                VecDeque::new()
            }
            Some(Case::Waiting(waiting)) if self.repeat && waiting.term.start < now && !is_late => {
                cx.set_timer(EXPIRY, now);
                return Some(Case::Contested(Box::new((waiting, vec![event]))));
            }
            Some(Case::Contested(mut contested)) => {
                contested.1.push(event);
                return Some(Case::Contested(contested));
            }
            Some(case) => {
                if let Some(term) = case.term() {
                    self.writer.write(
                        about(term, Outcome::Duplicate, now, self.retention.record_of(&event, now), cx),
                        cx,
                    );
                }
                return Some(case);
            }
        };
        let waiting = Waiting {
            term: Term { start: now, deadline: event.deadline },
            event: self.retention.record_of(&event, now),
        };
        let due = self.timeout_of(&event, cx);
        cx.set_timer(EXPIRY, due);
        let opened = Some(if due > event.deadline { Case::Overdue(waiting) } else { Case::Waiting(waiting) });
        early.into_iter().fold(opened, |case, it| {
            self.finish(case, (it.kind, it.time.max(now)), || it.event, rejected, cx)
        })
    }

    /// Applies an end or a cancel. Its record is rarely shown, so `event` copies the JSON only if it is called.
    fn finish(
        &self,
        case: Option<Case>,
        (kind, time): (Kind, EventTime),
        event: impl FnOnce() -> Box<str>,
        rejected: &mut u32,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let is_end = kind == Kind::End;
        // The router has seen this end too, but in a cluster that may have been in another process.
        if let (true, RuleClock::Live { ends, .. }) = (is_end, &self.clock) {
            ends.on_end();
        }
        match case {
            // Under `--repeat`, an end from before the start belongs to an earlier case.
            _ if self.repeat && case.as_ref().and_then(Case::term).is_none_or(|term| time < term.start) => {
                self.writer.write(Decision::new(Outcome::Unmatched, cx.key(), time, event()), cx);
                case
            }
            None => self.await_start(VecDeque::from([Early { time, kind, event: event() }]), cx),
            Some(Case::Early(mut records)) => {
                records.insert(
                    records.partition_point(|it| it.time <= time),
                    Early { time, kind, event: event() },
                );
                self.await_start(records, cx)
            }
            Some(Case::Waiting(waiting) | Case::Overdue(waiting)) if time > waiting.term.deadline => {
                let closed = self.time_out(waiting, (false, true), rejected, cx);
                self.finish(closed, (kind, time), event, rejected, cx)
            }
            Some(Case::Waiting(Waiting { term, event }) | Case::Overdue(Waiting { term, event })) => {
                let outcome = if is_end { Outcome::Completed } else { Outcome::Cancelled };
                if is_end {
                    count_completion(term, time, cx);
                }
                self.writer.write(about(term, outcome, time.max(term.start), event, cx), cx);
                self.close(
                    if is_end { Case::Closed { term, ended: true } } else { Case::Cancelled { term } },
                    cx,
                )
            }
            Some(Case::Contested(contested)) => {
                let (waiting, starts) = *contested;
                let closed = self.finish(Some(Case::Waiting(waiting)), (kind, time), event, rejected, cx);
                starts.into_iter().fold(closed, |case, start| self.start(case, start, rejected, cx))
            }
            Some(
                Case::Closed { term, ended: false } | Case::Cancelled { term } | Case::Undecided { term },
            ) if is_end => {
                let after_cancel = matches!(case, Some(Case::Cancelled { .. }));
                if matches!(case, Some(Case::Closed { .. })) {
                    count_completion(term, time, cx);
                }
                let in_time = !after_cancel && time <= term.deadline;
                self.writer.write(
                    Decision {
                        in_time,
                        after_cancel,
                        ..about(term, Outcome::CompletedLate, time, event(), cx)
                    },
                    cx,
                );
                self.close(Case::Closed { term, ended: true }, cx)
            }
            Some(closed) => {
                let outcome = if is_end { Outcome::Duplicate } else { Outcome::Unmatched };
                self.writer.write(about(closed.term()?, outcome, time, event(), cx), cx);
                Some(closed)
            }
        }
    }

    fn time_out(
        &self,
        Waiting { term, event }: Waiting,
        (quiet, late): (bool, bool),
        rejected: &mut u32,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let (outcome, closed) = match *rejected {
            0 if !self.clock.may_have_lost_end(term.start) => {
                (Outcome::TimedOut, Case::Closed { term, ended: false })
            }
            _ => (Outcome::Undecided, Case::Undecided { term }),
        };
        if *rejected == 1 {
            cx.cancel_timer(REJECTS_EXPIRY);
        }
        *rejected = rejected.saturating_sub(1);
        match &self.clock {
            RuleClock::Live { ends, .. } if outcome == Outcome::TimedOut => ends.on_timeout(),
            RuleClock::Live { ends, .. }
                if self.writer.writes(Outcome::TimedOut) && !self.writer.writes(outcome) =>
            {
                ends.on_unwritten_undecided(cx.key());
            }
            _ => {}
        }
        self.writer.write(Decision { quiet, late, ..about(term, outcome, term.deadline, event, cx) }, cx);
        self.close(closed, cx)
    }

    /// Reports the starts of a contested case as duplicates, since no end came at their instant.
    fn report_duplicates(&self, (waiting, starts): (Waiting, Vec<Event>), cx: &mut Context<Self>) -> Waiting {
        for start in starts {
            self.writer.write(
                about(
                    waiting.term,
                    Outcome::Duplicate,
                    cx.timestamp(),
                    self.retention.record_of(&start, cx.timestamp()),
                    cx,
                ),
                cx,
            );
        }
        waiting
    }

    /// Drops the state of a key for which nothing more will come, and reports what was still open or unmatched.
    fn leave_open(&self, case: Option<Case>, cx: &mut Context<Self>) -> Option<Case> {
        let Waiting { term, event } = match case? {
            Case::Waiting(waiting) | Case::Overdue(waiting) => waiting,
            Case::Contested(contested) => self.report_duplicates(*contested, cx),
            Case::Closed { .. }
            | Case::Cancelled { .. }
            | Case::Undecided { .. }
            | Case::WithRejectedEnds { .. } => return None,
            Case::Early(records) => {
                records.into_iter().for_each(|it| {
                    self.writer.write(Decision::new(Outcome::Unmatched, cx.key(), it.time, it.event), cx)
                });
                return None;
            }
        };
        self.writer.write(about(term, Outcome::Open, term.deadline, event, cx), cx);
        None
    }

    fn await_start(&self, records: VecDeque<Early>, cx: &mut Context<Self>) -> Option<Case> {
        cx.set_timer(EXPIRY, self.not_before_a_delay(records.front()?.time + self.keep_early, cx));
        Some(Case::Early(records))
    }

    /// When a start's timer fires. A late start gets its whole limit from its arrival, since its end is probably just
    /// as late.
    #[inline]
    fn timeout_of(&self, start: &Event, cx: &Context<Self>) -> EventTime {
        let by_watermark =
            if cx.is_late() { cx.watermark().just_after().since(cx.timestamp()) } else { Duration::ZERO };
        match by_watermark.max(Duration::from_secs(start.limit_shift_s.max(0).unsigned_abs().into())) {
            Duration::ZERO => start.deadline,
            late_by if start.deadline == cx.timestamp() + self.within => {
                start.deadline + late_by + self.clock.max_delay()
            }
            // With a `--due`, lateness more likely means an old record than a slow clock, so the extra wait is capped.
            late_by => {
                let latest = start.deadline.max(cx.timestamp() + late_by) + LONGEST_WAIT_PAST_DUE;
                (start.deadline + late_by).min(latest) + self.clock.max_delay()
            }
        }
    }

    /// Postpones a late record's timer to `--max-delay` after the watermark, since what it waits for is probably late
    /// too.
    #[inline]
    fn not_before_a_delay(&self, time: EventTime, cx: &Context<Self>) -> EventTime {
        if cx.is_late() { time.max(cx.watermark() + self.clock.max_delay()) } else { time }
    }

    fn close(&self, closed: Case, cx: &mut Context<Self>) -> Option<Case> {
        match self.retention.settings.remember {
            Some(remember) => cx.set_timer(EXPIRY, cx.timestamp().max(cx.watermark()) + remember),
            None => cx.cancel_timer(EXPIRY),
        }
        Some(closed)
    }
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
fn count_completion(term: Term, end: EventTime, cx: &mut Context<Deadline>) {
    cx.count(DurationBucket::covering(end.since(term.start)).counter());
}

#[inline]
fn open_cases(case: &Option<Case>) -> i64 {
    i64::from(matches!(case, Some(Case::Waiting(_) | Case::Overdue(_) | Case::Contested(_))))
}

#[inline(always)]
fn about(term: Term, outcome: Outcome, time: EventTime, event: Box<str>, cx: &Context<Deadline>) -> Decision {
    Decision {
        since: Some(term.start),
        deadline: Some(term.deadline),
        ..Decision::new(outcome, cx.key(), time, event)
    }
}
