//! Runs a [`ProcessFunction`], which has no keyed state and no timers.

use std::sync::Arc;

use super::Operator;
use crate::api::function::{CallbackTime, Environment, Outputs, ProcessContext, ProcessFunction};
use crate::error::{Error, Result, guarded};
use crate::metrics::TaskMetrics;
use crate::report::Counts;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::EventTime;
use crate::time::element::Marker;

pub(crate) struct UnkeyedOperator<F: ProcessFunction> {
    pub(super) function: Arc<F>,
    pub(super) env: Environment<F::Out>,
    pub(crate) watermark: EventTime,
    finished: bool,
}

impl<F: ProcessFunction> UnkeyedOperator<F> {
    pub(crate) fn open(
        function: Arc<F>,
        mut env: Environment<F::Out>,
        parts: &[OperatorSnapshot],
    ) -> Result<Self, Error> {
        guarded(|| function.open(&mut env.worker))?;
        let stored = parts.iter().filter_map(|part| {
            if let OperatorSnapshot::Unkeyed { watermark } = part { Some(*watermark) } else { None }
        });
        let watermark = stored.min().unwrap_or(EventTime::MIN);
        Ok(Self { function, env, watermark, finished: false })
    }
}

impl<F: ProcessFunction> Operator for UnkeyedOperator<F> {
    type In = F::In;
    type Out = F::Out;

    #[inline(always)]
    fn on_record(&mut self, time: EventTime, record: F::In) -> Result<(), Error> {
        let when = CallbackTime::of_record(time, self.watermark);
        self.env.counts.records += 1;
        // A record with no timestamp, such as an unparsable one, is stamped with the minimum and is not late.
        self.env.counts.late_records += u64::from(when.late && time > EventTime::MIN);
        let mut cx = ProcessContext { env: &mut self.env, when };
        guarded(|| self.function.process_element(record, &mut cx))?;
        Ok(self.env.check()?)
    }

    fn on_marker(&mut self, marker: Marker) -> Result<(), Error> {
        match marker {
            Marker::Watermark(watermark) => self.watermark = self.watermark.max(watermark),
            Marker::End { .. } => {
                guarded(|| self.function.close(&mut self.env.worker))?;
                self.finished = true;
            }
            Marker::Proven(proven) => self.env.proven = proven,
            Marker::Idle | Marker::Active | Marker::PastStalls(_) => {}
        }
        self.env.outputs.mark(marker);
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.finished
    }

    fn snapshot(&mut self) -> Result<OperatorSnapshot> {
        Ok(OperatorSnapshot::Unkeyed { watermark: self.watermark })
    }

    fn outputs(&mut self) -> &mut Outputs<F::Out> {
        &mut self.env.outputs
    }

    fn counts(&self) -> Counts {
        self.env.all_counts()
    }

    fn metrics(&mut self) -> TaskMetrics {
        self.env.metrics(self.watermark)
    }
}
