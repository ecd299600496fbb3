//! The deadline rule: a case that starts must end in time.
//!
//! Records come in time order, except for live ones that are late. Those are applied at once, and judged by their own time.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::time::Duration;

use compact_str::CompactString;
use tidewatch::{Context, EndOfInput, EventTime, KeyedProcessFunction, Result, Timer, TimerName};

use super::case::{Case, Early, Term, Waiting};
use super::{Clock, Writer};
use crate::event::{Event, Kind};
use crate::options::DeadlineRule;
use crate::outcome::{Decision, Line, Outcome};
use crate::time::Step;

/// A case has one thing to wait for at a time: its oldest early record's expiry, its deadline, or being forgotten.
const EXPIRY: TimerName = TimerName::new("expiry");
const OPEN_CASES: &str = "open cases";
const REMEMBERED_LIVE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(crate) struct Deadline {
    remember: Option<Duration>,
    keep_early: Duration,
    repeat: bool,
    clock: Clock,
    writer: Writer,
}

impl KeyedProcessFunction for Deadline {
    type Key = CompactString;
    type In = Event;
    type Out = Line;
    type State = Case;

    fn process_element(&self, event: Event, case: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let before = open_cases(case);
        *case = match event.kind {
            Kind::Start => self.start(case.take(), event, cx),
            kind => self.finish(case.take(), (kind, cx.timestamp()), || event.text.json().into(), cx),
        };
        cx.move_gauge(OPEN_CASES, open_cases(case) - before);
        Ok(())
    }

    fn on_timer(&self, _: Timer, case: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        let (quiet, before) = (cx.is_quiet(), open_cases(case));
        *case = match case.take() {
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
                self.time_out(waiting, (quiet, false), cx)
            }
            Some(Case::Overdue(waiting)) => self.time_out(waiting, (quiet, true), cx),
            Some(Case::Contested(contested)) => {
                let waiting = self.settle_contest(*contested, cx);
                cx.set_timer(EXPIRY, waiting.term.deadline);
                Some(Case::Waiting(waiting))
            }
            case => self.leave_open(case, cx),
        };
        cx.move_gauge(OPEN_CASES, open_cases(case) - before);
        Ok(())
    }

    fn on_unfired_timer(&self, _: Timer, case: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        cx.move_gauge(OPEN_CASES, -open_cases(case));
        *case = self.leave_open(case.take(), cx);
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
    pub(crate) fn new(rule: &DeadlineRule, clock: Clock, writer: Writer) -> Self {
        let (within, is_endless) =
            (rule.within.unwrap_or_default(), matches!(clock, Clock::Live { is_endless: true, .. }));
        let remember = if is_endless { Some(remembered_live(rule)) } else { rule.remember };
        let keep_early = remember.unwrap_or(Duration::MAX).max(within);
        Self { remember, keep_early, repeat: rule.repeat, clock, writer }
    }

    fn start(&self, case: Option<Case>, event: Event, cx: &mut Context<Self>) -> Option<Case> {
        let (now, is_late) = (cx.timestamp(), cx.is_late());
        let early = match case {
            None => VecDeque::new(),
            Some(Case::Early(records)) => records,
            // A late one that is no newer than the closed case was sent again.
            Some(Case::Closed { term, .. } | Case::Cancelled { term })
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
            Some(
                Case::Waiting(Waiting { term, .. })
                | Case::Overdue(Waiting { term, .. })
                | Case::Closed { term, .. }
                | Case::Cancelled { term },
            ) => {
                self.writer.write(about(term, Outcome::Duplicate, now, event.text.json().into(), cx), cx);
                return case;
            }
        };
        let waiting =
            Waiting { term: Term { start: now, deadline: event.deadline }, event: event.text.json().into() };
        let due = self.not_before_a_delay(event.deadline, cx);
        cx.set_timer(EXPIRY, due);
        let opened = Some(if due > event.deadline { Case::Overdue(waiting) } else { Case::Waiting(waiting) });
        early
            .into_iter()
            .fold(opened, |case, it| self.finish(case, (it.kind, it.time.max(now)), || it.event, cx))
    }

    /// Applies an end or a cancel. Its own record is rarely shown, so `event` gives that only if asked.
    fn finish(
        &self,
        case: Option<Case>,
        (kind, time): (Kind, EventTime),
        event: impl FnOnce() -> Box<str>,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let is_end = kind == Kind::End;
        // In a cluster, another process may have read it.
        if let (true, Clock::Live { ends, .. }) = (is_end, &self.clock) {
            ends.note_one();
        }
        match case {
            // Under `--repeat`, one from before the start belongs to an earlier run.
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
                let closed = self.time_out(waiting, (false, true), cx);
                self.finish(closed, (kind, time), event, cx)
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
                let closed = self.finish(Some(Case::Waiting(waiting)), (kind, time), event, cx);
                starts.into_iter().fold(closed, |case, start| self.start(case, start, cx))
            }
            Some(Case::Closed { term, ended: false } | Case::Cancelled { term }) if is_end => {
                let has_timed_out = matches!(case, Some(Case::Closed { .. }));
                if has_timed_out {
                    count_completion(term, time, cx);
                }
                let in_time = has_timed_out && time <= term.deadline;
                self.writer.write(
                    Decision {
                        in_time,
                        after_cancel: !has_timed_out,
                        ..about(term, Outcome::CompletedLate, time, event(), cx)
                    },
                    cx,
                );
                self.close(Case::Closed { term, ended: true }, cx)
            }
            Some(Case::Closed { term, .. } | Case::Cancelled { term }) => {
                let outcome = if is_end { Outcome::Duplicate } else { Outcome::Unmatched };
                self.writer.write(about(term, outcome, time, event(), cx), cx);
                case
            }
        }
    }

    fn time_out(
        &self,
        Waiting { term, event }: Waiting,
        (quiet, late): (bool, bool),
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        if let Clock::Live { ends, .. } = &self.clock {
            ends.note_timeout();
        }
        self.writer
            .write(Decision { quiet, late, ..about(term, Outcome::TimedOut, term.deadline, event, cx) }, cx);
        self.close(Case::Closed { term, ended: false }, cx)
    }

    /// No end came at the instant of the starts, which are therefore duplicates.
    fn settle_contest(&self, (waiting, starts): (Waiting, Vec<Event>), cx: &mut Context<Self>) -> Waiting {
        for start in starts {
            self.writer.write(
                about(waiting.term, Outcome::Duplicate, cx.timestamp(), start.text.json().into(), cx),
                cx,
            );
        }
        waiting
    }

    /// Frees a key for which nothing more will come, and reports what it still waited for.
    fn leave_open(&self, case: Option<Case>, cx: &mut Context<Self>) -> Option<Case> {
        let Waiting { term, event } = match case? {
            Case::Waiting(waiting) | Case::Overdue(waiting) => waiting,
            Case::Contested(contested) => self.settle_contest(*contested, cx),
            Case::Closed { .. } | Case::Cancelled { .. } => return None,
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

    /// What a late record waits for is probably just as late.
    #[inline]
    fn not_before_a_delay(&self, time: EventTime, cx: &Context<Self>) -> EventTime {
        if cx.is_late() { time.max(cx.watermark() + self.clock.max_delay()) } else { time }
    }

    fn close(&self, closed: Case, cx: &mut Context<Self>) -> Option<Case> {
        match self.remember {
            Some(remember) => cx.set_timer(EXPIRY, cx.timestamp().max(cx.watermark()) + remember),
            None => cx.cancel_timer(EXPIRY),
        }
        Some(closed)
    }
}

/// How long a job that never ends knows a closed case.
pub(crate) fn remembered_live(rule: &DeadlineRule) -> Duration {
    rule.remember.unwrap_or(REMEMBERED_LIVE.max(rule.within.unwrap_or_default().saturating_mul(2)))
}

#[inline]
fn count_completion(term: Term, end: EventTime, cx: &mut Context<Deadline>) {
    cx.count(Step::covering(end.since(term.start)).counter());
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
