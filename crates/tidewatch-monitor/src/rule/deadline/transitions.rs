//! The deadline rule's table of states and events. Each function is one kind of event, and each arm of its `match` one state.
//!
//! A transition takes a key's case, writes its lines, sets its timers, and returns the new case. `notes` are the rest of the
//! key's state.

use std::collections::VecDeque;

use tidewatch::{Context, EventTime};

use super::actions::Passed;
use super::case::{Annotations, Case, ClosedDetail, Closing, Waiting};
use super::{Deadline, EXPIRY, NO_EFFECT};
use crate::event::{Event, Kind};
use crate::outcome::{Decision, Outcome};

impl Deadline {
    pub(super) fn apply(
        &self,
        case: Option<Case>,
        event: Event,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        match event.kind {
            Kind::Start => self.on_start(case, event, notes, cx),
            Kind::Extend | Kind::Pause | Kind::Resume => self.on_clock_change(case, event, notes, cx),
            Kind::End | Kind::Cancel => {
                let (time, Event { kind, text, payload, .. }) = (cx.timestamp(), event);
                let record =
                    Closing { time, kind, event: self.retention.record_of(text.json, time), payload };
                self.on_closing(case, record, time, notes, cx)
            }
            Kind::SignOfLife => case,
        }
    }

    fn on_start(
        &self,
        case: Option<Case>,
        event: Event,
        notes: &mut Annotations,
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
            Some(Case::Contested(contested)) => return postpone(contested, event),
            Some(case) => return self.report_duplicate(case, event, notes, cx),
        };
        let mut opened = None;
        let earlier = notes.progress.take().and_then(|it| it.balance);
        self.open_case(&mut opened, event, notes, cx);
        if let Some((balance, earlier)) =
            notes.progress.as_mut().and_then(|it| it.balance.as_mut()).zip(earlier)
        {
            balance.follow(earlier, now);
        }
        early.into_iter().fold(opened, |case, record| {
            let time = record.time.max(now);
            self.on_closing(case, record, time, notes, cx)
        })
    }

    /// An extend, a pause or a resume.
    fn on_clock_change(
        &self,
        case: Option<Case>,
        event: Event,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let now = cx.timestamp();
        match case {
            Some(Case::Contested(contested)) => postpone(contested, event),
            Some(open) if is_past_deadline(&open, now, notes) => {
                let closed = self.time_out(open.into_waiting()?, Passed::WhileWaiting, notes, cx);
                self.on_clock_change(closed, event, notes, cx)
            }
            Some(open) if open.waiting().is_some_and(|it| self.change_clock(it.term, &event, notes, cx)) => {
                Some(self.wait(open.into_waiting()?, Some(&event), notes, cx))
            }
            Some(Case::Closed { term, ended: false, .. } | Case::Undecided { term })
                if event.kind == Kind::Extend && self.change_clock(term, &event, notes, cx) =>
            {
                let record = self.retention.record_of(event.text.json.clone(), now);
                let start_record = notes.progress(term).start_record.take().unwrap_or_else(|| record.clone());
                self.writer.write(self.line(term, (Outcome::Reopened, now), record, notes, cx), cx);
                Some(self.wait(Waiting { term, event: start_record }, Some(&event), notes, cx))
            }
            unchanged => {
                cx.count(NO_EFFECT);
                unchanged
            }
        }
    }

    /// An end or a cancel. It applies at `time`, which for an early one is that of the start.
    fn on_closing(
        &self,
        case: Option<Case>,
        record: Closing,
        time: EventTime,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let (kind, is_end) = (record.kind, record.kind == Kind::End);
        match case {
            // Under `--repeat`, an end from before the start belongs to an earlier case.
            _ if self.repeat && case.as_ref().and_then(Case::term).is_none_or(|term| time < term.start) => {
                self.report_unmatched(record, false, cx);
                case
            }
            None => self.await_start(VecDeque::from([record]), cx),
            Some(Case::Early(mut records)) => {
                records.insert(records.partition_point(|earlier| earlier.time <= time), record);
                self.await_start(records, cx)
            }
            Some(Case::Contested(contested)) => {
                let (waiting, postponed) = *contested;
                let case = self.on_closing(Some(Case::Waiting(waiting)), record, time, notes, cx);
                postponed.into_iter().fold(case, |case, event| self.apply(case, event, notes, cx))
            }
            Some(open) if is_past_deadline(&open, time, notes) => {
                let closed = self.time_out(open.into_waiting()?, Passed::WhileWaiting, notes, cx);
                self.on_closing(closed, record, time, notes, cx)
            }
            Some(case) if let Some(outcome) = self.add_amount(&case, &record, notes) => {
                let after_cancel = outcome == Outcome::Partial && matches!(case, Case::Cancelled { .. });
                let line = self.line(case.term()?, (outcome, time), record.event, notes, cx);
                self.writer.write(Decision { after_cancel, ..line }, cx);
                Some(case)
            }
            Some(open @ (Case::Waiting(_) | Case::StartedLate(_))) => {
                let mut waiting = open.into_waiting()?;
                self.report_in_time(&mut waiting, (kind, time), notes, cx);
                self.close(Case::closed_by(kind, waiting.term), notes, cx)
            }
            Some(
                Case::Closed { term, ended: false, .. } | Case::Cancelled { term } | Case::Undecided { term },
            ) if is_end => {
                let after = match case {
                    Some(Case::Cancelled { .. }) => Outcome::Cancelled,
                    Some(Case::Undecided { .. }) => Outcome::Undecided,
                    _ => Outcome::TimedOut,
                };
                let after_cancel = after == Outcome::Cancelled;
                if after == Outcome::TimedOut {
                    self.count_completion(term, time, notes, cx);
                }
                let in_time = !after_cancel && time <= term.deadline;
                let line = self.line(term, (Outcome::CompletedLate, time), record.event, notes, cx);
                self.writer.write(Decision { in_time, after_cancel, ..line }, cx);
                let detail = Some(Box::new(ClosedDetail::LateEnd { time, after }));
                self.close(Case::Closed { term, ended: true, detail }, notes, cx)
            }
            Some(closed) if !is_end && self.follows_a_rule => Some(closed.with_late_cancel(time)),
            Some(closed) => {
                let outcome = if is_end { Outcome::Duplicate } else { Outcome::Unmatched };
                self.writer.write(self.line(closed.term()?, (outcome, time), record.event, notes, cx), cx);
                Some(if is_end { closed } else { closed.with_late_cancel(time) })
            }
        }
    }

    /// The key's [`EXPIRY`] timer.
    #[inline(always)]
    pub(super) fn on_expiry(
        &self,
        case: Option<Case>,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        match case {
            Some(Case::Closed { .. } | Case::Cancelled { .. } | Case::Undecided { .. }) => None,
            Some(Case::Early(mut records)) => {
                self.report_unmatched(records.pop_front()?, cx.is_quiet(), cx);
                self.await_start(records, cx)
            }
            Some(Case::Waiting(waiting))
                if !notes.is_paused() && self.clock.has_passed(waiting.term.deadline, cx.key()) =>
            {
                self.time_out(waiting, Passed::InTime, notes, cx)
            }
            Some(Case::Waiting(waiting)) => {
                self.report_open(waiting, notes, cx);
                None
            }
            Some(Case::StartedLate(waiting)) => self.time_out(*waiting, Passed::AfterWaiting, notes, cx),
            Some(Case::Contested(contested)) => self.settle(*contested, notes, cx),
            case => self.on_end_of_input(case, notes, cx),
        }
    }

    /// The key's [`WARNING`](super::WARNING) timer.
    pub(super) fn on_warning(
        &self,
        case: Option<Case>,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        match case {
            Some(Case::Contested(contested)) => {
                let settled = self.settle(*contested, notes, cx);
                self.on_warning(settled, notes, cx)
            }
            case => {
                case.as_ref().and_then(Case::waiting).inspect(|waiting| self.warn(waiting, notes, cx));
                case
            }
        }
    }

    /// Nothing more will come for the key. This reports what is still open or unmatched.
    pub(super) fn on_end_of_input(
        &self,
        case: Option<Case>,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        match case? {
            Case::Contested(contested) => {
                let settled = self.settle(*contested, notes, cx);
                self.on_end_of_input(settled, notes, cx);
            }
            Case::Early(records) => {
                records.into_iter().for_each(|record| self.report_unmatched(record, false, cx))
            }
            case => self.report_open(case.into_waiting()?, notes, cx),
        }
        None
    }

    /// No end has come at the instant of a contested case, so its further starts are duplicates.
    fn settle(
        &self,
        (waiting, postponed): (Waiting, Vec<Event>),
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let waiting = Some(self.wait(waiting, None, notes, cx));
        postponed.into_iter().fold(waiting, |case, event| match event.kind {
            Kind::Start => self.report_duplicate(case?, event, notes, cx),
            _ => self.on_clock_change(case, event, notes, cx),
        })
    }

    fn report_duplicate(
        &self,
        case: Case,
        start: Event,
        notes: &Annotations,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let record = self.retention.record_of(start.text.json, cx.timestamp());
        self.writer
            .write(self.line(case.term()?, (Outcome::Duplicate, cx.timestamp()), record, notes, cx), cx);
        Some(case)
    }
}

fn postpone(mut contested: Box<(Waiting, Vec<Event>)>, event: Event) -> Option<Case> {
    contested.1.push(event);
    Some(Case::Contested(contested))
}

/// Whether the case is still open only because its timer waits for late records.
fn is_past_deadline(case: &Case, now: EventTime, notes: &Annotations) -> bool {
    case.waiting().is_some_and(|waiting| now > waiting.term.deadline) && !notes.is_paused()
}
