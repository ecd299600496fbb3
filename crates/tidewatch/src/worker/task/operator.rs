//! The task that drives an [`Operator`]: it hands over records and watermarks, and lets the timers that are due fire.

use super::{Task, TaskStep};
use crate::error::{Error, Result};
use crate::metrics::{KeyInspector, TaskMetrics};
use crate::operator::{Maintenance, Operator};
use crate::report::Counts;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::ProcessingTime;
use crate::worker::batch::{Batch, Outbox};
use crate::worker::context::TaskContext;
use crate::worker::input_gate::{Input, InputGate};

pub(crate) struct OperatorTask<O: Operator> {
    gate: InputGate<O::In>,
    operator: O,
    callbacks_per_step: usize,
    maintenance: Maintenance,
}

impl<O: Operator<In: 'static, Out: Send + 'static>> OperatorTask<O> {
    pub(crate) fn new(context: &TaskContext, gate: InputGate<O::In>, operator: O) -> Self {
        let callbacks_per_step = context.job.storage.tuning.callbacks_per_step;
        Self { gate, operator, callbacks_per_step, maintenance: Maintenance::default() }
    }

    fn pass_on(&mut self, outbox: &mut Outbox) {
        let outputs = self.operator.outputs();
        outbox.pass_on(0, Batch::take(&mut outputs.main));
        for (index, side) in outputs.sides.iter_mut().enumerate() {
            outbox.pass_on(1 + index, side.buffer.take_batch().map(Batch::Values));
        }
    }

    fn work(&mut self) -> Result<TaskStep, Error> {
        let mut budget = self.callbacks_per_step;
        while self.operator.run_pending(&mut budget)? {
            if self.operator.is_finished() {
                return Ok(TaskStep::Finished);
            }
            if budget == 0 {
                break;
            }
            match self.gate.next_input() {
                Some(Input::Records(run)) => self.operator.on_records(run, &mut budget)?,
                Some(Input::Marker(mark)) => {
                    self.operator.on_marker(mark)?;
                    budget -= 1;
                }
                None => {
                    let again_at = self.operator.fire_processing_timers(self.callbacks_per_step)?;
                    return Ok(TaskStep::Ready { again_at });
                }
            }
        }
        Ok(TaskStep::Unfinished)
    }
}

impl<O: Operator<In: 'static, Out: Send + 'static>> Task for OperatorTask<O> {
    fn accept(&mut self, channel: usize, batch: Batch) -> Result<(), Error> {
        self.gate.accept_with(channel, batch, |elements| {
            if self.operator.is_in_time_order() {
                elements.coalesce_watermarks();
            }
        })?;
        self.operator.preload(self.gate.rest_of_batch());
        Ok(())
    }

    fn step(&mut self, outbox: &mut Outbox) -> Result<TaskStep, Error> {
        let step = self.work()?;
        self.pass_on(outbox);
        self.maintenance = self.operator.maintain()?;
        let runs_again = self.maintenance.more_to_do && matches!(step, TaskStep::Ready { .. });
        Ok(if runs_again { TaskStep::Ready { again_at: Some(ProcessingTime::MIN) } } else { step })
    }

    fn step_unaligned(&mut self, outbox: &mut Outbox) -> Result<TaskStep, Error> {
        if !self.operator.buffer_in_flight(|| self.gate.take_elements())? {
            return self.step(outbox);
        }
        self.pass_on(outbox);
        Ok(TaskStep::Paused { again_at: ProcessingTime::MIN })
    }

    fn snapshot(&mut self) -> Result<Option<OperatorSnapshot>, Error> {
        Ok(Some(self.operator.snapshot()?))
    }

    fn index_bytes(&self) -> usize {
        self.maintenance.index_bytes
    }

    fn is_maintaining(&self) -> bool {
        self.maintenance.more_to_do
    }

    fn counts(&self) -> Counts {
        self.operator.counts()
    }

    fn metrics(&mut self) -> TaskMetrics {
        self.operator.metrics()
    }

    fn key_inspector(&mut self) -> Option<&mut dyn KeyInspector> {
        self.operator.key_inspector()
    }
}
