//! The worker threads, and the tasks that they run. This is the only module that imports timely, in `dataflow`.
//!
//! A [`Plan`] is a job's graph of nodes. Each worker opens one [`Task`] for each node, as a Flink task manager runs one
//! subtask of each operator. Tasks pass each other [batches](Batch) of records and watermarks. A worker's
//! `WorkerScheduler` decides when a task may run: it aligns epochs, applies backpressure by credits, and keeps
//! sources in step. It has no thread of its own, so the simulator drives the same code as `dataflow` does.
//!
//! May import: `commit`, `operator`, `api`, `metrics`, `state`, `time`, `codec`, `util`.

mod batch;
mod context;
mod credits;
mod dataflow;
mod enumerator;
mod epoch_aligner;
mod input_gate;
mod key_queries;
mod mailbox;
mod messages;
mod plan;
mod routing;
mod runner;
mod scheduler;
mod task;
mod waker;
mod watermark_alignment;

pub(crate) use batch::Batch;
pub(crate) use context::{JobContext, TaskContext};
pub(crate) use dataflow::{DataConnection, WorkerPool};
pub(crate) use input_gate::{InputGate, OnStall, Unpack};
pub(crate) use key_queries::{KeyQueries, KeyQuery};
pub(crate) use mailbox::{Query, QueryAnswer, QueryMailbox};
pub(crate) use messages::{CheckpointAck, CheckpointNeed, WorkerCommand, WorkerSignal};
pub(crate) use plan::{Node, Plan, Port, Role, Route};
pub(crate) use routing::{ByFirst, ByKey, KeySelector, Routing, ToAll, ToFirst};
#[cfg(feature = "async")]
pub(crate) use task::CallTask;
pub(crate) use task::{OperatorTask, RouterTask, SinkTask, SourceTask, StagingTask, Task};
#[cfg(feature = "testing")]
pub(crate) use {
    batch::Outgoing, messages::WorkerMessage, plan::InputChannel, runner::Wake, scheduler::WorkerScheduler,
};
