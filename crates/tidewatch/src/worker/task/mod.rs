//! A job as tasks that pass batches, with no threads and no timely.
//!
//! A [`Plan`] lists the job's nodes. Each worker opens a [`Task`] for each node, and its [`WorkerScheduler`] decides when a
//! task may run: epochs, credits and pacing all live here. A driver only carries messages and wakes tasks.

#[cfg(feature = "async")]
mod async_calls;
mod operator;
mod router;
mod sink;
mod source;
mod two_step_sink;

#[cfg(feature = "async")]
pub(crate) use self::async_calls::CallTask;
pub(crate) use self::operator::OperatorTask;
pub(crate) use self::router::RouterTask;
pub(crate) use self::sink::SinkTask;
pub(crate) use self::source::SourceTask;
pub(crate) use self::two_step_sink::StagingTask;
use super::alignment::{Guidance, SourceProgress};
use super::batch::{Batch, Outbox};
use crate::error::{Error, Result};
use crate::metrics::{KeyInspector, TaskMetrics};
use crate::report::Counts;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::{Epoch, ProcessingTime};

/// One node's work on one worker.
pub(crate) trait Task {
    /// Takes the next batch from one of its senders. Never called after a step that was [`TaskStep::Unfinished`].
    fn accept(&mut self, _lane: usize, _batch: Batch) -> Result<(), Error> {
        Ok(())
    }

    /// Does a bounded amount of work, and puts at most one batch for each receiver in the outbox.
    fn step(&mut self, outbox: &mut Outbox) -> Result<TaskStep, Error>;

    /// A step that only has to let the epoch end soon.
    fn step_unaligned(&mut self, outbox: &mut Outbox) -> Result<TaskStep, Error> {
        self.step(outbox)
    }

    /// Called at each epoch's end, in a job with checkpoints.
    fn snapshot(&mut self) -> Result<Option<OperatorSnapshot>, Error> {
        Ok(None)
    }

    /// The memory that it can't free by spilling.
    fn index_bytes(&self) -> usize {
        0
    }

    /// Whether it has asynchronous calls under way.
    fn awaits_calls(&self) -> bool {
        false
    }

    fn end_epoch(&mut self, _epoch: Epoch) -> Result<(), Error> {
        Ok(())
    }

    /// For a source: what the others need to know of it.
    fn standing(&self) -> Option<SourceProgress> {
        None
    }

    /// For a source: what it needs to know of the others.
    fn go_by(&mut self, _guidance: Guidance) {}

    fn counts(&self) -> Counts;

    /// For an observer: all but its counts.
    fn reading(&mut self) -> TaskMetrics {
        TaskMetrics::default()
    }

    fn with_keys(&mut self) -> Option<&mut dyn KeyInspector> {
        None
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TaskStep {
    /// Part of the accepted batch is still to do.
    Unfinished,
    /// Ready for a batch or for the epoch's end. Without either, it wants another step at `again_at`.
    Ready { again_at: Option<ProcessingTime> },
    /// Ready for the epoch's end, but not for a batch unless that is in a hurry.
    Paused { again_at: ProcessingTime },
    /// Its input has ended, and it has passed that on.
    Finished,
}
