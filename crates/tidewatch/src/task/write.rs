//! The task that feeds a sink.

use super::{Batch, Inlet, Outbox, Setup, Step, Task};
use crate::connector::SinkWriter;
use crate::element::{Element, Mark};
use crate::error::{Error, Result};
use crate::report::Counts;
use crate::time::Epoch;

pub(crate) struct SinkTask<T, W> {
    inlet: Inlet<T>,
    writer: W,
    counts: Counts,
}

impl<T: 'static, W> SinkTask<T, W> {
    pub(crate) fn new(setup: &Setup, writer: W) -> Self {
        Self { inlet: Inlet::local(setup), writer, counts: Counts::default() }
    }
}

impl<T: 'static, W: SinkWriter<T>> Task for SinkTask<T, W> {
    fn accept(&mut self, lane: usize, batch: Batch) -> Result<(), Error> {
        Ok(self.inlet.accept(lane, batch)?)
    }

    fn step(&mut self, _: &mut Outbox) -> Result<Step, Error> {
        let (written_before, mut ended) = (self.counts.records, false);
        for element in &mut self.inlet {
            match element {
                Element::Record(time, record) => {
                    self.writer.write(time, record)?;
                    self.counts.records += 1;
                }
                Element::Mark(mark) => ended = matches!(mark, Mark::End { .. }),
            }
        }
        if self.counts.records > written_before {
            self.writer.flush()?;
        }
        if ended {
            self.writer.close()?;
            return Ok(Step::Finished);
        }
        Ok(Step::Ready { again_at: None })
    }

    fn end_epoch(&mut self, epoch: Epoch) -> Result<(), Error> {
        Ok(self.writer.end_epoch(epoch)?)
    }

    fn counts(&self) -> Counts {
        self.counts.clone()
    }
}
