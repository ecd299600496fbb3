//! The task that feeds an operator.

use std::sync::Arc;

use super::{Batch, Inlet, Outbox, Setup, Step, Task};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::operator::Operator;
use crate::plumbing::tuning::FETCHED_AT_ONCE;
use crate::probe::Pulse;
use crate::reading::{HasKeys, Reading};
use crate::report::Counts;
use crate::storage::snapshot::Part;
use crate::time::ProcessingTime;

pub(crate) struct OperatorTask<O: Operator> {
    inlet: Inlet<O::In>,
    operator: O,
    callbacks_a_step: usize,
    index_bytes: usize,
    pulse: Option<Arc<Pulse>>,
}

impl<O: Operator<In: 'static, Out: Send + 'static>> OperatorTask<O> {
    pub(crate) fn new(setup: &Setup, inlet: Inlet<O::In>, operator: O) -> Self {
        Self {
            inlet,
            operator,
            callbacks_a_step: setup.space.tuning.callbacks_a_step,
            index_bytes: 0,
            pulse: setup.pulse.cloned(),
        }
    }

    fn pass_on(&mut self, outbox: &mut Outbox) {
        let outputs = self.operator.outputs();
        outbox.pass_on(0, Batch::take(&mut outputs.main));
        for (index, side) in outputs.sides.iter_mut().enumerate() {
            outbox.pass_on(1 + index, side.buffer.take_batch().map(Batch::Values));
        }
    }

    fn work(&mut self) -> Result<Step, Error> {
        let mut budget = self.callbacks_a_step;
        'marks: while self.operator.catch_up(&mut budget)? {
            if self.operator.is_finished() {
                return Ok(Step::Finished);
            }
            while budget > 0 {
                // Slow callbacks must not keep an observer waiting for a whole step.
                budget =
                    if self.pulse.as_ref().is_some_and(|pulse| pulse.is_wanted()) { 0 } else { budget - 1 };
                let rest = self.inlet.rest_of_batch();
                if rest.len().is_multiple_of(FETCHED_AT_ONCE) {
                    let mut ahead = rest.chunks(FETCHED_AT_ONCE);
                    self.operator
                        .prefetch(ahead.next().unwrap_or_default(), ahead.next().unwrap_or_default());
                }
                match self.inlet.next() {
                    Some(Element::Record(time, record)) => self.operator.on_record(time, record)?,
                    Some(Element::Mark(mark)) => {
                        self.operator.on_mark(mark)?;
                        continue 'marks;
                    }
                    None => {
                        return Ok(Step::Ready {
                            again_at: self.operator.fire_processing_timers(self.callbacks_a_step)?,
                        });
                    }
                }
            }
            break;
        }
        Ok(Step::Unfinished)
    }
}

impl<O: Operator<In: 'static, Out: Send + 'static>> Task for OperatorTask<O> {
    fn accept(&mut self, lane: usize, batch: Batch) -> Result<(), Error> {
        self.inlet.accept(lane, batch)?;
        self.operator.expect(self.inlet.rest_of_batch());
        Ok(())
    }

    fn step(&mut self, outbox: &mut Outbox) -> Result<Step, Error> {
        let step = self.work()?;
        self.pass_on(outbox);
        let upkeep = self.operator.keep_up()?;
        self.index_bytes = upkeep.index_bytes;
        Ok(match step {
            Step::Ready { .. } if upkeep.more_to_do => Step::Ready { again_at: Some(ProcessingTime::MIN) },
            step => step,
        })
    }

    fn step_in_a_hurry(&mut self, outbox: &mut Outbox) -> Result<Step, Error> {
        if !self.operator.set_aside(&mut self.inlet)? {
            return self.step(outbox);
        }
        self.pass_on(outbox);
        Ok(Step::Paused { again_at: ProcessingTime::MIN })
    }

    fn snapshot(&mut self) -> Result<Option<Part>, Error> {
        Ok(Some(self.operator.snapshot()?))
    }

    fn index_bytes(&self) -> usize {
        self.index_bytes
    }

    fn counts(&self) -> Counts {
        self.operator.counts()
    }

    fn reading(&mut self) -> Reading {
        self.operator.reading()
    }

    fn with_keys(&mut self) -> Option<&mut dyn HasKeys> {
        self.operator.with_keys()
    }
}
