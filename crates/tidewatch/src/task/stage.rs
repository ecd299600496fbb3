//! The task that feeds an exactly-once sink.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Batch, Inlet, Outbox, Setup, Step, Task};
use crate::checkpoint::Outlet;
use crate::clock::Clock;
use crate::connector::TwoStepSink;
use crate::element::{Element, Mark};
use crate::error::{Error, Result};
use crate::reading::Reading;
use crate::report::Counts;
use crate::storage::snapshot::Part;
use crate::storage::{FileRef, Files, Space, frame};

const LARGEST_FILE_BYTES: usize = 4 << 20;
const BLOCKED_POLL: Duration = Duration::from_millis(5);
/// Left free at the buffer's start, for the file's header and its one frame's head.
const HEAD_BYTES: usize = Files::HEADER_BYTES + frame::OVERHEAD;

pub(crate) struct StagingTask<T, S> {
    inlet: Inlet<T>,
    sink: Arc<S>,
    outlet: Arc<Outlet>,
    /// `None` in a job with no checkpoints.
    space: Option<Space>,
    clock: Arc<dyn Clock>,
    buffer: Vec<u8>,
    staged: Vec<FileRef>,
    staged_bytes: u64,
    counts: Counts,
}

impl<T: 'static, S: TwoStepSink<T>> StagingTask<T, S> {
    pub(crate) fn new(setup: &Setup, sink: Arc<S>) -> Result<Self> {
        Ok(Self {
            inlet: Inlet::local(setup),
            sink,
            outlet: Arc::clone(setup.outlet.ok_or("an exactly-once sink has no outlet")?),
            space: setup.checkpointing.then(|| setup.space.clone()),
            clock: Arc::clone(setup.clock),
            buffer: [Files::header(), vec![0; frame::OVERHEAD]].concat(),
            staged: Vec::new(),
            staged_bytes: 0,
            counts: Counts::default(),
        })
    }

    fn is_full(&self) -> bool {
        self.space.as_ref().is_some_and(|space| self.outlet.is_full(space.tuning.unpublished_bytes))
    }

    fn pass_on(&mut self) -> Result<()> {
        let bytes = self.buffer.len() - HEAD_BYTES;
        match &self.space {
            _ if bytes == 0 => {}
            None => self.outlet.publish_now(&self.buffer[HEAD_BYTES..])?,
            Some(space) => {
                frame::seal(&mut self.buffer[Files::HEADER_BYTES..])?;
                self.staged.push(space.files.put("output", &self.buffer)?);
                self.staged_bytes += bytes as u64;
                self.outlet.staged_bytes.fetch_add(bytes as u64, Relaxed);
            }
        }
        self.buffer.truncate(HEAD_BYTES);
        Ok(())
    }
}

impl<T: 'static, S: TwoStepSink<T>> Task for StagingTask<T, S> {
    fn accept(&mut self, lane: usize, batch: Batch) -> Result<(), Error> {
        Ok(self.inlet.accept(lane, batch)?)
    }

    fn step(&mut self, _: &mut Outbox) -> Result<Step, Error> {
        let mut ended = false;
        for element in &mut self.inlet {
            match element {
                Element::Record(time, record) => {
                    self.sink.stage(time, record, &mut self.buffer)?;
                    self.counts.records += 1;
                }
                Element::Mark(mark) => ended = matches!(mark, Mark::End { .. }),
            }
        }
        if self
            .space
            .as_ref()
            .is_none_or(|space| self.buffer.len() >= space.tuning.file_bytes.min(LARGEST_FILE_BYTES))
        {
            self.pass_on()?;
        }
        Ok(match () {
            () if ended => Step::Finished,
            () if self.is_full() => Step::Paused { again_at: self.clock.now() + BLOCKED_POLL },
            () => Step::Ready { again_at: None },
        })
    }

    fn snapshot(&mut self) -> Result<Option<Part>, Error> {
        self.pass_on()?;
        self.outlet.staged_bytes.fetch_sub(std::mem::take(&mut self.staged_bytes), Relaxed);
        Ok(Some(Part::Staged(std::mem::take(&mut self.staged))))
    }

    fn counts(&self) -> Counts {
        self.counts.clone()
    }

    fn reading(&mut self) -> Reading {
        Reading { is_full: self.is_full(), ..Reading::default() }
    }
}
