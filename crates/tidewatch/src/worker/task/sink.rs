//! The task that writes records to an ordinary, at-least-once sink.

use super::{Task, TaskStep};
use crate::api::connector::SinkWriter;
use crate::error::{Error, Result};
use crate::report::Counts;
use crate::time::Epoch;
use crate::worker::batch::{Batch, Outbox};
use crate::worker::context::TaskContext;
use crate::worker::input_gate::InputGate;

pub(crate) struct SinkTask<T, W> {
    gate: InputGate<T>,
    writer: W,
    counts: Counts,
}

impl<T: 'static, W> SinkTask<T, W> {
    pub(crate) fn new(context: &TaskContext, writer: W) -> Self {
        Self { gate: InputGate::local(context), writer, counts: Counts::default() }
    }
}

impl<T: 'static, W: SinkWriter<T>> Task for SinkTask<T, W> {
    fn accept(&mut self, channel: usize, batch: Batch) -> Result<(), Error> {
        Ok(self.gate.accept(channel, batch)?)
    }

    fn step(&mut self, _: &mut Outbox) -> Result<TaskStep, Error> {
        let written_before = self.counts.records;
        let ended = self.gate.write_each(&mut self.counts, |time, record| self.writer.write(time, record))?;
        if self.counts.records > written_before {
            self.writer.flush()?;
        }
        if ended {
            self.writer.close()?;
            return Ok(TaskStep::Finished);
        }
        Ok(TaskStep::Ready { again_at: None })
    }

    fn end_epoch(&mut self, epoch: Epoch) -> Result<(), Error> {
        Ok(self.writer.end_epoch(epoch)?)
    }

    fn counts(&self) -> Counts {
        self.counts.clone()
    }
}
