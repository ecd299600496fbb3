//! A job's figures at one moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::metrics::{EndlessTimer, HotKey, Note, PartitionStatus};
use crate::report::Counts;
use crate::time::timer::ByClock;
use crate::time::{EventTime, ProcessingTime};

/// A job's figures at one moment. Rates and shares are measured over the last second or so.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// When the figures were taken.
    pub at: ProcessingTime,
    /// When the observer was made.
    pub since: ProcessingTime,
    /// What the job is doing.
    pub phase: Phase,
    /// How often the job has restarted within this process.
    pub restarts: u64,
    /// The operators, each after its inputs. Empty until the job has been built.
    pub operators: Vec<OperatorStatus>,
    /// The workers. Empty until they have been started.
    pub workers: Vec<WorkerStatus>,
    /// Whether the job takes checkpoints.
    pub has_checkpoints: bool,
    /// How many checkpoints this process has taken.
    pub checkpoints: u64,
    /// The last checkpoint that this process has taken.
    pub checkpoint: Option<CheckpointStatus>,
    /// The job's last notices and errors, newest first.
    pub notices: Vec<Note>,
}

/// What a job is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// The job is connecting, or reading its checkpoint.
    Starting,
    /// The job's workers are running.
    Running,
    /// The job is going back to its last checkpoint.
    Restarting {
        /// What went wrong.
        error: String,
    },
    /// The job was asked to stop, and has.
    Stopped,
    /// The job has reached the end of its input.
    Finished,
    /// The job has ended with an error.
    Failed {
        /// What went wrong.
        error: String,
    },
}

/// The figures of a source, a function or a sink, over all workers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OperatorStatus {
    /// The id that the job gave the operator.
    pub id: String,
    /// What kind of operator it is.
    pub kind: OperatorKind,
    /// Where its records come from.
    pub inputs: Vec<Input>,
    /// What the operator has done in this process.
    pub totals: Totals,
    /// What the operator has counted in all the runs from one state, and how many keys it has now.
    pub counts: Counts,
    /// Records taken in a second; for a source, records read.
    pub rate_in: f64,
    /// Records written a second, to all its outputs.
    pub rate_out: f64,
    /// The share of its busiest worker's time that the operator takes, from 0 to 1.
    pub load: f64,
    /// The share of the time for which it waits for the operators after it, on the worker where that is highest.
    pub backpressure: f64,
    /// Whether the operator takes no input until its calls or its target have caught up.
    pub is_full: bool,
    /// The lowest watermark among its workers or partitions, once all have one.
    pub watermark: Option<EventTime>,
    /// The size of its state, for a keyed function.
    pub keyed: Option<KeyedStatus>,
    /// Its partitions, for a source.
    pub partitions: Vec<PartitionStatus>,
    /// How its target keeps up, for an exactly-once sink.
    pub target: Option<TargetStatus>,
    /// What its function has [set](crate::KeyedContext::set_gauge).
    pub gauges: Vec<Gauge>,
    /// A sample of its timeouts, newest first.
    pub timeouts: Vec<Note>,
    /// A sample of its [other outcomes](crate::KeyedContext::note_outcome), newest first.
    #[serde(default)]
    pub outcomes: Vec<Note>,
    /// A sample of the records that it has rejected, newest first.
    pub rejects: Vec<Note>,
}

/// The kinds of operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OperatorKind {
    /// A source.
    Source,
    /// A function with no key, or a step such as `map`.
    Function,
    /// A step that sends records to other workers.
    Exchange,
    /// A keyed function, a window or a join.
    Keyed,
    /// An asynchronous function.
    Calls,
    /// A sink.
    Sink,
}

/// One input of an operator.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Input {
    /// The sender's index in [`Status::operators`].
    pub operator: usize,
    /// Which of the sender's side outputs it is, or `None` for its main output.
    pub side_output: Option<String>,
    /// False for a broadcast whose watermarks don't count.
    pub holds_time: bool,
}

/// What an operator has done in this process. These never go down, so work that a restart repeats counts twice.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Records taken in; for a source, records read.
    pub records_in: u64,
    /// Records written to its main output.
    pub records_out: u64,
    /// Records written to each side output.
    pub side_outputs: BTreeMap<String, u64>,
    /// Records that came behind the watermark.
    pub late: u64,
    /// Records that it has rejected.
    pub rejected: u64,
    /// Keys that were forgotten early, for want of memory.
    #[serde(default)]
    pub forgotten_keys: u64,
    /// Timers that have fired.
    pub timers_fired: ByClock<u64>,
    /// What its function has [counted](crate::KeyedContext::count).
    pub counters: BTreeMap<String, u64>,
}

/// The size of a keyed function's state. Its number of keys is in [`OperatorStatus::counts`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyedStatus {
    /// Timers that are set.
    pub timers: ByClock<u64>,
    /// An estimate of the memory that its state, timers and held records take.
    pub memory_bytes: u64,
    /// The size of those in the last checkpoint.
    pub stored_bytes: u64,
    /// For each worker: the instant up to which every callback has been made.
    pub settled: Vec<EventTime>,
    /// Up to five keys that each have at least a hundredth of its recent records, hottest first.
    #[serde(default)]
    pub hottest_keys: Vec<HotKey>,
    /// A timer that keeps setting itself again, if one has been found.
    #[serde(default)]
    pub endless_timer: Option<EndlessTimer>,
}

/// How the target of an exactly-once sink keeps up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TargetStatus {
    /// Output that is in a checkpoint and has not reached the target yet.
    pub waiting_bytes: u64,
    /// For how long the write that is under way has lasted.
    pub writing_seconds: f64,
    /// The last notice that the sink has given during that write.
    pub notice: Option<String>,
    /// How often the target has refused a record, in this process.
    #[serde(default)]
    pub refusals: u64,
    /// The refused records that the state keeps, to be [sent again](crate::checkpoint::RefusedRecords).
    #[serde(default)]
    pub set_aside: u64,
}

/// A gauge that a function has set on one worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gauge {
    /// The gauge's name.
    pub name: String,
    /// The worker that set it.
    pub worker: usize,
    /// Its last value, which is finite.
    pub value: f64,
}

/// One worker thread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkerStatus {
    /// The index of the worker's process in a cluster, or else 0.
    #[serde(default)]
    pub process: usize,
    /// The share of the time for which the worker was busy, from 0 to 1.
    pub load: f64,
    /// How many keys the worker has, over all operators.
    pub keys: u64,
    /// Where the worker is stuck, if it didn't answer. Its figures are then older than the others.
    pub stuck: Option<Turn>,
}

/// The operator that a stuck worker is running.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// The operator's index in [`Status::operators`].
    pub operator: usize,
    /// How long the worker has been running it.
    pub seconds: f64,
    /// The keyed callback, if the worker has been in one for some time.
    pub callback: Option<Callback>,
}

/// A callback that has not returned.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Callback {
    /// The key that it was called for.
    pub key: String,
    /// It has run for at least this long.
    pub seconds: f64,
}

/// A checkpoint that has been taken.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckpointStatus {
    /// The checkpoint's number.
    pub number: u64,
    /// When it became durable or, in an idle job, was last found to be current.
    pub at: ProcessingTime,
    /// How long it took, from being triggered until it was durable.
    pub seconds: f64,
    /// The size of all its files, most of which it shares with earlier checkpoints.
    pub bytes: u64,
}

impl OperatorStatus {
    /// An operator with no inputs, whose figures are all zero. It stands in for one that has not started, so that its
    /// metrics can exist before it does.
    pub fn idle(id: &str, kind: OperatorKind) -> Self {
        Self {
            id: id.to_owned(),
            kind,
            inputs: Vec::new(),
            totals: Totals::default(),
            counts: Counts::default(),
            rate_in: 0.0,
            rate_out: 0.0,
            load: 0.0,
            backpressure: 0.0,
            is_full: false,
            watermark: None,
            keyed: (kind == OperatorKind::Keyed).then(KeyedStatus::default),
            partitions: Vec::new(),
            target: (kind == OperatorKind::Sink).then(TargetStatus::default),
            gauges: Vec::new(),
            timeouts: Vec::new(),
            outcomes: Vec::new(),
            rejects: Vec::new(),
        }
    }
}

impl Totals {
    pub(super) fn add(&mut self, other: &Self) {
        self.records_in += other.records_in;
        self.records_out += other.records_out;
        self.late += other.late;
        self.forgotten_keys += other.forgotten_keys;
        self.rejected += other.rejected;
        self.timers_fired = self.timers_fired + other.timers_fired;
        for (ours, theirs) in
            [(&mut self.side_outputs, &other.side_outputs), (&mut self.counters, &other.counters)]
        {
            for (name, count) in theirs {
                let sum = ours.entry(name.clone()).or_default();
                *sum = sum.saturating_add(*count);
            }
        }
    }

    pub(super) fn written(&self) -> u64 {
        self.records_out + self.side_outputs.values().sum::<u64>()
    }
}

impl Status {
    pub(super) fn starting(at: ProcessingTime) -> Self {
        Self {
            at,
            since: at,
            phase: Phase::Starting,
            restarts: 0,
            operators: Vec::new(),
            workers: Vec::new(),
            has_checkpoints: false,
            checkpoints: 0,
            checkpoint: None,
            notices: Vec::new(),
        }
    }

    /// The partitions on which an operator's event time depends, each with its source.
    pub(super) fn partitions_of(&self, operator: usize) -> Vec<(&OperatorStatus, &PartitionStatus)> {
        let sources = self.sources_of(operator).into_iter().map(|source| &self.operators[source]);
        sources.flat_map(|source| source.partitions.iter().map(move |it| (source, it))).collect()
    }

    /// The indexes of the sources whose watermarks reach an operator.
    pub(super) fn sources_of(&self, operator: usize) -> Vec<usize> {
        let mut reaches = vec![false; self.operators.len()];
        reaches[operator] = true;
        for (index, it) in self.operators.iter().enumerate().rev() {
            for input in it.inputs.iter().filter(|input| input.holds_time && input.operator < index) {
                reaches[input.operator] |= reaches[index];
            }
        }
        self.of_kind(OperatorKind::Source).into_iter().filter(|&source| reaches[source]).collect()
    }

    /// The indexes of the operators of one kind.
    pub(super) fn of_kind(&self, kind: OperatorKind) -> Vec<usize> {
        (0..self.operators.len()).filter(|&index| self.operators[index].kind == kind).collect()
    }
}
