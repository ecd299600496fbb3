//! The task that feeds an asynchronous function.

use std::sync::Arc;
use std::time::Duration;

use super::{Batch, Inlet, Outbox, Setup, Step, Task};
use crate::clock::Clock;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::function::{AsyncFunction, Calls};
use crate::operator::Origin;
use crate::operator::calls::{CallOperator, Tokio};
use crate::reading::Reading;
use crate::report::Counts;
use crate::storage::snapshot::Part;
use crate::time::ProcessingTime;
use crate::worker::Worker;

pub(crate) struct CallTask<F: AsyncFunction> {
    inlet: Inlet<F::In>,
    operator: CallOperator<F>,
    clock: Arc<dyn Clock>,
    written: u64,
}

impl<F: AsyncFunction> CallTask<F> {
    pub(crate) fn open(setup: &Setup, function: Arc<F>, calls: Calls, tokio: &Tokio) -> Result<Self, Error> {
        let origin = Origin { worker: Worker { count: setup.width, ..setup.worker }, ..setup.origin() };
        let operator =
            CallOperator::open(function, calls, tokio, Arc::clone(setup.clock), setup.waker.clone(), origin)?;
        Ok(Self { inlet: Inlet::local(setup), operator, clock: Arc::clone(setup.clock), written: 0 })
    }
}

impl<F: AsyncFunction> Task for CallTask<F> {
    fn accept(&mut self, lane: usize, batch: Batch) -> Result<(), Error> {
        self.inlet.accept(lane, batch)?;
        self.operator.take(&mut self.inlet);
        Ok(())
    }

    fn step(&mut self, outbox: &mut Outbox) -> Result<Step, Error> {
        let mut output = Vec::new();
        self.operator.advance(&mut output)?;
        self.written += output.iter().filter(|element| matches!(element, Element::Record(..))).count() as u64;
        outbox.pass_on(0, (!output.is_empty()).then(|| Batch::Values(Box::new(output))));
        // A call that ends wakes the task. A test's clock wakes nobody, so timeouts by it have to be looked for.
        let again_at = (self.operator.has_calls() && !self.clock.is_real())
            .then(|| self.clock.now() + Duration::from_millis(1));
        Ok(match () {
            () if self.operator.is_finished() => Step::Finished,
            () if self.operator.is_full() => {
                Step::Paused { again_at: again_at.unwrap_or(ProcessingTime::MAX) }
            }
            () => Step::Ready { again_at },
        })
    }

    fn step_in_a_hurry(&mut self, _: &mut Outbox) -> Result<Step, Error> {
        Ok(Step::Paused { again_at: ProcessingTime::MIN })
    }

    fn snapshot(&mut self) -> Result<Option<Part>, Error> {
        Ok(Some(self.operator.snapshot()?))
    }

    fn awaits_calls(&self) -> bool {
        self.operator.has_calls()
    }

    fn counts(&self) -> Counts {
        self.operator.counts()
    }

    fn reading(&mut self) -> Reading {
        Reading { outputs: vec![self.written], is_full: self.operator.is_full(), ..Reading::default() }
    }
}
