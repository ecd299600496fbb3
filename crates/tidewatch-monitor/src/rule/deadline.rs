//! The deadline rule: a case that starts must end in time.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tidewatch::{Context, EventTime, KeyedProcessFunction, Result, Timer, TimerName};

use super::Only;
use crate::clock_stop::ClockStop;
use crate::event::{Event, Kind};
use crate::options::DeadlineRule;
use crate::outcome::{Decision, Line, Outcome};

/// A case has one thing to wait for at a time: its oldest early record's expiry, its deadline, or being forgotten.
const EXPIRY: TimerName = TimerName::new("expiry");

pub(crate) struct Deadline {
    remember: Option<Duration>,
    keep_early: Duration,
    repeat: bool,
    stop: ClockStop,
    only: Only,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Case {
    /// Ends and cancels that came before any start, oldest first.
    Early(VecDeque<Early>),
    Waiting(Waiting),
    /// Under `--repeat`: starts came for a waiting case at this instant, and an end at the same instant would go
    /// first. It lasts until that end, or until the instant's records are over.
    Contested(Box<(Waiting, Vec<Event>)>),
    Closed {
        term: Term,
        ended: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Early {
    time: EventTime,
    kind: Kind,
    event: Box<str>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Waiting {
    term: Term,
    event: Box<str>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Term {
    start: EventTime,
    deadline: EventTime,
}

impl KeyedProcessFunction for Deadline {
    type Key = CompactString;
    type In = Event;
    type Out = Line;
    type State = Case;

    fn process_element(&self, event: Event, case: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        *case = self.apply(case.take(), event, cx);
        Ok(())
    }

    fn on_timer(&self, _: Timer, case: &mut Option<Case>, cx: &mut Context<Self>) -> Result<()> {
        *case = match case.take() {
            Some(Case::Early(mut records)) => {
                if let Some(Early { time, event, .. }) = records.pop_front() {
                    self.only.write(Decision::new(Outcome::Unmatched, cx.key(), time, event), cx);
                }
                self.await_start(records, cx)
            }
            Some(Case::Waiting(Waiting { term, event })) if self.stop.has_passed(term.deadline, cx.key()) => {
                self.report(Outcome::TimedOut, term, event, cx);
                self.close(term, false, cx)
            }
            Some(Case::Waiting(Waiting { term, event })) => {
                self.report(Outcome::Open, term, event, cx);
                None
            }
            Some(Case::Contested(contested)) => {
                let (waiting, starts) = *contested;
                starts
                    .into_iter()
                    .for_each(|it| self.report(Outcome::Duplicate, waiting.term, it.text.json().into(), cx));
                cx.set_timer(EXPIRY, waiting.term.deadline);
                Some(Case::Waiting(waiting))
            }
            Some(Case::Closed { .. }) | None => None,
        };
        Ok(())
    }

    fn order_at_one_instant(&self, a: &Event, b: &Event) -> Ordering {
        a.order_at_one_instant(b)
    }
}

impl Deadline {
    pub(crate) fn new(rule: &DeadlineRule, stop: ClockStop, only: Only) -> Self {
        let keep_early = rule.remember.unwrap_or(Duration::MAX).max(rule.within.unwrap_or_default());
        Self { remember: rule.remember, keep_early, repeat: rule.repeat, stop, only }
    }

    fn apply(&self, case: Option<Case>, event: Event, cx: &mut Context<Self>) -> Option<Case> {
        match event.kind {
            Kind::Start => self.start(case, event, cx),
            kind => self.finish(case, kind, || event.text.json().into(), cx),
        }
    }

    fn start(&self, case: Option<Case>, event: Event, cx: &mut Context<Self>) -> Option<Case> {
        let now = cx.timestamp();
        let early = match case {
            None => VecDeque::new(),
            Some(Case::Early(records)) => records,
            Some(Case::Closed { .. }) if self.repeat => VecDeque::new(),
            Some(Case::Waiting(waiting)) if self.repeat && waiting.term.start < now => {
                cx.set_timer(EXPIRY, now);
                return Some(Case::Contested(Box::new((waiting, vec![event]))));
            }
            Some(Case::Contested(mut contested)) => {
                contested.1.push(event);
                return Some(Case::Contested(contested));
            }
            Some(Case::Waiting(Waiting { term, .. }) | Case::Closed { term, .. }) => {
                self.report(Outcome::Duplicate, term, event.text.json().into(), cx);
                return case;
            }
        };
        cx.set_timer(EXPIRY, event.deadline);
        let term = Term { start: now, deadline: event.deadline };
        let opened = Some(Case::Waiting(Waiting { term, event: event.text.json().into() }));
        early.into_iter().fold(opened, |case, record| self.finish(case, record.kind, || record.event, cx))
    }

    /// Applies an end or a cancel. Its own record is rarely shown, so `event` gives that only if asked.
    fn finish(
        &self,
        case: Option<Case>,
        kind: Kind,
        event: impl FnOnce() -> Box<str>,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let (time, is_end) = (cx.timestamp(), kind == Kind::End);
        match case {
            None if self.repeat => {
                self.only.write(Decision::new(Outcome::Unmatched, cx.key(), time, event()), cx);
                None
            }
            None => self.await_start(VecDeque::from([Early { time, kind, event: event() }]), cx),
            Some(Case::Early(mut records)) => {
                records.push_back(Early { time, kind, event: event() });
                Some(Case::Early(records))
            }
            Some(Case::Waiting(Waiting { term, event })) => {
                self.report(if is_end { Outcome::Completed } else { Outcome::Cancelled }, term, event, cx);
                self.close(term, is_end, cx)
            }
            Some(Case::Contested(contested)) => {
                let (waiting, starts) = *contested;
                let closed = self.finish(Some(Case::Waiting(waiting)), kind, event, cx);
                starts.into_iter().fold(closed, |case, start| self.start(case, start, cx))
            }
            Some(Case::Closed { term, ended: false }) if is_end => {
                self.report(Outcome::CompletedLate, term, event(), cx);
                self.close(term, true, cx)
            }
            Some(Case::Closed { term, .. }) => {
                self.report(if is_end { Outcome::Duplicate } else { Outcome::Unmatched }, term, event(), cx);
                case
            }
        }
    }

    fn await_start(&self, records: VecDeque<Early>, cx: &mut Context<Self>) -> Option<Case> {
        cx.set_timer(EXPIRY, records.front()?.time + self.keep_early);
        Some(Case::Early(records))
    }

    fn close(&self, term: Term, ended: bool, cx: &mut Context<Self>) -> Option<Case> {
        match self.remember {
            Some(remember) => cx.set_timer(EXPIRY, cx.timestamp() + remember),
            None => cx.cancel_timer(EXPIRY),
        }
        Some(Case::Closed { term, ended })
    }

    fn report(&self, outcome: Outcome, term: Term, event: Box<str>, cx: &mut Context<Self>) {
        let now = cx.timestamp();
        let decision = Decision {
            start: Some(term.start),
            deadline: Some(term.deadline),
            end: matches!(outcome, Outcome::Completed | Outcome::CompletedLate).then_some(now),
            ..Decision::new(outcome, cx.key(), now, event)
        };
        self.only.write(decision, cx);
    }
}
