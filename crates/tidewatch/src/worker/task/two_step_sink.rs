//! The task of an exactly-once sink. It encodes the records, and `commit` takes them from there.

use std::sync::Arc;
use std::time::Duration;

use super::{Task, TaskStep};
use crate::api::connector::TwoStepSink;
use crate::commit::StagingBuffer;
use crate::error::{Error, Result};
use crate::metrics::TaskMetrics;
use crate::report::Counts;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::{Epoch, WallClock};
use crate::worker::batch::{Batch, Outbox};
use crate::worker::context::TaskContext;
use crate::worker::input_gate::InputGate;
use crate::worker::messages::CheckpointNeed;

const BLOCKED_POLL: Duration = Duration::from_millis(5);

pub(crate) struct StagingTask<T, S> {
    gate: InputGate<T>,
    sink: Arc<S>,
    buffer: StagingBuffer,
    clock: Arc<dyn WallClock>,
    counts: Counts,
}

impl<T: 'static, S: TwoStepSink<T>> StagingTask<T, S> {
    pub(crate) fn new(context: &TaskContext, sink: Arc<S>) -> Result<Self> {
        let job = context.job;
        let queue = job.queues.get(&context.node.id).ok_or("an exactly-once sink has no commit queue")?;
        Ok(Self {
            gate: InputGate::local(context),
            sink,
            buffer: StagingBuffer::new(
                queue.clone(),
                job.checkpointing.then(|| job.storage.clone()),
                context.width,
            ),
            clock: job.clock.clone(),
            counts: Counts::default(),
        })
    }
}

impl<T: 'static, S: TwoStepSink<T>> Task for StagingTask<T, S> {
    fn accept(&mut self, channel: usize, batch: Batch) -> Result<(), Error> {
        Ok(self.gate.accept(channel, batch)?)
    }

    fn step(&mut self, _: &mut Outbox) -> Result<TaskStep, Error> {
        let ended = self.gate.write_each(&mut self.counts, |time, record| {
            self.buffer.add(|bytes| self.sink.stage(time, record, bytes))
        })?;
        self.buffer.flush_if_due()?;
        Ok(match () {
            () if ended => self.buffer.flush_delayed().map(|()| TaskStep::Finished)?,
            () if self.buffer.is_delayed() => {
                TaskStep::Ready { again_at: Some(self.clock.now() + BLOCKED_POLL) }
            }
            () if self.buffer.is_backlogged() => {
                TaskStep::Paused { again_at: self.clock.now() + BLOCKED_POLL }
            }
            () => TaskStep::Ready { again_at: None },
        })
    }

    fn snapshot(&mut self) -> Result<Option<OperatorSnapshot>, Error> {
        Ok(Some(OperatorSnapshot::Staged(self.buffer.end_epoch()?)))
    }

    fn end_epoch(&mut self, _: Epoch) -> Result<(), Error> {
        Ok(self.buffer.flush_delayed()?)
    }

    fn checkpoint_need(&self) -> Option<CheckpointNeed> {
        self.buffer.awaits_checkpoint().then_some(CheckpointNeed::Output)
    }

    fn counts(&self) -> Counts {
        self.counts.clone()
    }

    fn metrics(&mut self) -> TaskMetrics {
        TaskMetrics { is_full: self.buffer.is_backlogged(), ..TaskMetrics::default() }
    }
}
