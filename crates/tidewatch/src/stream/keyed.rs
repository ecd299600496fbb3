//! A stream whose records have keys.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Job, Stream};
use crate::codec::Data;
use crate::function::{KeyedProcessFunction, SideOutput};
use crate::key::Key;
use crate::operator::{KeyedOperator, RecordOrder};
use crate::task::{Inlet, OperatorTask, Port, Role};

/// The result of [`Stream::key_by`].
#[must_use = "a keyed stream must be processed"]
pub struct KeyedStream<'job, K, T> {
    job: &'job Job,
    port: Port,
    late_output: Option<SideOutput<T>>,
    keys: PhantomData<fn(K) -> K>,
}

impl<'job, K: Key, T: Data> KeyedStream<'job, K, T> {
    pub(super) fn new(job: &'job Job, port: Port) -> Self {
        Self { job, port, late_output: None, keys: PhantomData }
    }

    /// Sends records stamped at or behind the watermark to a side output, and not to the function.
    ///
    /// Without this they are handled at once, with [`Context::is_late`](crate::Context::is_late) set. Either way
    /// they are counted.
    pub fn late_records_to(self, side: &SideOutput<T>) -> Self {
        Self { late_output: Some(*side), ..self }
    }

    /// Hands records to a function as they arrive, as Flink does, and returns its main output.
    ///
    /// The function sees disorder as it is, and may get a record stamped after a timer before that timer fires.
    pub fn process<F: KeyedProcessFunction<Key = K, In = T>>(
        self,
        id: &str,
        function: F,
    ) -> Stream<'job, F::Out> {
        self.add(id, function, RecordOrder::Arrival)
    }

    /// Holds each record until the watermark reaches it, then hands records and event timers to the function in
    /// time order. At one instant, records come before timers.
    ///
    /// So long as no record is late, the result depends on the records and their times alone, and a replay gives
    /// the live answer. The price is the wait for the watermark.
    pub fn process_in_time_order<F>(self, id: &str, function: F) -> Stream<'job, F::Out>
    where
        F: KeyedProcessFunction<Key = K, In = T>,
    {
        self.add(id, function, RecordOrder::Time)
    }

    fn add<F>(self, id: &str, function: F, order: RecordOrder) -> Stream<'job, F::Out>
    where
        F: KeyedProcessFunction<Key = K, In = T>,
    {
        let (function, late_output) = (Arc::new(function), self.late_output);
        let port =
            self.job.graph.borrow_mut().add(id.to_owned(), Role::Keyed, vec![self.port], move |setup| {
                let operator = KeyedOperator::open(
                    Arc::clone(&function),
                    order,
                    late_output,
                    setup.environment(),
                    setup.origin(),
                )?;
                Ok(OperatorTask::new(setup, Inlet::exchanged(setup.lanes), operator))
            });
        Stream::new(self.job, port).with_side_outputs()
    }
}
