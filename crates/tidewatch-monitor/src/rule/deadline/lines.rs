//! The lines that the deadline rule writes, with the members that a case's progress adds.

use std::time::Duration;

use tidewatch::{Context, EventTime};

use super::Deadline;
use super::case::{Annotations, Closing, Term, Waiting};
use crate::event::{Kind, RecordJson};
use crate::outcome::{Decision, Details, DurationBucket, Outcome};

impl Deadline {
    /// A line about a case that has started.
    #[inline(always)]
    pub(super) fn line(
        &self,
        term: Term,
        (outcome, time): (Outcome, EventTime),
        event: RecordJson,
        notes: &Annotations,
        cx: &Context<Self>,
    ) -> Decision {
        let (deadline, details) = match notes.progress.is_none() && self.calendar.counts_all_time() {
            true => (term.deadline, None),
            false => self.deadline_and_details(term, (outcome, time), notes),
        };
        Decision {
            since: Some(term.start).into(),
            deadline: Some(deadline).into(),
            details,
            ..Decision::new(outcome, cx.key(), time, event)
        }
    }

    #[inline(never)]
    fn deadline_and_details(
        &self,
        term: Term,
        (outcome, time): (Outcome, EventTime),
        notes: &Annotations,
    ) -> (EventTime, Option<Box<Details>>) {
        let (counted, is_overdue) = (self.counted(term, time, notes), outcome == Outcome::CompletedLate);
        // A case that lies within one working period needs no details, which would cost an allocation.
        if notes.progress.is_none() && !is_overdue && counted == time.since(term.start) {
            return (term.deadline, None);
        }
        let overdue = is_overdue.then(|| self.calendar.between(term.deadline, time));
        let mut details = Box::new(Details { counted: Some(counted), overdue, ..Details::default() });
        let Some(progress) = &notes.progress else { return (term.deadline, Some(details)) };
        (details.amount, details.received) =
            progress.balance.as_ref().map(|it| (it.amount, it.received)).unzip();
        let pause = progress.clock.paused().filter(|_| outcome == Outcome::Open);
        (details.paused, details.left) = (pause.is_some(), pause.map(|it| it.left));
        (progress.clock.deadline_at(time, &self.calendar), Some(details))
    }

    #[inline(always)]
    fn counted(&self, term: Term, now: EventTime, notes: &Annotations) -> Duration {
        match &notes.progress {
            None => self.calendar.between(term.start, now),
            Some(progress) => progress.clock.counted(term.start, now, &self.calendar),
        }
    }

    /// Adds a case that has ended at `time` to the histogram of how long cases take.
    #[inline(always)]
    pub(super) fn count_completion(
        &self,
        term: Term,
        time: EventTime,
        notes: &Annotations,
        cx: &mut Context<Self>,
    ) {
        cx.count(DurationBucket::covering(self.counted(term, time, notes)).counter());
    }

    /// Reports an end or a cancel that is not after its case's deadline. It may take the case's record.
    #[inline(always)]
    pub(super) fn report_in_time(
        &self,
        case: &mut Waiting,
        (kind, time): (Kind, EventTime),
        notes: &Annotations,
        cx: &mut Context<Self>,
    ) {
        let outcome = if kind == Kind::End {
            self.count_completion(case.term, time, notes, cx);
            Outcome::Completed
        } else {
            Outcome::Cancelled
        };
        if self.writer.writes(outcome) {
            let line =
                self.line(case.term, (outcome, time.max(case.term.start)), case.event.take(), notes, cx);
            self.writer.write(line, cx);
        } else {
            cx.count(outcome.name());
        }
    }

    /// Reports a case that is still open at the end of the input.
    #[inline(always)]
    pub(super) fn report_open(
        &self,
        Waiting { term, event }: Waiting,
        notes: &Annotations,
        cx: &mut Context<Self>,
    ) {
        let pause = notes.progress.as_ref().and_then(|it| it.clock.paused());
        let time = pause.map_or(term.deadline, |pause| pause.since);
        self.writer.write(self.line(term, (Outcome::Open, time), event, notes, cx), cx);
    }

    /// Reports an end or a cancel that has no case. A rule that follows another reports none, since it gets the ends of
    /// all the cases that never came so far.
    pub(super) fn report_unmatched(&self, record: Closing, quiet: bool, cx: &mut Context<Self>) {
        if !self.follows_a_rule {
            self.writer.write(
                Decision { quiet, ..Decision::new(Outcome::Unmatched, cx.key(), record.time, record.event) },
                cx,
            );
        }
    }
}
