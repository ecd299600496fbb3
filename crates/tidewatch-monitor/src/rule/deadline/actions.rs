//! What the transitions do to a case: open it, change its clock, warn of it, time it out and close it. Each action leaves the
//! key's timers in step with the case.

use std::collections::VecDeque;
use std::time::Duration;

use tidewatch::{Context, EventTime};

use super::balance::Balance;
use super::case::{Annotations, Case, ClosedDetail, Closing, Term, Waiting};
use super::case_clock::CaseClock;
use super::{Deadline, EXPIRY, REJECTS_EXPIRY, WARNING};
use crate::event::{Event, Kind};
use crate::outcome::{Decision, Outcome};
use crate::rule::RuleClock;

/// How it has become known that a deadline has passed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Passed {
    /// Its timer has fired at the deadline.
    InTime,
    /// Its timer has fired after the further wait that a late start gets.
    AfterWaiting,
    /// During that wait, a record from after the deadline has come, or the input has ended.
    WhileWaiting,
}

impl Deadline {
    #[inline(always)]
    pub(super) fn open_case(
        &self,
        empty: &mut Option<Case>,
        mut start: Event,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) {
        let term = Term { start: cx.timestamp(), deadline: start.deadline };
        let due = self.timeout_of(term.deadline, &start, cx);
        cx.set_timer(EXPIRY, due);
        if start.payload.is_some() || !self.warnings.is_empty() {
            self.begin_progress(term, &start, due, notes, cx);
        }
        self.retention.prepare_to_keep(&mut start.text.json, term.start);
        let waiting = Waiting { term, event: start.text.json };
        // With nothing to drop first, the case is built in its place.
        if empty.is_none() {
            *empty = Some(if due > term.deadline {
                Case::StartedLate(Box::new(waiting))
            } else {
                Case::Waiting(waiting)
            });
        }
    }

    #[inline(never)]
    fn begin_progress(
        &self,
        term: Term,
        start: &Event,
        due: EventTime,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) {
        let progress = notes.progress(term);
        progress.balance = Balance::of_start(start.payload.as_deref());
        progress.clock.arm(&self.warnings, term.start, &self.calendar);
        self.set_warning_timer(&progress.clock, due.since(term.deadline), cx);
    }

    /// Applies an extend, a pause or a resume to the clock alone, and returns whether that has changed.
    pub(super) fn change_clock(
        &self,
        term: Term,
        event: &Event,
        notes: &mut Annotations,
        cx: &Context<Self>,
    ) -> bool {
        let (now, calendar, clock) = (cx.timestamp(), &self.calendar, &mut notes.progress(term).clock);
        match event.kind {
            _ if now < term.start => false,
            Kind::Pause => clock.pause(now, calendar),
            Kind::Resume => clock.resume(now, calendar),
            _ if clock.extend(now, event.deadline, calendar) => {
                clock.arm(&self.warnings, now, calendar);
                true
            }
            _ => false,
        }
    }

    /// Has an open case wait for what its clock says. The wait is longer if the event that `changed` the clock came late.
    pub(super) fn wait(
        &self,
        mut waiting: Waiting,
        changed: Option<&Event>,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) -> Case {
        let clock = &notes.progress(waiting.term).clock;
        let deadline = clock.deadline();
        let due = changed.map_or(deadline, |event| self.timeout_of(deadline, event, cx));
        match clock.paused() {
            None => cx.set_timer(EXPIRY, due),
            // By this timer it is reported as open when the input ends.
            Some(_) if self.clock.may_end() => cx.set_timer(EXPIRY, EventTime::MAX),
            Some(_) => cx.cancel_timer(EXPIRY),
        }
        self.set_warning_timer(clock, due.since(deadline), cx);
        waiting.term.deadline = deadline;
        if due > deadline && clock.paused().is_none() {
            Case::StartedLate(Box::new(waiting))
        } else {
            Case::Waiting(waiting)
        }
    }

    /// Writes the warning that is due, if one is.
    pub(super) fn warn(&self, waiting: &Waiting, notes: &mut Annotations, cx: &mut Context<Self>) {
        let is_due = |&(time, _): &(EventTime, Duration)| {
            time <= cx.timestamp() && self.clock.has_passed(time, cx.key())
        };
        let Some((time, left)) =
            notes.progress(waiting.term).clock.next_warning(&self.calendar).filter(is_due)
        else {
            return;
        };
        let mut line = self.line(waiting.term, (Outcome::DueSoon, time), waiting.event.clone(), notes, cx);
        line.details.get_or_insert_default().left = Some(left);
        self.writer.write(Decision { quiet: cx.is_quiet(), late: time < cx.timestamp(), ..line }, cx);
        let clock = &mut notes.progress(waiting.term).clock;
        clock.pass_warning(&self.warnings);
        self.set_warning_timer(clock, cx.timestamp().since(time), cx);
    }

    /// `delay` is how much longer than its deadline the case waits for late records.
    fn set_warning_timer(&self, clock: &CaseClock, delay: Duration, cx: &mut Context<Self>) {
        match clock.next_warning(&self.calendar) {
            Some((time, _)) => cx.set_timer(WARNING, time + delay),
            None => cx.cancel_timer(WARNING),
        }
    }

    /// Adds an end to the balance of a case that is still owed some. Returns the end's outcome if it leaves the case as it is.
    pub(super) fn add_amount(&self, case: &Case, end: &Closing, notes: &mut Annotations) -> Option<Outcome> {
        let balance = notes
            .progress
            .as_mut()?
            .balance
            .as_mut()
            .filter(|_| !matches!(case, Case::Closed { ended: true, .. }))?;
        balance.add(end.payload.as_deref()?, end.time, matches!(self.clock, RuleClock::StopsAt(_)))
    }

    /// Closes a case whose deadline has passed. It is `undecided` if its end may have been rejected or deleted.
    pub(super) fn time_out(
        &self,
        Waiting { term, event }: Waiting,
        passed: Passed,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        let (outcome, closed) =
            match notes.may_lack_an_end() || self.clock.may_have_lost_end(term.start, term.deadline) {
                true => (Outcome::Undecided, Case::Undecided { term }),
                false => {
                    let is_listed =
                        self.clock.is_endless() && self.retention.settings.remember != Some(Duration::ZERO);
                    // A case that may be reopened has its record in its progress.
                    let detail = (is_listed && !self.reopens)
                        .then(|| Box::new(ClosedDetail::StartRecord(event.clone())));
                    (Outcome::TimedOut, Case::Closed { term, ended: false, detail })
                }
            };
        if notes.rejected_ends == 1 {
            cx.cancel_timer(REJECTS_EXPIRY);
        }
        (notes.rejected_ends, notes.has_refused_end) = (notes.rejected_ends.saturating_sub(1), false);
        if let RuleClock::Live { ends, .. } = &self.clock {
            if outcome == Outcome::TimedOut {
                ends.on_timeout();
            } else if self.writer.writes(Outcome::TimedOut) && !self.writer.writes(outcome) {
                ends.on_unwritten_undecided(cx.key());
            }
        }
        let (quiet, late) = (passed != Passed::WhileWaiting && cx.is_quiet(), passed != Passed::InTime);
        if self.reopens {
            notes.progress(term).start_record = Some(event.clone());
        }
        self.writer.write(
            Decision { quiet, late, ..self.line(term, (outcome, term.deadline), event, notes, cx) },
            cx,
        );
        self.close(closed, notes, cx)
    }

    /// Keeps early records, with a timer for the oldest. `None` if there are none.
    pub(super) fn await_start(&self, records: VecDeque<Closing>, cx: &mut Context<Self>) -> Option<Case> {
        cx.set_timer(EXPIRY, self.not_before_a_delay(records.front()?.time + self.keep_early, cx));
        Some(Case::Early(records))
    }

    /// Closes a case with no progress by an end or a cancel, as the last thing that its record does.
    #[inline(always)]
    pub(super) fn close_last(&self, case: &mut Option<Case>, term: Term, kind: Kind, cx: &mut Context<Self>) {
        *case = None;
        // A case that is not remembered stays only for the other records of its instant.
        if cx.is_last_at_instant() && self.retention.settings.remember == Some(Duration::ZERO) {
            cx.cancel_timer(EXPIRY);
        } else {
            self.set_forgetting_timer(cx);
            case.get_or_insert_with(|| Case::closed_by(kind, term));
        }
    }

    #[inline(always)]
    pub(super) fn close(
        &self,
        mut closed: Case,
        notes: &mut Annotations,
        cx: &mut Context<Self>,
    ) -> Option<Case> {
        self.set_forgetting_timer(cx);
        if notes.progress.is_some() {
            self.end_progress(&mut closed, notes, cx);
        }
        Some(closed)
    }

    /// Keeps only what a later line about a closed case may show.
    #[inline(never)]
    fn end_progress(&self, closed: &mut Case, notes: &mut Annotations, cx: &mut Context<Self>) {
        cx.cancel_timer(WARNING);
        let is_completed = matches!(closed, Case::Closed { ended: true, .. });
        let (Case::Closed { term, .. } | Case::Cancelled { term }, Some(progress)) =
            (closed, &mut notes.progress)
        else {
            return;
        };
        // A pause ends with its case.
        if progress.clock.paused().is_some() {
            progress.clock.resume(cx.timestamp(), &self.calendar);
        }
        term.deadline = progress.clock.deadline();
        match &mut progress.balance {
            _ if !is_completed => {}
            Some(_) if self.repeat => progress.start_record = None,
            Some(balance) => (balance.ends, progress.start_record) = Default::default(),
            None => notes.progress = None,
        }
    }

    #[inline(always)]
    fn set_forgetting_timer(&self, cx: &mut Context<Self>) {
        match self.retention.settings.remember {
            Some(remember) => cx.set_timer(EXPIRY, cx.timestamp().max(cx.watermark()) + remember),
            None => cx.cancel_timer(EXPIRY),
        }
    }
}
