//! Adds up the workers' metrics into the job's [`Status`], across its restarts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Observer;
use super::remote::Session;
use super::status::{
    CheckpointStatus, Gauge, Input, KeyedStatus, OperatorKind, OperatorStatus, Phase, Status, TargetStatus,
    Totals, Turn, WorkerStatus,
};
use crate::checkpoint::{Manifest, StateFolder};
use crate::metrics::{EventKind, KeyCounts, Note, TaskMetrics};
use crate::report::Counts;
use crate::time::timer::ByClock;
use crate::time::{SystemClock, WallClock};
use crate::worker::{JobContext, Node, Plan, Role, Route};

/// How many sampled events of each kind are kept for each operator, and how many notices for the job.
const KEPT_NOTES: usize = 20;
/// Rates measured over less than this would be too noisy.
const SHORTEST_PERIOD: Duration = Duration::from_millis(800);

type CountsById = BTreeMap<String, Counts>;

/// The state behind an [`Observer`]: the latest status, and what is needed to compute the next.
pub(super) struct StatusAggregator {
    pub(super) status: Status,
    /// Where the job's checkpoints are.
    pub(super) folder: Option<StateFolder>,
    pub(super) attempt: Option<ObservedAttempt>,
    pub(super) has_started: bool,
    /// In a cluster: the notices that have not been sent to process 0 yet.
    pub(super) unsent_notices: Vec<Note>,
}

/// One attempt at the job, from a checkpoint to its end or its first failure.
pub(super) struct ObservedAttempt {
    pub(super) job: Arc<JobContext>,
    pub(super) session: Option<Session>,
    /// By operator: the counts in the restored checkpoint, and the totals of this process's earlier attempts.
    earlier: Vec<(Counts, Totals)>,
    stored_bytes: BTreeMap<String, u64>,
    /// The figures at the start of the period over which rates are measured.
    period: PeriodStart,
}

/// The running totals at one moment. Two of them give the rates in between.
struct PeriodStart {
    at: Instant,
    /// By operator: records in and out.
    records: Vec<(u64, u64)>,
    /// By operator and worker: the time spent running, and the time spent backpressured.
    times: Vec<Vec<(Duration, Duration)>>,
}

/// The coordinator's reports on the job.
impl Observer {
    pub(crate) fn note_job(&self, plan: &Plan, folder: Option<StateFolder>) {
        let mut aggregator = self.aggregator();
        aggregator.status.operators = plan.nodes.iter().map(|node| initial_status(plan, node)).collect();
        (aggregator.status.has_checkpoints, aggregator.folder) = (folder.is_some(), folder);
    }

    /// `restored` is the checkpoint's counts, by operator id.
    pub(crate) fn note_attempt(
        &self,
        job: &Arc<JobContext>,
        session: Option<Session>,
        restored: &CountsById,
    ) {
        let StatusAggregator { status, attempt, .. } = &mut *self.aggregator();
        for operator in &mut status.operators {
            operator.counts = restored.get(&operator.id).cloned().unwrap_or_default();
        }
        let earlier = status.operators.iter().map(|it| (it.counts.clone(), it.totals.clone())).collect();
        let idle =
            |worker| WorkerStatus { process: job.plan.layout.process_of(worker), ..Default::default() };
        status.workers = (0..job.mailboxes.len()).map(idle).collect();
        let period = PeriodStart::now(job, &status.operators);
        *attempt = Some(ObservedAttempt {
            job: job.clone(),
            session,
            earlier,
            stored_bytes: BTreeMap::new(),
            period,
        });
    }

    pub(crate) fn note_checkpoint(&self, manifest: &Manifest, took: Duration) {
        let StatusAggregator { status, attempt, .. } = &mut *self.aggregator();
        let (number, at, bytes) = (manifest.number, SystemClock.now(), manifest.bytes());
        status.checkpoints += 1;
        status.checkpoint = Some(CheckpointStatus { number, at, seconds: took.as_secs_f64(), bytes });
        if let Some(attempt) = attempt {
            attempt.stored_bytes =
                manifest.parts.keys().map(|id| (id.clone(), manifest.bytes_of(id))).collect();
        }
    }

    /// Records an epoch that changed nothing, so that the last checkpoint is still current.
    pub(crate) fn note_checkpoint_is_current(&self) {
        self.aggregator().status.checkpoint.iter_mut().for_each(|last| last.at = SystemClock.now());
    }

    pub(crate) fn note_phase(&self, phase: Phase) {
        let mut aggregator = self.aggregator();
        match &phase {
            Phase::Running => aggregator.refresh(Vec::new()),
            _ => aggregator.end_attempt(),
        }
        if let Phase::Failed { error } = &phase {
            aggregator.add_notice(error);
        }
        aggregator.status.restarts += u64::from(matches!(phase, Phase::Restarting { .. }));
        aggregator.has_started |= phase == Phase::Running;
        aggregator.status.phase = phase;
    }

    /// Records a wait for a peer or the object store. However often it is retried, it counts as one restart.
    pub(crate) fn note_waiting(&self, error: String) {
        let mut aggregator = self.aggregator();
        aggregator.end_attempt();
        aggregator.status.restarts += u64::from(aggregator.status.phase == Phase::Running);
        if aggregator.status.phase != Phase::Starting {
            aggregator.status.phase = Phase::Restarting { error };
        }
    }
}

impl StatusAggregator {
    pub(super) fn new() -> Self {
        let status = Status::starting(SystemClock.now());
        Self { status, folder: None, attempt: None, has_started: false, unsent_notices: Vec::new() }
    }

    /// Drops the attempt, so that a restart can open the job's sources and targets again.
    fn end_attempt(&mut self) {
        self.refresh(Vec::new());
        self.attempt = None;
        self.status.workers.iter_mut().for_each(|worker| worker.load = 0.0);
        for it in &mut self.status.operators {
            (it.rate_in, it.rate_out, it.load, it.backpressure) = (0.0, 0.0, 0.0, 0.0);
        }
    }

    pub(super) fn add_notice(&mut self, text: &str) {
        let note = Note::new(SystemClock.now(), None, text.to_owned());
        keep(&mut self.unsent_notices, note.clone());
        keep(&mut self.status.notices, note);
    }

    pub(super) fn add_notices_of(&mut self, process: usize, notes: Vec<Note>) {
        for Note { at, text, .. } in notes {
            keep(&mut self.status.notices, Note::new(at, None, format!("Process {process}: {text}")));
        }
    }

    /// Replaces the status with process 0's view of the whole cluster, if that has answered.
    pub(super) fn adopt(&mut self, whole: Option<Status>) {
        if let Some(whole) = whole.filter(|_| self.status.phase == Phase::Running) {
            self.status = Status { phase: Phase::Running, ..whole };
        }
        self.status.at = SystemClock.now();
    }

    /// Recomputes the status from the workers' latest metrics. `stuck` has an entry for each worker, or is empty.
    pub(super) fn refresh(&mut self, mut stuck: Vec<Option<Turn>>) {
        self.status.at = SystemClock.now();
        // Only process 0 has the metrics of all workers.
        let is_leader = |attempt: &&mut ObservedAttempt| attempt.job.plan.layout.process == 0;
        let Some(attempt) = self.attempt.as_mut().filter(is_leader) else { return };
        let mut metrics: Vec<_> = attempt.job.mailboxes.iter().map(|it| it.metrics()).collect();
        stuck.resize(metrics.len(), None);
        for ((worker, metrics), stuck) in self.status.workers.iter_mut().zip(&metrics).zip(stuck) {
            (worker.keys, worker.stuck) = (metrics.iter().map(|task| task.counts.keys).sum(), stuck);
        }
        for (index, operator) in self.status.operators.iter_mut().enumerate() {
            let of_workers = metrics.iter_mut().take(attempt.job.plan.widths[index]);
            attempt.fill_in(index, operator, of_workers.map(|it| std::mem::take(&mut it[index])).collect());
        }
        attempt.measure(&mut self.status);
        mark_slowest_partitions(&mut self.status);
    }
}

impl ObservedAttempt {
    fn fill_in(&self, index: usize, operator: &mut OperatorStatus, metrics: Vec<TaskMetrics>) {
        (operator.counts, operator.totals) = self.earlier[index].clone();
        operator.is_full = metrics.iter().any(|task| task.is_full);
        operator.keyed = keyed(&metrics, self.stored_bytes.get(&operator.id).copied().unwrap_or(0));
        operator.target = self.job.queues.get(&operator.id).map(|queue| {
            let ((writing_for, notice), (refusals, set_aside)) = (queue.writing(), queue.refused_records());
            let (waiting_bytes, writing_seconds) = (queue.waiting_bytes(), writing_for.as_secs_f64());
            TargetStatus { waiting_bytes, writing_seconds, notice, refusals, set_aside }
        });
        operator.watermark = metrics.iter().map(|task| task.watermark).min().flatten();
        (operator.gauges, operator.partitions) = (Vec::new(), Vec::new());
        for (worker, task) in metrics.into_iter().enumerate() {
            operator.counts.add(&task.counts);
            operator.totals.add(&totals(&self.job.plan.nodes[index], &task));
            let gauges = task.gauges.into_iter().map(|(name, value)| Gauge { name, worker, value });
            operator.gauges.extend(gauges);
            operator.partitions.extend(task.partitions);
            for (kind, note) in task.notes {
                let notes = match kind {
                    EventKind::Timeout => &mut operator.timeouts,
                    EventKind::Outcome => &mut operator.outcomes,
                    EventKind::Reject => &mut operator.rejects,
                };
                // A restart repeats events, and one record may be rejected on behalf of several later operators.
                notes.retain(|kept| (&kept.key, &kept.text) != (&note.key, &note.text));
                keep(notes, note);
            }
        }
        operator.partitions.sort_by(|a, b| natural(&a.name).cmp(&natural(&b.name)));
        if operator.kind == OperatorKind::Source {
            let gating = operator.partitions.iter().filter(|partition| partition.gates_watermark());
            operator.watermark = gating.map(|partition| partition.watermark).min().flatten();
        }
    }

    fn measure(&mut self, status: &mut Status) {
        if self.period.at.elapsed() < SHORTEST_PERIOD {
            return;
        }
        let before = std::mem::replace(&mut self.period, PeriodStart::now(&self.job, &status.operators));
        let seconds = (self.period.at - before.at).as_secs_f64();
        let share = |now: Duration, before| (now.saturating_sub(before).as_secs_f64() / seconds).min(1.0);
        status.workers.iter_mut().for_each(|worker| worker.load = 0.0);
        for (index, operator) in status.operators.iter_mut().enumerate() {
            let (now, then) = (self.period.records[index], before.records[index]);
            operator.rate_in = now.0.saturating_sub(then.0) as f64 / seconds;
            operator.rate_out = now.1.saturating_sub(then.1) as f64 / seconds;
            (operator.load, operator.backpressure) = (0.0, 0.0);
            let times = self.period.times[index].iter().zip(&before.times[index]);
            for ((now, then), worker) in times.zip(&mut status.workers) {
                worker.load = (worker.load + share(now.0, then.0)).min(1.0);
                operator.load = operator.load.max(share(now.0, then.0));
                operator.backpressure = operator.backpressure.max(share(now.1, then.1));
            }
        }
    }
}

impl PeriodStart {
    fn now(job: &JobContext, operators: &[OperatorStatus]) -> Self {
        let workers: Vec<_> = job.mailboxes.iter().map(|mailbox| mailbox.times()).collect();
        let times = |node| workers.iter().map(|times| times.busy_and_blocked(node)).collect();
        Self {
            at: Instant::now(),
            records: operators.iter().map(|it| (it.totals.records_in, it.totals.written())).collect(),
            times: (0..operators.len()).map(times).collect(),
        }
    }
}

fn initial_status(plan: &Plan, node: &Node) -> OperatorStatus {
    let inputs = node.inputs.iter().map(|port| Input {
        operator: port.node,
        side_output: port.index.checked_sub(1).map(|side| plan.nodes[port.node].sides[side].name.to_owned()),
        holds_time: plan.nodes[port.node].role != Role::Router(Route::ToAll { holds_time: false }),
    });
    let kind = match node.role {
        Role::Source { .. } => OperatorKind::Source,
        Role::Local | Role::Broadcast { keyed: false } => OperatorKind::Function,
        Role::Router(_) => OperatorKind::Exchange,
        Role::Keyed | Role::Broadcast { keyed: true } => OperatorKind::Keyed,
        Role::Calls => OperatorKind::Calls,
        Role::Sink => OperatorKind::Sink,
    };
    let idle = OperatorStatus::idle(&node.id, kind);
    OperatorStatus { inputs: inputs.collect(), keyed: None, target: None, ..idle }
}

fn totals(node: &Node, TaskMetrics { counts, outputs, timers_fired, .. }: &TaskMetrics) -> Totals {
    let sides = node.sides.iter().zip(outputs.iter().skip(1));
    Totals {
        records_in: counts.records,
        records_out: outputs.first().copied().unwrap_or(0),
        side_outputs: sides.map(|(side, &count)| (side.name.to_owned(), count)).collect(),
        late: counts.late_records,
        rejected: counts.rejected_records,
        forgotten_keys: counts.forgotten_keys,
        timers_fired: *timers_fired,
        counters: counts.counters.clone(),
    }
}

/// `None` for an operator with no keys, and until every worker has opened this one.
fn keyed(metrics: &[TaskMetrics], stored_bytes: u64) -> Option<KeyedStatus> {
    let parts: Vec<_> = metrics.iter().map(|task| task.keyed.as_ref()).collect::<Option<_>>()?;
    let ByClock { event, processing } = parts.iter().map(|part| part.timers).reduce(std::ops::Add::add)?;
    Some(KeyedStatus {
        timers: ByClock { event: event.max(0).unsigned_abs(), processing: processing.max(0).unsigned_abs() },
        memory_bytes: parts.iter().map(|part| part.memory_bytes as u64).sum(),
        stored_bytes,
        settled: parts.iter().map(|part| part.settled).collect(),
        hottest_keys: KeyCounts::hottest(parts.iter().map(|part| &part.hot_keys)),
        endless_timer: parts.iter().find_map(|part| part.endless_timer.clone()),
    })
}

fn keep(notes: &mut Vec<Note>, note: Note) {
    notes.insert(notes.partition_point(|kept| kept.at > note.at), note);
    notes.truncate(KEPT_NOTES);
}

/// A sort key that puts `orders/9` before `orders/10`.
fn natural(name: &str) -> (&str, usize, &str) {
    (name.trim_end_matches(|it: char| it.is_ascii_digit()), name.len(), name)
}

fn mark_slowest_partitions(status: &mut Status) {
    for operator in status.of_kind(OperatorKind::Keyed) {
        let sources = status.sources_of(operator);
        let feeding = status.operators.iter_mut().enumerate().filter(|(index, _)| sources.contains(index));
        let partitions = feeding.flat_map(|(_, OperatorStatus { watermark, partitions, .. })| {
            partitions.iter_mut().filter(|it| it.gates_watermark()).map(|it| (it.lag_rank(*watermark), it))
        });
        partitions.min_by_key(|it| it.0).into_iter().for_each(|slowest| slowest.1.holds_time_back = true);
    }
}
