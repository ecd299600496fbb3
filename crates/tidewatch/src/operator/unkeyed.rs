//! Drives a [`ProcessFunction`].

use std::sync::Arc;

use super::Operator;
use crate::element::Mark;
use crate::error::{Error, Result, guarded};
use crate::function::{Environment, Moment, Outputs, ProcessContext, ProcessFunction};
use crate::report::Counts;
use crate::time::EventTime;

pub(crate) struct UnkeyedOperator<F: ProcessFunction> {
    function: Arc<F>,
    environment: Environment<F::Out>,
    watermark: EventTime,
    counts: Counts,
}

impl<F: ProcessFunction> UnkeyedOperator<F> {
    pub(crate) fn open(function: Arc<F>, mut environment: Environment<F::Out>) -> Result<Self, Error> {
        guarded(|| function.open(&mut environment.worker))?;
        Ok(Self { function, environment, watermark: EventTime::MIN, counts: Counts::default() })
    }
}

impl<F: ProcessFunction> Operator for UnkeyedOperator<F> {
    type In = F::In;
    type Out = F::Out;

    #[inline]
    fn on_record(&mut self, time: EventTime, record: F::In) -> Result<(), Error> {
        let moment = Moment::of_record(time, self.watermark);
        self.counts.records += 1;
        self.counts.late_records += u64::from(moment.late);
        let mut cx = ProcessContext { environment: &mut self.environment, moment };
        guarded(|| self.function.process_element(record, &mut cx))?;
        Ok(self.environment.outputs.check()?)
    }

    fn on_mark(&mut self, mark: Mark) -> Result<(), Error> {
        match mark {
            Mark::Watermark(watermark) => self.watermark = watermark,
            Mark::End { .. } => guarded(|| self.function.close(&mut self.environment.worker))?,
            Mark::Idle | Mark::Active => {}
        }
        self.environment.outputs.mark(mark);
        Ok(())
    }

    fn outputs(&mut self) -> &mut Outputs<F::Out> {
        &mut self.environment.outputs
    }

    fn counts(&self) -> Counts {
        self.counts
    }
}
