//! The task that feeds a sink.

use super::{Task, TaskStep};
use crate::api::connector::SinkWriter;
use crate::element::{Element, Marker};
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
    fn accept(&mut self, lane: usize, batch: Batch) -> Result<(), Error> {
        Ok(self.gate.accept(lane, batch)?)
    }

    fn step(&mut self, _: &mut Outbox) -> Result<TaskStep, Error> {
        let (written_before, mut ended) = (self.counts.records, false);
        for element in &mut self.gate {
            match element {
                Element::Record(time, record) => {
                    self.writer.write(time, record)?;
                    self.counts.records += 1;
                }
                Element::Marker(mark) => ended = matches!(mark, Marker::End { .. }),
            }
        }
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
