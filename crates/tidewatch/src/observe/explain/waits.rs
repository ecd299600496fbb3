//! Why one timer, or one held record, still waits.

use std::time::Duration;

use super::answer::{Reason, Why};
use super::evidence::{Evidence, KeyEvidence};
use super::problems::{self, Problem, name_of};
use crate::metrics::{PartitionState, PartitionStatus};
use crate::observe::{OperatorStatus, Status};
use crate::time::{EventTime, ProcessingTime, TimerTime};
use crate::util::display::{count_in_words, duration_in_words};

/// A timer that is further off than this more likely comes from a mistake in a unit.
const FAR_OFF: Duration = Duration::from_secs(366 * 24 * 60 * 60);
const DUE_BUT: &str = "It is due, but ";
const ABOUT_TO_FIRE: &str = "It is due, and its turn is about to come.";

/// The evidence about one key in one operator, with that operator's status.
pub(super) struct OperatorEvidence<'a> {
    evidence: &'a Evidence,
    found: &'a KeyEvidence,
    /// The job's status and the operator's index in it, or why the job is not running.
    running: Result<(&'a Status, usize), Problem>,
}

impl<'a> OperatorEvidence<'a> {
    pub(super) fn new(evidence: &'a Evidence, found: &'a KeyEvidence) -> Self {
        let index = |status: &Status| status.operators.iter().position(|it| it.id == found.operator);
        let located = evidence.status.as_ref().and_then(|status| Some((status, index(status)?)));
        let clause = format!("the job no longer has `{}`", found.operator);
        let running =
            problems::of_job(evidence).map_or(located.ok_or(Problem { why: Why::NotRunning, clause }), Err);
        Self { evidence, found, running }
    }

    pub(super) fn reason(&self, due: TimerTime) -> Reason {
        match due {
            TimerTime::Event(due) => self.by_event_time(due),
            TimerTime::Processing(due) => self.by_wall_clock(due),
        }
    }

    fn by_wall_clock(&self, due: ProcessingTime) -> Reason {
        let left = due.since(self.evidence.now);
        match &self.running {
            _ if left > FAR_OFF => far_off(due.into(), left, "now"),
            _ if !left.is_zero() => {
                Why::NotDue.because(format!("It is not due yet: the wall clock has {} to go.", roughly(left)))
            }
            Err(problem) => problem.after(DUE_BUT),
            Ok((status, _)) => self.blocker(status).unwrap_or_else(|| self.queued()),
        }
    }

    fn by_event_time(&self, due: EventTime) -> Reason {
        let wall = EventTime::from_unix_millis(self.evidence.now.unix_millis());
        let (status, operator) = match &self.running {
            Ok(running) => *running,
            Err(problem) => return self.while_down(due, wall, problem),
        };
        let OperatorStatus { keyed, watermark, .. } = &status.operators[operator];
        let settled = keyed.as_ref().and_then(|keyed| keyed.settled.get(self.worker(status)?)).copied();
        // How far the key's worker had made its callbacks when the key was read.
        let then = if self.evidence.checkpoint.is_some() { self.found.settled } else { settled };
        let is_passed = |settled: Option<EventTime>| settled.is_some_and(|settled| settled > due);
        if self.evidence.checkpoint.is_some() && is_passed(settled) && settled > then {
            return Why::Fired
                .because("Its time has come since the checkpoint, so it has been dealt with, or moved.");
        }
        let partitions = status.partitions_of(operator);
        let holding = partitions.iter().find(|(_, partition)| partition.holds_time_back);
        if let Some((source, partition)) = holding.filter(|_| is_passed(then)) {
            let lead_in = "It was set for a time that had already passed, so it fires when the watermark next moves, and ";
            let clause = format!("that waits for {}", name_of(source, partition));
            let silent = match follows_clock(partition) {
                true => Problem { why: Why::AboutToFire, clause: "it is about to".to_owned() },
                false => Problem { why: Why::PartitionSilent, clause },
            };
            return problems::of_partition(status, source, partition).unwrap_or(silent).after(lead_in);
        }
        // A lagging partition's clock is behind the job's time by its lag.
        let job_time = |it: &PartitionStatus| Some(it.time? + Duration::from_millis(it.lag_ms.unwrap_or(0)));
        let lead = partitions.iter().filter_map(|(_, it)| job_time(it)).max();
        let in_the_way = partitions.iter().filter(|(_, it)| it.gates_watermark() && it.watermark < Some(due));
        let slowest = in_the_way.min_by_key(|(source, it)| it.lag_rank(source.watermark));
        let slowest = slowest.filter(|_| *watermark < Some(due));
        let is_ahead = Some(due) > lead.max(*watermark);
        // A live source that is not being read shows nothing of how far time has come, so the wall clock decides.
        let is_unread =
            |it: &PartitionStatus| it.is_live && !(it.runs_on && it.state == PartitionState::CaughtUp);
        let is_overdue_by_wall = due <= wall && slowest.is_some_and(|(_, it)| is_unread(it));
        match (lead, slowest) {
            (Some(lead), _) if due.since(lead) > FAR_OFF && !is_overdue_by_wall => {
                far_off(due.into(), due.since(lead), "the job's event time")
            }
            (Some(lead), _) if is_ahead && !is_overdue_by_wall => self
                .blocker(status)
                .filter(|_| due <= wall && partitions.iter().any(|(_, it)| it.is_live))
                .unwrap_or_else(|| not_due(due, lead, wall, partitions.iter().any(|(_, it)| it.runs_on))),
            (_, Some((source, partition))) => {
                // A partition may be behind only because its worker is blocked. Its other problems hold time back in
                // any case.
                let problem = problems::of_partition(status, source, partition);
                let reason =
                    problem.map_or_else(|| waits_for(source, partition, due), |it| it.after(DUE_BUT));
                let is_own = matches!(
                    reason.why,
                    Why::PartitionUnreachable
                        | Why::PartitionInGrace
                        | Why::PartitionStalled
                        | Why::PartitionLagging
                        | Why::WithinDelay
                );
                let is_any_stuck = status.workers.iter().any(|worker| worker.stuck.is_some());
                self.blocker(status).filter(|_| !is_own || is_any_stuck).unwrap_or(reason)
            }
            (_, None) => self.blocker(status).unwrap_or_else(|| self.queued()),
        }
    }

    fn while_down(&self, due: EventTime, wall: EventTime, problem: &Problem) -> Reason {
        let reached =
            self.found.watermark.map(|it| format!(". Its watermark stands at {it}")).unwrap_or_default();
        let problem =
            Problem { clause: problem.clause.trim_end_matches('.').to_owned() + &reached, ..problem.clone() };
        match self.found.watermark.map_or(wall, |watermark| watermark.max(wall)) {
            now if due.since(now) > FAR_OFF => far_off(due.into(), due.since(now), "now"),
            now if due > now => Why::NotDue
                .because(format!("It is not due yet: that is {} from now.", roughly(due.since(now)))),
            _ => problem.after("It can't go on, because "),
        }
    }

    fn worker(&self, status: &Status) -> Option<usize> {
        Some(self.found.key.as_ref()?.0.worker(status.workers.len()))
    }

    fn blocker(&self, status: &Status) -> Option<Reason> {
        let operator = self.running.as_ref().ok().map(|(_, operator)| *operator);
        Some(problems::of_workers(status, self.worker(status), operator).first()?.after(DUE_BUT))
    }

    /// The reason for a timer that is due, and only waits for those before it.
    fn queued(&self) -> Reason {
        let (count, is_exact) = self.found.earlier_timers.unwrap_or((0, true));
        if count == 0 {
            return Why::AboutToFire.because(ABOUT_TO_FIRE);
        }
        let (about, timers) = (if is_exact { "" } else { "about " }, count_in_words(count, "earlier timer"));
        let verb = if count == 1 { "is" } else { "are" };
        Why::EarlierTimers.because(format!("{DUE_BUT}{about}{timers} on its worker {verb} due first."))
    }
}

fn roughly(duration: Duration) -> String {
    duration_in_words(if duration.as_secs() > 0 { Duration::from_secs(duration.as_secs()) } else { duration })
}

fn far_off(due: TimerTime, by: Duration, than: &str) -> Reason {
    Why::FarOff.because(format!(
        "It is implausibly far off: {due} is {} after {than}. Check the units of the timestamps and of the limit.",
        count_in_words(by.as_secs() / (24 * 60 * 60), "day")
    ))
}

fn not_due(due: EventTime, lead: EventTime, wall: EventTime, runs_on: bool) -> Reason {
    let left = roughly(due.since(lead));
    let more = match wall.since(lead) {
        _ if !runs_on => " Only later records move it.".to_owned(),
        lag if lag > Duration::from_secs(60) => {
            format!(" It goes by the records, and is {} behind the wall clock.", roughly(lag))
        }
        _ => String::new(),
    };
    Why::NotDue.because(format!("It is not due yet: event time is at {lead}, with {left} to go.{more}"))
}

/// Whether its watermark is the clock, with no allowed delay, as that of `Job::inbox` is.
fn follows_clock(partition: &PartitionStatus) -> bool {
    partition.runs_on && partition.delay_ms.is_none()
}

/// The reason for a timer that waits for a partition with nothing wrong with it.
fn waits_for(source: &OperatorStatus, partition: &PartitionStatus, due: EventTime) -> Reason {
    if follows_clock(partition) {
        return Why::AboutToFire.because(ABOUT_TO_FIRE);
    }
    let (name, time) = (name_of(source, partition), partition.time.unwrap_or(EventTime::MIN));
    let trails_by = partition.watermark.map(|watermark| time.since(watermark.just_after()));
    let Some(delay) = partition.delay_ms.map(Duration::from_millis).or(trails_by) else {
        return Why::PartitionSilent
            .because(format!("{DUE_BUT}time waits for {name}, which has sent records and no watermark."));
    };
    let (allowed, until) = (duration_in_words(delay), due + delay);
    match partition.runs_on {
        true => Why::WithinDelay.because(format!(
            "{DUE_BUT}within the allowed delay of {allowed}, in which earlier records may still come. That is over in {}.",
            roughly(until.since(time))
        )),
        false if time >= due => Why::WithinDelay.because(format!(
            "{DUE_BUT}within the allowed delay of {allowed}: it waits for a record stamped after {until} in {name}."
        )),
        false => Why::PartitionSilent.because(format!(
            "{DUE_BUT}time waits for {name}, which has sent nothing after {time}. Only its records move its time."
        )),
    }
}
