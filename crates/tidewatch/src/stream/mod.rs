//! The job builder.

mod graph;
mod keyed;
mod simple;
mod unkeyed;

pub use keyed::KeyedStream;
pub use unkeyed::Stream;

use std::cell::RefCell;
use std::num::NonZero;
use std::thread::available_parallelism;
use std::time::Duration;

use self::graph::Graph;
use crate::connector::Source;
use crate::error::{Error, Result, guarded};
use crate::function::SideOutput;
use crate::report::Report;
use crate::runtime;
use crate::task::{Plan, Role, SourceTask};
use crate::watermark::Watermarks;

/// A graph of sources, functions and sinks, and the threads to run it on.
///
/// Building never fails by itself: [`run`](Self::run) reports the first mistake before it reads anything.
/// Sources, functions and sinks each have an id, unique in the job, by which errors and the [`Report`] name them.
pub struct Job {
    graph: RefCell<Graph>,
    workers: usize,
    epoch_length: Duration,
    encode_exchanges: bool,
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
            epoch_length: Duration::from_secs(1),
            encode_exchanges: false,
        }
    }

    /// Sets the number of worker threads, from 1 to [`MAX_WORKERS`](Self::MAX_WORKERS).
    #[must_use]
    pub fn with_workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Sets how long an [`Epoch`](crate::Epoch) lasts. The default is a second, and the least a millisecond.
    #[must_use]
    pub fn with_epoch_length(self, length: Duration) -> Self {
        Self { epoch_length: length.max(Duration::from_millis(1)), ..self }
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
        let mut graph = self.graph.borrow_mut();
        let partitions = guarded(|| source.partitions()).unwrap_or_else(|error| {
            graph.refuse(error.in_operator(id));
            0
        });
        let port = graph.add(id.to_owned(), Role::Source { partitions }, Vec::new(), move |setup| {
            Ok(SourceTask::open(setup, &source, partitions, &watermarks)?)
        });
        Stream::new(self, port)
    }

    /// Makes a handle for a side output. Give a copy to the function, and read it with [`Stream::side_output`].
    ///
    /// The job is refused if the name is used twice, or if the output is neither read nor discarded.
    pub fn side_output<T: Send + 'static>(&self, name: &'static str) -> SideOutput<T> {
        self.graph.borrow_mut().declare_side_output(name);
        SideOutput::new(name)
    }

    /// Runs the job until all its sources have ended and all its output is written.
    ///
    /// # Errors
    /// If the job is built wrongly, or with the first error or panic in a source, function or sink.
    pub fn run(self) -> Result<Report, Error> {
        if !(1..=Self::MAX_WORKERS).contains(&self.workers) {
            return Err(Error::new(format!(
                "a job needs 1 to {} workers, not {}",
                Self::MAX_WORKERS,
                self.workers
            )));
        }
        let nodes = self.graph.into_inner().finish()?;
        runtime::run(Plan::new(nodes, self.workers, self.encode_exchanges), self.epoch_length)
    }
}
