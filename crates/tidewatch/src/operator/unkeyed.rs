//! Runs a [`ProcessFunction`], which has no keyed state and no timers.

use std::marker::PhantomData;
use std::sync::Arc;

use super::Operator;
use crate::api::function::{CallbackTime, Environment, Outputs, ProcessContext, ProcessFunction};
use crate::error::{Error, Result, guarded};
use crate::metrics::TaskMetrics;
use crate::report::Counts;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::EventTime;
use crate::time::element::Marker;
use crate::time::elements::{Elements, RecordRun};

pub(crate) struct UnkeyedOperator<F: ProcessFunction> {
    pub(super) function: Arc<F>,
    pub(super) env: Environment<F::Out>,
    pub(crate) watermark: EventTime,
    finished: bool,
    /// Set if the function only passes its records on, which can then be done for a whole run at once.
    forward: Option<ForwardRun<F>>,
}

type ForwardRun<F> = fn(&mut Elements<<F as ProcessFunction>::Out>, RecordRun<<F as ProcessFunction>::In>);

/// The function of a step that changes only a stream's watermarks, such as a union.
pub(crate) struct Forward<T>(PhantomData<fn(T) -> T>);

impl<T: Send + 'static> ProcessFunction for Forward<T> {
    type In = T;
    type Out = T;

    fn process_element(&self, record: T, cx: &mut ProcessContext<T>) -> Result<()> {
        cx.collect(record);
        Ok(())
    }
}

impl<T: Send + 'static> UnkeyedOperator<Forward<T>> {
    pub(crate) fn forwarding(env: Environment<T>, parts: &[OperatorSnapshot]) -> Result<Self, Error> {
        Ok(Self {
            forward: Some(Elements::append),
            ..Self::open(Arc::new(Forward(PhantomData)), env, parts)?
        })
    }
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
        Ok(Self { function, env, watermark, finished: false, forward: None })
    }

    /// A record with no timestamp, such as an unparsable one, is stamped with the minimum and is not counted as late.
    #[inline(always)]
    fn counts_as_late(&self, time: EventTime) -> bool {
        time <= self.watermark && time > EventTime::MIN
    }
}

impl<F: ProcessFunction> Operator for UnkeyedOperator<F> {
    type In = F::In;
    type Out = F::Out;

    #[inline(always)]
    fn on_record(&mut self, time: EventTime, record: F::In) -> Result<(), Error> {
        let when = CallbackTime::of_record(time, self.watermark);
        self.env.counts.records += 1;
        self.env.counts.late_records += u64::from(self.counts_as_late(time));
        let mut cx = ProcessContext { env: &mut self.env, when };
        guarded(|| self.function.process_element(record, &mut cx))?;
        Ok(self.env.check()?)
    }

    fn on_records(&mut self, run: RecordRun<F::In>, budget: &mut usize) -> Result<(), Error> {
        let Some(forward) = self.forward else { return self.handle_each(run, budget) };
        let late = run.as_slice().iter().filter(|(time, _)| self.counts_as_late(*time)).count();
        self.env.counts.late_records += late as u64;
        self.env.counts.records += run.len() as u64;
        self.env.outputs.written += run.len() as u64;
        forward(&mut self.env.outputs.main, run);
        Ok(())
    }

    #[inline(always)]
    fn should_yield(&self) -> bool {
        self.env.should_yield()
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
