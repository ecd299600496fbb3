//! The task that feeds records to an asynchronous function, and emits its results.

use std::sync::Arc;
use std::time::Duration;

use super::{Task, TaskStep};
use crate::api::function::{AsyncFunction, Calls};
use crate::error::{Error, Result};
use crate::metrics::TaskMetrics;
use crate::operator::RestoreContext;
use crate::operator::calls::{CallOperator, Tokio};
use crate::report::Counts;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::elements::Elements;
use crate::time::{ProcessingTime, WallClock};
use crate::topology::Worker;
use crate::worker::batch::{Batch, Outbox};
use crate::worker::context::TaskContext;
use crate::worker::input_gate::InputGate;

pub(crate) struct CallTask<F: AsyncFunction> {
    gate: InputGate<F::In>,
    operator: CallOperator<F>,
    clock: Arc<dyn WallClock>,
    written: u64,
}

impl<F: AsyncFunction> CallTask<F> {
    pub(crate) fn open(
        context: &TaskContext,
        function: Arc<F>,
        calls: Calls,
        tokio: &Tokio,
    ) -> Result<Self, Error> {
        let worker = Worker { count: context.width, ..context.worker };
        let (restore, clock) = (RestoreContext { worker, ..context.restore() }, context.job.clock.clone());
        let operator =
            CallOperator::open(function, calls, tokio, clock.clone(), context.waker.clone(), restore)?;
        Ok(Self { gate: InputGate::local(context), operator, clock, written: 0 })
    }
}

impl<F: AsyncFunction> Task for CallTask<F> {
    fn accept(&mut self, channel: usize, batch: Batch) -> Result<(), Error> {
        self.gate.accept(channel, batch)?;
        self.operator.take(self.gate.take_elements().into_iter());
        Ok(())
    }

    fn step(&mut self, outbox: &mut Outbox) -> Result<TaskStep, Error> {
        let mut output = Elements::default();
        self.operator.advance(&mut output)?;
        self.written += output.records.len() as u64;
        outbox.pass_on(0, (!output.is_empty()).then(|| Batch::Values(Box::new(output))));
        // A call that ends wakes the task. A test's clock wakes nobody, so its timeouts have to be polled for.
        let again_at = (self.operator.has_calls() && !self.clock.is_real())
            .then(|| self.clock.now() + Duration::from_millis(1));
        Ok(match () {
            () if self.operator.is_finished() => TaskStep::Finished,
            () if self.operator.is_full() => {
                TaskStep::Paused { again_at: again_at.unwrap_or(ProcessingTime::MAX) }
            }
            () => TaskStep::Ready { again_at },
        })
    }

    fn step_unaligned(&mut self, _: &mut Outbox) -> Result<TaskStep, Error> {
        Ok(TaskStep::Paused { again_at: ProcessingTime::MIN })
    }

    fn snapshot(&mut self) -> Result<Option<OperatorSnapshot>, Error> {
        Ok(Some(self.operator.snapshot()?))
    }

    #[cfg(feature = "testing")]
    fn awaits_calls(&self) -> bool {
        self.operator.has_calls()
    }

    fn counts(&self) -> Counts {
        self.operator.counts()
    }

    fn metrics(&mut self) -> TaskMetrics {
        let is_full = self.operator.is_full();
        TaskMetrics { outputs: vec![self.written], is_full, ..TaskMetrics::default() }
    }
}
