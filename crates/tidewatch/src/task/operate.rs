//! The task that feeds an operator.

use super::{Batch, Inlet, Outbox, Step, Task};
use crate::element::{Element, Mark};
use crate::error::{Error, Result};
use crate::operator::Operator;
use crate::report::Counts;

/// Callbacks in one step, and so about the size of an output batch.
const CALLBACKS_A_STEP: usize = 2048;

pub(crate) struct OperatorTask<O: Operator> {
    inlet: Inlet<O::In>,
    operator: O,
    input_ended: bool,
}

impl<O: Operator<In: 'static, Out: Send + 'static>> OperatorTask<O> {
    pub(crate) fn new(inlet: Inlet<O::In>, operator: O) -> Self {
        Self { inlet, operator, input_ended: false }
    }

    fn work(&mut self) -> Result<Step, Error> {
        let mut budget = CALLBACKS_A_STEP;
        'marks: while self.operator.catch_up(&mut budget)? {
            if self.input_ended {
                return Ok(Step::Finished);
            }
            while budget > 0 {
                budget -= 1;
                match self.inlet.next() {
                    Some(Element::Record(time, record)) => self.operator.on_record(time, record)?,
                    Some(Element::Mark(mark)) => {
                        self.input_ended = matches!(mark, Mark::End { .. });
                        self.operator.on_mark(mark)?;
                        continue 'marks;
                    }
                    None => {
                        return Ok(Step::Ready {
                            again_at: self.operator.fire_processing_timers(CALLBACKS_A_STEP)?,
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
        Ok(self.inlet.accept(lane, batch)?)
    }

    fn step(&mut self, outbox: &mut Outbox) -> Result<Step, Error> {
        let step = self.work()?;
        let outputs = self.operator.outputs();
        outbox.pass_on(0, Batch::take(&mut outputs.main));
        for (index, (_, side)) in outputs.sides.iter_mut().enumerate() {
            outbox.pass_on(1 + index, side.take_batch().map(Batch::Values));
        }
        Ok(step)
    }

    fn counts(&self) -> Counts {
        self.operator.counts()
    }
}
