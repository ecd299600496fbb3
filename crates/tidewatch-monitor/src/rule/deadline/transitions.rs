//! The deadline rule's state machine. Each transition takes a key's case, writes its lines, sets its timer, and returns the
//! new case.

use std::collections::VecDeque;
use std::time::Duration;

use tidewatch::{Context, EventTime};

use super::case::{Case, Early, Term, Waiting};
use super::{Deadline, EXPIRY, REJECTS_EXPIRY};
use crate::event::{Event, Kind, RecordJson};
use crate::outcome::{Decision, DurationBucket, Outcome};
use crate::rule::RuleClock;

impl Deadline {
    /// Applies a start. Here and below, `rejected` is the key's number of rejected ends, and the result is its new
    /// state.
    pub(super) fn start(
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
                case.term().inspect(|&term| self.report_duplicate(term, &event, cx));
                return Some(case);
            }
        };
        let mut opened = None;
        self.open_case(&mut opened, event, cx);
        early
            .into_iter()
            .fold(opened, |case, it| self.finish(case, (it.kind, it.time.max(now)), it.event, rejected, cx))
    }

    #[inline(always)]
    pub(super) fn open_case(&self, empty: &mut Option<Case>, mut start: Event, cx: &mut Context<Self>) {
        let (term, due) =
            (Term { start: cx.timestamp(), deadline: start.deadline }, self.timeout_of(&start, cx));
        cx.set_timer(EXPIRY, due);
        self.retention.prepare_to_keep(&mut start.text.json, term.start);
        let waiting = Waiting { term, event: start.text.json };
        // With nothing to drop first, the case is built in its place.
        empty.get_or_insert_with(|| {
            if due > term.deadline { Case::Overdue(Box::new(waiting)) } else { Case::Waiting(waiting) }
        });
    }

    /// Reports an end or a cancel that is not after its case's deadline. It may take the case's record.
    #[inline(always)]
    pub(super) fn report_in_time(
        &self,
        case: &mut Waiting,
        (kind, time): (Kind, EventTime),
        cx: &mut Context<Self>,
    ) {
        let outcome = if kind == Kind::End {
            count_completion(case.term, time, cx);
            Outcome::Completed
        } else {
            Outcome::Cancelled
        };
        if self.writer.writes(outcome) {
            self.writer
                .write(about(case.term, outcome, time.max(case.term.start), case.event.take(), cx), cx);
        } else {
            cx.count(outcome.name());
        }
    }

    /// Applies an end or a cancel, whose record is `event`.
    pub(super) fn finish(
        &self,
        case: Option<Case>,
        (kind, time): (Kind, EventTime),
        event: RecordJson,
        rejected: &mut u32,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let is_end = kind == Kind::End;
        match case {
            // Under `--repeat`, an end from before the start belongs to an earlier case.
            _ if self.repeat && case.as_ref().and_then(Case::term).is_none_or(|term| time < term.start) => {
                self.writer.write(Decision::new(Outcome::Unmatched, cx.key(), time, event), cx);
                case
            }
            None => self.await_start(VecDeque::from([Early { time, kind, event }]), cx),
            Some(Case::Early(mut records)) => {
                let index = records.partition_point(|record| record.time <= time);
                records.insert(index, Early { time, kind, event });
                self.await_start(records, cx)
            }
            Some(Case::Overdue(waiting)) => {
                self.finish(Some(Case::Waiting(*waiting)), (kind, time), event, rejected, cx)
            }
            Some(Case::Waiting(waiting)) if time > waiting.term.deadline => {
                let closed = self.time_out(waiting, (false, true), rejected, cx);
                self.finish(closed, (kind, time), event, rejected, cx)
            }
            Some(Case::Waiting(mut waiting)) => {
                self.report_in_time(&mut waiting, (kind, time), cx);
                self.close(closed_by(kind, waiting.term), cx)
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
                let line = about(term, Outcome::CompletedLate, time, event, cx);
                self.writer.write(Decision { in_time, after_cancel, ..line }, cx);
                self.close(Case::Closed { term, ended: true }, cx)
            }
            Some(closed) => {
                let outcome = if is_end { Outcome::Duplicate } else { Outcome::Unmatched };
                self.writer.write(about(closed.term()?, outcome, time, event, cx), cx);
                Some(closed)
            }
        }
    }

    /// Closes a case whose deadline has passed. It is `undecided` if its end may have been rejected or deleted.
    pub(super) fn time_out(
        &self,
        Waiting { term, event }: Waiting,
        (quiet, late): (bool, bool),
        rejected: &mut u32,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let (outcome, closed) = match *rejected > 0 || self.clock.may_have_lost_end(term.start) {
            true => (Outcome::Undecided, Case::Undecided { term }),
            false => (Outcome::TimedOut, Case::Closed { term, ended: false }),
        };
        if *rejected == 1 {
            cx.cancel_timer(REJECTS_EXPIRY);
        }
        *rejected = rejected.saturating_sub(1);
        if let RuleClock::Live { ends, .. } = &self.clock {
            if outcome == Outcome::TimedOut {
                ends.on_timeout();
            } else if self.writer.writes(Outcome::TimedOut) && !self.writer.writes(outcome) {
                ends.on_unwritten_undecided(cx.key());
            }
        }
        self.writer.write(Decision { quiet, late, ..about(term, outcome, term.deadline, event, cx) }, cx);
        self.close(closed, cx)
    }

    /// Reports the starts of a contested case as duplicates, since no end came at their instant.
    pub(super) fn report_duplicates(
        &self,
        (waiting, starts): (Waiting, Vec<Event>),
        cx: &mut Context<Self>,
    ) -> Waiting {
        starts.iter().for_each(|start| self.report_duplicate(waiting.term, start, cx));
        waiting
    }

    fn report_duplicate(&self, term: Term, start: &Event, cx: &mut Context<Self>) {
        let event = self.retention.record_of(start.text.json.clone(), cx.timestamp());
        self.writer.write(about(term, Outcome::Duplicate, cx.timestamp(), event, cx), cx);
    }

    /// Drops the state of a key for which nothing more will come, and reports what was still open or unmatched.
    pub(super) fn leave_open(&self, case: Option<Case>, cx: &mut Context<Self>) -> Option<Case> {
        let Waiting { term, event } = match case? {
            Case::Waiting(waiting) => waiting,
            Case::Overdue(waiting) => *waiting,
            Case::Contested(contested) => self.report_duplicates(*contested, cx),
            Case::Early(records) => {
                records.into_iter().for_each(|it| {
                    self.writer.write(Decision::new(Outcome::Unmatched, cx.key(), it.time, it.event), cx)
                });
                return None;
            }
            Case::Closed { .. } | Case::Cancelled { .. } | Case::Undecided { .. } => return None,
            Case::WithRejectedEnds { .. } => return None,
        };
        self.writer.write(about(term, Outcome::Open, term.deadline, event, cx), cx);
        None
    }

    /// Keeps early records, with a timer for the oldest. `None` if there are none.
    pub(super) fn await_start(&self, records: VecDeque<Early>, cx: &mut Context<Self>) -> Option<Case> {
        cx.set_timer(EXPIRY, self.not_before_a_delay(records.front()?.time + self.keep_early, cx));
        Some(Case::Early(records))
    }

    /// Closes a case by an end or a cancel, as the last thing that its record does.
    #[inline(always)]
    pub(super) fn close_last(&self, case: &mut Option<Case>, term: Term, kind: Kind, cx: &mut Context<Self>) {
        *case = None;
        // A case that is not remembered stays only for the other records of its instant.
        if cx.is_last_at_instant() && self.retention.settings.remember == Some(Duration::ZERO) {
            cx.cancel_timer(EXPIRY);
        } else {
            self.set_forgetting_timer(cx);
            case.get_or_insert_with(|| closed_by(kind, term));
        }
    }

    #[inline(always)]
    fn close(&self, closed: Case, cx: &mut Context<Self>) -> Option<Case> {
        self.set_forgetting_timer(cx);
        Some(closed)
    }

    #[inline(always)]
    fn set_forgetting_timer(&self, cx: &mut Context<Self>) {
        match self.retention.settings.remember {
            Some(remember) => cx.set_timer(EXPIRY, cx.timestamp().max(cx.watermark()) + remember),
            None => cx.cancel_timer(EXPIRY),
        }
    }
}

#[inline(always)]
fn closed_by(kind: Kind, term: Term) -> Case {
    if kind == Kind::End { Case::Closed { term, ended: true } } else { Case::Cancelled { term } }
}

#[inline(always)]
fn count_completion(term: Term, end: EventTime, cx: &mut Context<Deadline>) {
    cx.count(DurationBucket::covering(end.since(term.start)).counter());
}

/// A line about a case that has started.
#[inline(always)]
fn about(
    term: Term,
    outcome: Outcome,
    time: EventTime,
    event: RecordJson,
    cx: &Context<Deadline>,
) -> Decision {
    let line = Decision::new(outcome, cx.key(), time, event);
    Decision { since: Some(term.start), deadline: Some(term.deadline), ..line }
}
