//! Drives a [`ProcessFunction`].

use std::sync::Arc;

use super::Operator;
use crate::api::function::{CallbackTime, Environment, Outputs, ProcessContext, ProcessFunction};
use crate::element::Marker;
use crate::error::{Error, Result, guarded};
use crate::metrics::TaskMetrics;
use crate::report::Counts;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::EventTime;

pub(crate) struct UnkeyedOperator<F: ProcessFunction> {
    function: Arc<F>,
    environment: Environment<F::Out>,
    pub(crate) watermark: EventTime,
    finished: bool,
}

impl<F: ProcessFunction> UnkeyedOperator<F> {
    pub(crate) fn open(
        function: Arc<F>,
        mut environment: Environment<F::Out>,
        parts: &[OperatorSnapshot],
    ) -> Result<Self, Error> {
        guarded(|| function.open(&mut environment.worker))?;
        let stored = parts.iter().filter_map(|part| {
            if let OperatorSnapshot::Unkeyed { watermark } = part { Some(*watermark) } else { None }
        });
        let watermark = stored.min().unwrap_or(EventTime::MIN);
        Ok(Self { function, environment, watermark, finished: false })
    }

    /// What a callback needs that is for no ordinary record.
    pub(crate) fn lend(&mut self) -> (&F, &mut Environment<F::Out>) {
        (&self.function, &mut self.environment)
    }
}

impl<F: ProcessFunction> Operator for UnkeyedOperator<F> {
    type In = F::In;
    type Out = F::Out;

    #[inline(always)]
    fn on_record(&mut self, time: EventTime, record: F::In) -> Result<(), Error> {
        let moment = CallbackTime::of_record(time, self.watermark);
        self.environment.counts.records += 1;
        // The minimum is the stamp of a record with no time, such as one that can't be read.
        self.environment.counts.late_records += u64::from(moment.late && time > EventTime::MIN);
        let mut cx = ProcessContext { environment: &mut self.environment, moment };
        guarded(|| self.function.process_element(record, &mut cx))?;
        Ok(self.environment.check()?)
    }

    fn on_mark(&mut self, mark: Marker) -> Result<(), Error> {
        match mark {
            Marker::Watermark(watermark) => self.watermark = self.watermark.max(watermark),
            Marker::End { .. } => {
                guarded(|| self.function.close(&mut self.environment.worker))?;
                self.finished = true;
            }
            Marker::Proven(proven) => self.environment.proven = proven,
            Marker::Idle | Marker::Active | Marker::PastStalls(_) => {}
        }
        self.environment.outputs.mark(mark);
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.finished
    }

    fn snapshot(&mut self) -> Result<OperatorSnapshot> {
        Ok(OperatorSnapshot::Unkeyed { watermark: self.watermark })
    }

    fn outputs(&mut self) -> &mut Outputs<F::Out> {
        &mut self.environment.outputs
    }

    fn counts(&self) -> Counts {
        self.environment.all_counts()
    }

    fn reading(&mut self) -> TaskMetrics {
        self.environment.reading(self.watermark)
    }
}
