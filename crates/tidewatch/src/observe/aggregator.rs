//! Puts the workers' readings together into a status, through a job's restarts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::remote::Session;
use super::status::{
    CheckpointStatus, Gauge, Input, KeyedStatus, OperatorKind, OperatorStatus, Phase, Status, TargetStatus,
    Totals, Turn, WorkerStatus,
};
use crate::checkpoint::{Manifest, StateFolder};
use crate::metrics::{Note, TaskMetrics, Topic};
use crate::report::Counts;
use crate::time::timer::ByClock;
use crate::time::{Clock, SystemClock};
use crate::worker::{JobContext, Node, Plan, Role, Route};

/// Of each operator's timeouts and rejects, and of the job's notices.
const KEPT_NOTES: usize = 20;
/// Rates over less than this would jump about.
const SHORTEST_PERIOD: Duration = Duration::from_millis(800);

pub(super) struct StatusAggregator {
    pub(super) status: Status,
    /// Where the job's checkpoints are.
    pub(super) folder: Option<StateFolder>,
    pub(super) attempt: Option<Attempt>,
    /// The notices that process 0 has not heard of.
    pub(super) untold: Vec<Note>,
}

/// One run from a checkpoint.
pub(super) struct Attempt {
    pub(super) job: Arc<JobContext>,
    pub(super) session: Option<Session>,
    /// By operator: as of the checkpoint, and of this process's earlier attempts.
    earlier: Vec<(Counts, Totals)>,
    stored_bytes: BTreeMap<String, u64>,
    /// The start of the period that rates are measured over.
    period: Period,
}

struct Period {
    at: Instant,
    /// By operator: records in and out.
    records: Vec<(u64, u64)>,
    /// By operator and worker: the time busy and blocked.
    times: Vec<Vec<(Duration, Duration)>>,
}

impl StatusAggregator {
    pub(super) fn new() -> Self {
        Self { status: Status::starting(SystemClock.now()), folder: None, attempt: None, untold: Vec::new() }
    }

    pub(super) fn show_plan(&mut self, plan: &Plan) {
        self.status.operators = plan.nodes.iter().map(|node| outline(plan, node)).collect();
    }

    pub(super) fn begin_attempt(
        &mut self,
        job: Arc<JobContext>,
        session: Option<Session>,
        counts: &BTreeMap<String, Counts>,
    ) {
        let operators = &self.status.operators;
        let earlier =
            operators.iter().map(|it| (counts.get(&it.id).cloned().unwrap_or_default(), it.totals.clone()));
        let idle = |worker| WorkerStatus {
            process: job.plan.layout.process_of(worker),
            load: 0.0,
            keys: 0,
            stuck: None,
        };
        self.status.workers = (0..job.mailboxes.len()).map(idle).collect();
        let period = Period::now(&job, operators);
        self.attempt =
            Some(Attempt { earlier: earlier.collect(), stored_bytes: BTreeMap::new(), period, job, session });
    }

    /// Lets go of the job's sources and files.
    pub(super) fn end_attempt(&mut self) {
        self.renew(Vec::new());
        self.attempt = None;
        self.status.workers.iter_mut().for_each(|worker| worker.load = 0.0);
        for it in &mut self.status.operators {
            (it.rate_in, it.rate_out, it.load, it.backpressure) = (0.0, 0.0, 0.0, 0.0);
        }
    }

    pub(super) fn note_checkpoint(&mut self, manifest: &Manifest, took: Duration) {
        let (number, at, bytes) = (manifest.number, SystemClock.now(), manifest.bytes());
        self.status.checkpoints += 1;
        self.status.checkpoint = Some(CheckpointStatus { number, at, seconds: took.as_secs_f64(), bytes });
        if let Some(attempt) = &mut self.attempt {
            attempt.stored_bytes =
                manifest.parts.keys().map(|id| (id.clone(), manifest.bytes_of(id))).collect();
        }
    }

    pub(super) fn note_notice(&mut self, text: &str) {
        let note = Note::new(SystemClock.now(), None, text.to_owned());
        keep(&mut self.untold, note.clone());
        keep(&mut self.status.notices, note);
    }

    pub(super) fn note_notices_of(&mut self, process: usize, notes: Vec<Note>) {
        for Note { at, text, .. } in notes {
            keep(&mut self.status.notices, Note::new(at, None, format!("Process {process}: {text}")));
        }
    }

    /// Takes process 0's view of the whole cluster, if it has given one.
    pub(super) fn adopt(&mut self, whole: Option<Status>) {
        if let Some(whole) = whole.filter(|_| self.status.phase == Phase::Running) {
            self.status = Status { phase: Phase::Running, ..whole };
        }
        self.status.at = SystemClock.now();
    }

    /// Takes the workers' latest readings. `stuck` has an entry for each, or none.
    pub(super) fn renew(&mut self, mut stuck: Vec<Option<Turn>>) {
        self.status.at = SystemClock.now();
        // Another process has the figures of only some workers.
        let Some(attempt) = self.attempt.as_mut().filter(|it| it.job.plan.layout.process == 0) else {
            return;
        };
        let mut readings: Vec<_> = attempt.job.mailboxes.iter().map(|it| it.readings()).collect();
        stuck.resize(readings.len(), None);
        for ((worker, readings), stuck) in self.status.workers.iter_mut().zip(&readings).zip(stuck) {
            (worker.keys, worker.stuck) = (readings.iter().map(|reading| reading.counts.keys).sum(), stuck);
        }
        for (index, operator) in self.status.operators.iter_mut().enumerate() {
            let of_workers = readings.iter_mut().take(attempt.job.plan.widths[index]);
            attempt.fill_in(index, operator, of_workers.map(|it| std::mem::take(&mut it[index])).collect());
        }
        attempt.measure(&mut self.status);
        mark_slowest_partitions(&mut self.status);
    }
}

impl Attempt {
    fn fill_in(&self, index: usize, operator: &mut OperatorStatus, readings: Vec<TaskMetrics>) {
        (operator.counts, operator.totals) = self.earlier[index].clone();
        operator.is_full = readings.iter().any(|reading| reading.is_full);
        operator.keyed = keyed(&readings, self.stored_bytes.get(&operator.id).copied().unwrap_or(0));
        operator.target = self.job.queues.get(&operator.id).map(|queue| {
            let ((writing_for, notice), (refusals, set_aside)) = (queue.writing(), queue.refused_records());
            TargetStatus {
                waiting_bytes: queue.waiting_bytes(),
                writing_seconds: writing_for.as_secs_f64(),
                notice,
                refusals,
                set_aside,
            }
        });
        operator.watermark = readings.iter().map(|reading| reading.watermark).min().flatten();
        (operator.gauges, operator.partitions) = (Vec::new(), Vec::new());
        for (worker, reading) in readings.into_iter().enumerate() {
            operator.counts.add(&reading.counts);
            operator.totals.add(&totals(&self.job.plan.nodes[index], &reading));
            operator.gauges.extend(reading.gauges.into_iter().map(|(name, value)| Gauge {
                name,
                worker,
                value,
            }));
            operator.partitions.extend(reading.partitions);
            for (topic, note) in reading.notes {
                keep(
                    if topic == Topic::Timeout { &mut operator.timeouts } else { &mut operator.rejects },
                    note,
                );
            }
        }
        operator.partitions.sort_by(|a, b| natural(&a.name).cmp(&natural(&b.name)));
        if operator.kind == OperatorKind::Source {
            operator.watermark =
                operator.partitions.iter().filter(|it| it.has_a_say()).map(|it| it.watermark).min().flatten();
        }
    }

    fn measure(&mut self, status: &mut Status) {
        if self.period.at.elapsed() < SHORTEST_PERIOD {
            return;
        }
        let before = std::mem::replace(&mut self.period, Period::now(&self.job, &status.operators));
        let seconds = (self.period.at - before.at).as_secs_f64();
        let share = |now: Duration, before| (now.saturating_sub(before).as_secs_f64() / seconds).min(1.0);
        status.workers.iter_mut().for_each(|worker| worker.load = 0.0);
        for (index, operator) in status.operators.iter_mut().enumerate() {
            let (now, then) = (self.period.records[index], before.records[index]);
            operator.rate_in = now.0.saturating_sub(then.0) as f64 / seconds;
            operator.rate_out = now.1.saturating_sub(then.1) as f64 / seconds;
            (operator.load, operator.backpressure) = (0.0, 0.0);
            for ((now, then), worker) in
                self.period.times[index].iter().zip(&before.times[index]).zip(&mut status.workers)
            {
                worker.load = (worker.load + share(now.0, then.0)).min(1.0);
                operator.load = operator.load.max(share(now.0, then.0));
                operator.backpressure = operator.backpressure.max(share(now.1, then.1));
            }
        }
    }
}

impl Period {
    fn now(job: &JobContext, operators: &[OperatorStatus]) -> Self {
        let sheets: Vec<_> = job.mailboxes.iter().map(|mailbox| mailbox.timesheet()).collect();
        let times = |node| sheets.iter().map(|sheet| sheet.busy_and_blocked(node)).collect();
        Self {
            at: Instant::now(),
            records: operators.iter().map(|it| (it.totals.records_in, it.totals.written())).collect(),
            times: (0..operators.len()).map(times).collect(),
        }
    }
}

fn outline(plan: &Plan, node: &Node) -> OperatorStatus {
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
    OperatorStatus {
        inputs: inputs.collect(),
        keyed: None,
        target: None,
        ..OperatorStatus::idle(&node.id, kind)
    }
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

/// `None` for other operators, and until every worker has opened this one.
fn keyed(readings: &[TaskMetrics], stored_bytes: u64) -> Option<KeyedStatus> {
    let parts: Vec<_> = readings.iter().map(|reading| reading.keyed).collect::<Option<_>>()?;
    let ByClock { event, processing } = parts.iter().map(|part| part.timers).reduce(std::ops::Add::add)?;
    Some(KeyedStatus {
        timers: ByClock { event: event.max(0).unsigned_abs(), processing: processing.max(0).unsigned_abs() },
        memory_bytes: parts.iter().map(|part| part.memory_bytes as u64).sum(),
        stored_bytes,
        settled: parts.iter().map(|part| part.settled).collect(),
    })
}

fn keep(notes: &mut Vec<Note>, note: Note) {
    notes.insert(notes.partition_point(|kept| kept.at > note.at), note);
    notes.truncate(KEPT_NOTES);
}

/// Sorts `orders/9` before `orders/10`.
fn natural(name: &str) -> (&str, usize, &str) {
    (name.trim_end_matches(|it: char| it.is_ascii_digit()), name.len(), name)
}

fn mark_slowest_partitions(status: &mut Status) {
    for operator in 0..status.operators.len() {
        if status.operators[operator].kind == OperatorKind::Keyed {
            let sources = status.sources_of(operator);
            let feeding =
                status.operators.iter_mut().enumerate().filter(|(index, _)| sources.contains(index));
            let partitions = feeding.flat_map(|(_, OperatorStatus { watermark, partitions, .. })| {
                partitions.iter_mut().filter(|it| it.has_a_say()).map(|it| (it.slowness(*watermark), it))
            });
            partitions.min_by_key(|it| it.0).into_iter().for_each(|slowest| slowest.1.holds_time_back = true);
        }
    }
}
