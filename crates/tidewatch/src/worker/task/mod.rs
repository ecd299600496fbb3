//! The kinds of task: a source, an operator, asynchronous calls, a router, and the two kinds of sink.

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
use super::batch::{Batch, Outbox};
use super::messages::CheckpointNeed;
use super::watermark_alignment::{Alignment, SourceProgress};
use crate::error::{Error, Result};
use crate::metrics::{KeyInspector, TaskMetrics};
use crate::report::Counts;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::{Epoch, ProcessingTime};

/// One node's work on one worker: Flink's subtask. It is a state machine that does a bounded step at a time.
pub(crate) trait Task {
    /// Takes the next batch from one of the task's channels. Never called after a step that was
    /// [`TaskStep::Unfinished`].
    fn accept(&mut self, _channel: usize, _batch: Batch) -> Result<(), Error> {
        Ok(())
    }

    /// Does a bounded amount of work, and puts at most one batch for each receiver in the outbox.
    fn step(&mut self, outbox: &mut Outbox) -> Result<TaskStep, Error>;

    /// A step during an unaligned checkpoint, which only has to let the epoch end soon.
    fn step_unaligned(&mut self, outbox: &mut Outbox) -> Result<TaskStep, Error> {
        self.step(outbox)
    }

    /// Returns the task's part of a checkpoint. Called at each epoch's end, in a job with checkpoints.
    fn snapshot(&mut self) -> Result<Option<OperatorSnapshot>, Error> {
        Ok(None)
    }

    /// The memory that the task can't free by spilling.
    fn index_bytes(&self) -> usize {
        0
    }

    /// Whether it is in the middle of background work, such as saving keys. Its steps may then be long, so it gets one a turn.
    fn is_maintaining(&self) -> bool {
        false
    }

    /// Whether the task has asynchronous calls under way.
    #[cfg(feature = "testing")]
    fn awaits_calls(&self) -> bool {
        false
    }

    fn end_epoch(&mut self, _epoch: Epoch) -> Result<(), Error> {
        Ok(())
    }

    /// What waits for the checkpoint that ends the current epoch, if anything does.
    fn checkpoint_need(&self) -> Option<CheckpointNeed> {
        None
    }

    /// For a source: how far it has come, for watermark alignment.
    fn progress(&self) -> Option<SourceProgress> {
        None
    }

    /// For a source: takes how far the others have come.
    fn align_to(&mut self, _alignment: Alignment) {}

    fn counts(&self) -> Counts;

    /// The task's figures for an observer, apart from its counts.
    fn metrics(&mut self) -> TaskMetrics {
        TaskMetrics::default()
    }

    fn key_inspector(&mut self) -> Option<&mut dyn KeyInspector> {
        None
    }
}

/// Where a task stands after a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TaskStep {
    /// Part of the accepted batch is still to do.
    Unfinished,
    /// Ready for a batch or for the epoch's end. Without either, it wants another step at `again_at`.
    Ready { again_at: Option<ProcessingTime> },
    /// Ready for the epoch's end, but not for a batch, unless an unaligned checkpoint forces one on it.
    Paused { again_at: ProcessingTime },
    /// The task's input has ended, and it has passed that on.
    Finished,
}
