//! The job builder: [`Job`] and the stream types, which correspond to Flink's `DataStream` API.
//!
//! No record flows here. Each method on a stream adds a node to the job's `Graph`, with a closure that opens the node's
//! task on a worker. Building never fails: the graph keeps the first error, and [`Job::run`] returns it, or else hands
//! the finished plan to the coordinator.
//!
//! May import: `service`, `cluster`, `coordinator`, `observe`, `worker`, `commit`, `checkpoint`, `operator`, `api`, `time`,
//! `codec`.

#[cfg(feature = "async")]
mod asynchronous;
mod broadcast;
mod closures;
mod counting;
mod graph;
mod keyed;
mod service;
mod two_inputs;
mod unkeyed;
mod windowed;

pub use broadcast::{BroadcastConnectedStream, BroadcastStream, KeyedBroadcastConnectedStream};
pub use closures::{KeyedClosures, WindowClosure};
pub use counting::CountWindows;
pub use keyed::KeyedStream;
pub use two_inputs::{ConnectedStreams, JoinedStreams, KeyedConnectedStreams};
pub use unkeyed::Stream;
pub use windowed::WindowedStream;

use std::cell::RefCell;
use std::num::NonZero;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::Duration;

use self::graph::Graph;
use crate::api::connector::Source;
use crate::api::function::SideOutput;
use crate::checkpoint::Checkpoints;
use crate::coordinator::{Restarts, Settings, Stop};
use crate::error::{Cause, Error, Result, guarded};
use crate::notice::Notifier;
use crate::observe::Observer;
use crate::report::Report;
use crate::service::{Endpoints, Running};
use crate::time::watermark::Watermarks;
use crate::worker::{Plan, Port, Role, SourceTask};
use crate::{cluster, coordinator};

/// A graph of sources, functions and sinks, and the threads to run it on.
///
/// Building never fails by itself: [`run`](Self::run) reports the first mistake before it reads anything.
/// Sources, functions and sinks each have an id, unique in the job, by which errors and the [`Report`] name them.
pub struct Job {
    graph: RefCell<Graph>,
    workers: usize,
    settings: Settings,
    observer: Option<Observer>,
    guards: Vec<Box<dyn Send>>,
    endpoints: RefCell<Endpoints>,
    encode_exchanges: bool,
    #[cfg(feature = "async")]
    tokio: Arc<crate::operator::calls::Tokio>,
}

impl Default for Job {
    fn default() -> Self {
        Self::new()
    }
}

impl Job {
    /// The most worker threads that a job can have: one for each key group.
    pub const MAX_WORKERS: usize = crate::key::KEY_GROUPS;

    /// An empty job, with a worker thread for each core.
    pub fn new() -> Self {
        Self {
            graph: RefCell::default(),
            workers: available_parallelism().map_or(1, NonZero::get).min(Self::MAX_WORKERS),
            settings: Settings::default(),
            observer: None,
            guards: Vec::new(),
            endpoints: RefCell::default(),
            encode_exchanges: false,
            #[cfg(feature = "async")]
            tokio: Default::default(),
        }
    }

    /// Sets the number of worker threads, from 1 to [`MAX_WORKERS`](Self::MAX_WORKERS). Each process of a
    /// [cluster](Checkpoints::open_in_cluster) runs as many as the one with the fewest.
    #[must_use]
    pub fn with_workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Sets how long an [`Epoch`](crate::Epoch) lasts. The default is a second, and the least a millisecond.
    #[must_use]
    pub fn with_epoch_length(mut self, length: Duration) -> Self {
        self.settings.epoch_length = length.max(Duration::from_millis(1));
        self
    }

    /// Takes a checkpoint at the end of each epoch, and resumes from the last checkpoint if there is one.
    #[must_use]
    pub fn with_checkpoints(mut self, checkpoints: Checkpoints) -> Self {
        let every = checkpoints.every;
        self.settings.checkpoints = Some(checkpoints);
        self.with_epoch_length(every)
    }

    /// Sets the memory budget, past which state, timers and buffered records spill to disk: to the checkpoints' folder,
    /// or else to a temporary one. The default is half of the machine's or the container's memory.
    #[must_use]
    pub fn with_memory(mut self, bytes: usize) -> Self {
        self.settings.memory_bytes = Some(bytes);
        self
    }

    /// Sets when a job with checkpoints restarts after a [`Transient`](crate::Transient) error.
    #[must_use]
    pub fn with_restarts(mut self, restarts: Restarts) -> Self {
        self.settings.restarts = restarts;
        self
    }

    /// Lets `stop` end the job early, such as on SIGTERM.
    #[must_use]
    pub fn with_stop(mut self, stop: Stop) -> Self {
        self.settings.stop = stop;
        self
    }

    /// Calls `notify` with the text of each notice, such as that the job is restarting or short of memory. By default
    /// notices are warnings of [`tracing`], or go to standard error if there is no subscriber.
    #[must_use]
    pub fn with_notices(self, notify: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.with_notifier(Notifier::new(move |notice| notify(&notice.text)))
    }

    /// The same as [`with_notices`](Self::with_notices), but with each notice's kind and remedy beside its text.
    #[must_use]
    pub fn with_notifier(mut self, notifier: Notifier) -> Self {
        self.settings.notify = notifier;
        self
    }

    /// Lets `observer` read the job's metrics and explain its keys.
    #[must_use]
    pub fn with_observer(self, observer: &Observer) -> Self {
        Self { observer: Some(observer.clone()), ..self }
    }

    /// Keeps `guard` alive until [`run`](Self::run) returns, or until the job is dropped without being run. This ties
    /// something that ends when it is dropped, such as a server or a temporary folder, to the job's lifetime.
    #[must_use]
    pub fn with_guard(mut self, guard: impl Send + 'static) -> Self {
        self.guards.push(Box::new(guard));
        self
    }

    /// Sends keyed records to their workers as bytes, not as values. It is slower, and meant for tests: it shows
    /// that the job's types survive serialization.
    #[must_use]
    pub fn with_encoded_exchanges(self) -> Self {
        Self { encode_exchanges: true, ..self }
    }

    /// Adds a source, whose partitions are spread over the workers.
    ///
    /// A partition that gets some thousands of records ahead of the slowest one in event time is paused, so that a
    /// backlog waits in the source and not in memory. That holds across sources whose streams meet in a keyed function.
    pub fn source<S: Source>(
        &self,
        id: &str,
        source: S,
        watermarks: Watermarks<S::Record>,
    ) -> Stream<'_, S::Record> {
        let (mut graph, source) = (self.graph.borrow_mut(), Arc::new(source));
        let (shared, watermarks) = (Arc::clone(&source), Arc::new(watermarks));
        let partitions = guarded(|| source.partitions()).unwrap_or_else(|error| {
            graph.fail(error.in_operator(id));
            0
        });
        let name = id.to_owned();
        let partitions = if source.shared_position().is_some() { 1 } else { partitions };
        let port = graph.add(id, Role::Source { partitions }, Vec::new(), move |context| {
            Ok(SourceTask::open(context, &name, &shared, partitions, &watermarks)?)
        });
        graph.nodes[port.node].source = Some(source);
        Stream::new(self, port)
    }

    /// Makes a handle for a side output. Give a copy to the function, and read it with [`Stream::side_output`].
    ///
    /// The job is refused if the name is used twice, or if the output is neither read nor discarded.
    pub fn side_output<T: Send + 'static>(&self, name: &'static str) -> SideOutput<T> {
        self.graph.borrow_mut().declare_side_output(name);
        SideOutput::new(name)
    }

    /// Like [`side_output`](Self::side_output), for a name that is made at run time. The handle owns the name, so it is
    /// `Clone` but not `Copy`.
    pub fn side_output_named<T: Send + 'static>(&self, name: &str) -> SideOutput<T, Arc<str>> {
        self.graph.borrow_mut().declare_side_output(name);
        SideOutput::new(name.into())
    }

    /// Runs the job until all its sources have ended and all its output is written, or until it is stopped.
    ///
    /// # Errors
    /// If the job is built wrongly or doesn't fit its checkpoint, or with the first error or panic in a source, function or sink.
    pub fn run(mut self) -> Result<Report, Error> {
        let (observer, _guards) = (self.observer.take(), std::mem::take(&mut self.guards));
        let (plan, settings, endpoints) = self.prepare()?;
        run(plan, settings, endpoints, observer)
    }

    /// Runs the job on a thread of its own. It blocks until the job has restored its state and its workers run.
    ///
    /// # Errors
    /// If the job is built wrongly, doesn't fit its checkpoint, or fails before it has started.
    pub fn spawn(mut self) -> Result<Running, Error> {
        let (observer, guards) = (self.observer.take().unwrap_or_default(), std::mem::take(&mut self.guards));
        Running::start(self.prepare()?, observer.clone(), move |plan, settings, endpoints| {
            let _guards = guards;
            run(plan, settings, endpoints, Some(observer))
        })
    }

    fn prepare(self) -> Result<(Plan, Settings, Endpoints), Error> {
        let mut endpoints = self.endpoints.take();
        let (plan, settings) = self.into_plan()?;
        endpoints.attach(&settings).map(|()| (plan, settings, endpoints))
    }

    /// Records an error in the operator `id`, and returns a placeholder stream so that building can go on.
    fn failed_stream<T: Send + 'static>(&self, id: &str, cause: Cause, port: Port) -> Stream<'_, T> {
        self.graph.borrow_mut().fail(Error::new(cause).in_operator(id));
        Stream::new(self, port)
    }

    /// Returns `port`, the second input of an operator. If it belongs to another job, records an error and returns
    /// `fallback`.
    fn second_input(&self, job: &Self, port: Port, fallback: Port) -> Port {
        if std::ptr::eq(self, job) {
            return port;
        }
        self.graph.borrow_mut().fail(Error::new("streams of two different jobs were brought together"));
        fallback
    }

    pub(crate) fn into_plan(self) -> Result<(Plan, Settings), Error> {
        if !(1..=Self::MAX_WORKERS).contains(&self.workers) {
            let (most, workers) = (Self::MAX_WORKERS, self.workers);
            return Err(Error::new(format!("a job needs 1 to {most} workers, not {workers}")));
        }
        let nodes = self.graph.into_inner().finish()?;
        let plan = Plan::new(nodes, self.workers, self.encode_exchanges);
        Ok((plan, Settings { threads: self.workers, ..self.settings }))
    }
}

fn run(
    plan: Plan,
    settings: Settings,
    endpoints: Endpoints,
    observer: Option<Observer>,
) -> Result<Report, Error> {
    let ended = match settings.checkpoints.as_ref().and_then(|checkpoints| checkpoints.peers.clone()) {
        Some(peers) => coordinator::run(plan, settings, observer, cluster::attempts(peers)),
        None => coordinator::run(plan, settings, observer, coordinator::attempt_alone),
    };
    endpoints.note_end(&ended);
    ended
}
