//! What is wrong with a job, whatever the key.

use std::time::Duration;

use super::answer::{Reason, Why};
use super::evidence::Evidence;
use crate::metrics::{HotKey, PartitionState, PartitionStatus};
use crate::observe::{Callback, OperatorKind, OperatorStatus, Phase, Status, TargetStatus, Turn};
use crate::time::ProcessingTime;
use crate::util::display::{count_in_words, duration_in_words};

/// A running job writes its status each second.
pub(super) const FROZEN_AFTER: Duration = Duration::from_secs(5);
/// A write or a turn that is shorter than this is nothing unusual.
const SLOW_SECONDS: f64 = 1.0;
const MOST_OF_THE_TIME: f64 = 0.5;
/// A key with this share of a busy function's records is worth naming.
const HOT_SHARE: f64 = 0.25;

/// A cause with a clause that says it. The clause can stand alone or follow "It is due, but".
#[derive(Clone)]
pub(super) struct Problem {
    pub(super) why: Why,
    pub(super) clause: String,
}

impl Problem {
    pub(super) fn after(&self, lead_in: &str) -> Reason {
        self.why.because(format!("{lead_in}{}.", self.clause.trim_end_matches('.')))
    }

    pub(super) fn alone(&self) -> Reason {
        let mut reason = self.after("");
        reason.sentence.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        reason
    }
}

fn problem(why: Why, clause: String) -> Option<Problem> {
    Some(Problem { why, clause })
}

fn seconds(seconds: f64) -> String {
    let rounded = if seconds < 1.0 { (seconds * 10.0).round() / 10.0 } else { seconds.round() };
    duration_in_words(Duration::try_from_secs_f64(rounded).unwrap_or_default())
}

fn since(now: ProcessingTime, then: ProcessingTime) -> String {
    seconds(now.since(then).as_secs_f64())
}

/// Why the job's workers are not running, if they aren't.
pub(super) fn of_job(Evidence { status, is_alive, now, .. }: &Evidence) -> Option<Problem> {
    let Some(Status { phase, at, notices, .. }) = status else {
        return problem(Why::NotRunning, "the job is not running".to_owned());
    };
    let (why, clause) = match phase {
        Phase::Stopped => (Why::NotRunning, format!("the job is not running: it was stopped at {at}")),
        Phase::Finished => (Why::NotRunning, "the job is not running: its input has ended".to_owned()),
        Phase::Failed { error } => {
            (Why::NotRunning, format!("the job is not running: at {at} it ended with this error: {error}"))
        }
        _ if !is_alive => (Why::NotRunning, format!("the job is not running: it was killed just after {at}")),
        _ if now.since(*at) > FROZEN_AFTER => (
            Why::NotRunning,
            format!("the job's process is frozen: it has done nothing for {}", since(*now, *at)),
        ),
        Phase::Restarting { error } => {
            (Why::Restarting, format!("the job is restarting after this error: {error}"))
        }
        Phase::Starting => {
            let said =
                notices.first().map(|notice| format!(", and last said: {}", notice.text)).unwrap_or_default();
            (Why::Starting, format!("the job is still starting{said}"))
        }
        Phase::Running => return None,
    };
    problem(why, clause)
}

/// What holds up the workers, with worker `first` named first. Event time waits for every one of them. A slow sink
/// holds up only the operators that share a source with it, so with an `operator`, unrelated sinks are left out.
pub(super) fn of_workers(status: &Status, first: Option<usize>, operator: Option<usize>) -> Vec<Problem> {
    let mut workers = Vec::from_iter(status.workers.iter().enumerate());
    workers.sort_by_key(|(index, _)| Some(*index) != first);
    let stuck =
        workers.into_iter().filter_map(|(index, worker)| of_turn(status, index, worker.stuck.as_ref()?));
    let is_stuck_in =
        |index| status.workers.iter().flat_map(|it| &it.stuck).any(|turn| turn.operator == index);
    let sources = operator.map(|operator| status.sources_of(operator));
    let is_related = |index| {
        sources.as_ref().is_none_or(|sources| status.sources_of(index).iter().any(|it| sources.contains(it)))
    };
    let others =
        status.operators.iter().enumerate().filter(|(index, _)| !is_stuck_in(*index) && is_related(*index));
    stuck.chain(others.filter_map(|(_, operator)| of_receiver(operator))).collect()
}

fn of_turn(status: &Status, worker: usize, turn: &Turn) -> Option<Problem> {
    let OperatorStatus { id, kind, target, .. } = status.operators.get(turn.operator)?;
    let lasted = seconds(turn.callback.as_ref().map_or(turn.seconds, |callback| callback.seconds));
    let (why, clause) = match (kind, &turn.callback) {
        (_, Some(Callback { key, .. })) => {
            let call = format!("a callback of `{id}` on the key {key:?}");
            let clause =
                format!("{call} is still running, after at least {lasted}, and holds up worker {worker}");
            (Why::CallbackRunning, clause)
        }
        (OperatorKind::Sink, _) => {
            let said = target.as_ref().map(last_notice).unwrap_or_default();
            let clause =
                format!("the sink `{id}` is blocking: it has held up worker {worker} for {lasted}{said}");
            (Why::SinkBlocking, clause)
        }
        _ if turn.seconds < SLOW_SECONDS => return None,
        (OperatorKind::Keyed, _) => {
            let work = format!("the state of `{id}`, saving, compacting or visiting it");
            (Why::WorkerBusy, format!("worker {worker} has been busy for {lasted} with {work}"))
        }
        (kind, _) => {
            let call = if *kind == OperatorKind::Source { "a read" } else { "a callback" };
            let clause =
                format!("{call} of `{id}` is still running, after {lasted}, and holds up worker {worker}");
            (Why::CallbackRunning, clause)
        }
    };
    problem(why, clause)
}

fn last_notice(target: &TargetStatus) -> String {
    target.notice.as_ref().map(|notice| format!(". It says: {notice}")).unwrap_or_default()
}

/// A sink or an asynchronous function that backpressures the operators before it, though its worker answers.
fn of_receiver(operator: &OperatorStatus) -> Option<Problem> {
    let OperatorStatus { id, is_full, load, .. } = operator;
    let clause = match operator.kind {
        OperatorKind::Calls if *is_full => {
            format!("`{id}` is blocking: it has as many calls under way as it may")
        }
        OperatorKind::Sink if *is_full => format!("the sink `{id}` is blocking: {}", unpublished(operator)?),
        OperatorKind::Sink if *load > MOST_OF_THE_TIME => {
            format!("the sink `{id}` is blocking: it takes {:.0}% of a worker's time", load * 100.0)
        }
        _ => return None,
    };
    problem(Why::SinkBlocking, clause)
}

/// A target that is slow or down. Timers still fire, and their output waits.
pub(super) fn of_target(operator: &OperatorStatus) -> Option<Problem> {
    let is_slow = |target: &&TargetStatus| target.waiting_bytes > 0 && target.writing_seconds >= SLOW_SECONDS;
    operator.target.as_ref().filter(is_slow).filter(|_| !operator.is_full)?;
    let (id, backlog) = (&operator.id, unpublished(operator)?);
    problem(Why::SinkBlocking, format!("the sink `{id}` is blocking, though timers still fire: {backlog}"))
}

/// A key that keeps a worker busy, and a timer that never ends.
pub(super) fn of_keys(operator: &OperatorStatus) -> Vec<Problem> {
    let (id, Some(keyed)) = (&operator.id, &operator.keyed) else { return Vec::new() };
    let hottest =
        keyed.hottest_keys.first().filter(|it| it.share >= HOT_SHARE && operator.load > MOST_OF_THE_TIME);
    let hot = hottest.and_then(|HotKey { key, share }| {
        let records = format!("{:.0}% of the records of `{id}`, which is busy", share * 100.0);
        problem(
            Why::HotKey,
            format!("the key {key:?} has {records}. One worker handles them all, so split that key"),
        )
    });
    let endless =
        keyed.endless_timer.as_ref().and_then(|timer| problem(Why::EndlessTimer, timer.in_words(id)));
    hot.into_iter().chain(endless).collect()
}

/// Output that a job which is not running has still to deliver.
pub(super) fn of_undelivered(sink: &OperatorStatus) -> Option<Problem> {
    let bytes = count_in_words(sink.target.as_ref().map(|it| it.waiting_bytes).filter(|&it| it > 0)?, "byte");
    let clause =
        format!("the sink `{}` had {bytes} of output to deliver, which it does when the job runs", sink.id);
    problem(Why::SinkBlocking, clause)
}

fn unpublished(sink: &OperatorStatus) -> Option<String> {
    let target = sink.target.as_ref()?;
    let (lasted, bytes) = (seconds(target.writing_seconds), count_in_words(target.waiting_bytes, "byte"));
    let said = last_notice(target);
    Some(format!(
        "its target has taken nothing for {lasted}, and the output that waits for it is {bytes}{said}"
    ))
}

pub(super) fn name_of(source: &OperatorStatus, partition: &PartitionStatus) -> String {
    let (name, of_source) = (&partition.name, format!(" of `{}`", source.id));
    // A name of several words, such as `standard input`, says by itself what the partition is.
    let lead_in = if name.contains(' ') { "" } else { "partition " };
    format!("{lead_in}{}{of_source}", name.trim_end_matches(&of_source))
}

/// What is wrong with a partition, if anything.
pub(super) fn of_partition(
    status: &Status,
    source: &OperatorStatus,
    partition: &PartitionStatus,
) -> Option<Problem> {
    let name = name_of(source, partition);
    let waits = |why, cause: String| problem(why, format!("time waits for {name}, {cause}"));
    match partition.state {
        PartitionState::Unreachable => {
            let ago = partition.caught_up_at.map(|at| since(status.at, at));
            let lasted = ago.map(|ago| format!(", and was last read to its end {ago} ago"));
            let said = status.notices.first().map(|notice| format!(". The job last said: {}", notice.text));
            let more = String::from_iter(lasted.into_iter().chain(said));
            waits(Why::PartitionUnreachable, format!("which is unreachable{more}"))
        }
        PartitionState::InGrace => {
            let left = since(partition.grace_until?, status.at);
            let wait = format!("time waits {left} more so that its producers can send again");
            problem(Why::PartitionInGrace, format!("{name} was unreachable or stalled, and {wait}"))
        }
        PartitionState::Stalled => {
            let silence = since(status.at, partition.stalled_since?);
            let left = since(partition.stalled_until?, status.at);
            let end = format!("The wait ends when it sends again, or in {left}");
            waits(
                Why::PartitionStalled,
                format!("which has stalled: it has sent nothing for {silence}. {end}"),
            )
        }
        PartitionState::Lagging => {
            let lag = seconds(Duration::from_millis(partition.lag_ms?).as_secs_f64());
            waits(Why::PartitionLagging, format!("whose records run {lag} behind"))
        }
        PartitionState::Behind | PartitionState::Paused => {
            let reached = partition.time.map(|time| format!("has been read up to {time}"));
            let reached = reached.as_deref().unwrap_or("has given no record yet");
            let backlog = partition.backlog.filter(|&records| records > 0);
            let left = backlog.map(|records| format!(", with {} to go", count_in_words(records, "record")));
            let busy = status.operators.iter().filter(|operator| operator.load > MOST_OF_THE_TIME);
            let busiest = busy.max_by(|a, b| a.load.total_cmp(&b.load));
            let busiest = busiest.map(|operator| format!(". The busiest step is `{}`", operator.id));
            let more = String::from_iter(left.into_iter().chain(busiest));
            waits(Why::PartitionBehind, format!("which is behind: it {reached}{more}"))
        }
        PartitionState::CaughtUp if partition.time.is_none() => {
            let advice = ". `Watermarks::with_idleness` lets time go on without it";
            let advice = if partition.is_live { "" } else { advice };
            waits(Why::PartitionNeverSent, format!("which has never sent a record{advice}"))
        }
        _ => None,
    }
}
