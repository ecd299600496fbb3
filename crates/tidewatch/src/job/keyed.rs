//! A stream whose records have keys.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Job, Stream};
use crate::api::function::{KeyedProcessFunction, LateOutput, SideOutput};
use crate::api::query::StateTypes;
use crate::codec::Data;
use crate::key::Key;
use crate::operator::{KeyedOperator, KeyedOptions, RecordOrder};
use crate::time::element::Keyed;
use crate::worker::{Batch, InputGate, OperatorTask, Port, Role, Unpack};

/// A stream that is partitioned by key, so that its functions have state and timers. [`Stream::key_by`] makes one.
#[must_use = "a keyed stream must be processed"]
pub struct KeyedStream<'job, K, T> {
    pub(super) job: &'job Job,
    pub(super) port: Port,
    pub(super) late_output: LateOutput<T>,
    pub(super) keys: PhantomData<fn(K) -> K>,
}

impl<'job, K: Key, T: Data> KeyedStream<'job, K, T> {
    /// Sends late records, those stamped at or behind the watermark, to a side output and not to the function. Before a
    /// window or a join, it sends only the records that would be dropped.
    ///
    /// Without this they are handled at once, with [`is_late`](crate::KeyedContext::is_late) set. Either way they are
    /// counted.
    pub fn late_records_to(self, side: &SideOutput<T, impl AsRef<str>>) -> Self {
        Self { late_output: Some(SideOutput::new(side.name.as_ref().into())), ..self }
    }

    /// Hands records to a function as they arrive, as Flink does, and returns its main output.
    ///
    /// The function sees disorder as it is, and may get a record stamped after a timer before that timer fires.
    pub fn process<F>(self, id: &str, function: F) -> Stream<'job, F::Out>
    where
        F: KeyedProcessFunction<Key = K, In = T>,
    {
        self.add(id, function, self.options(RecordOrder::Arrival))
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
        self.add(id, function, self.options(RecordOrder::Time))
    }

    pub(super) fn options(&self, order: RecordOrder) -> KeyedOptions<T> {
        KeyedOptions { late_output: self.late_output.clone(), ..KeyedOptions::new(order) }
    }

    pub(super) fn add<F>(&self, id: &str, function: F, options: KeyedOptions<T>) -> Stream<'job, F::Out>
    where
        F: KeyedProcessFunction<Key = K, In = T>,
    {
        add_keyed(self.job, id, vec![(self.port, Batch::exchanged)], function, options)
    }
}

/// An input of a keyed operator: the router's port, and the function that unpacks its batches.
type KeyedInput<K, T> = (Port, Unpack<Keyed<K, T>>);

/// Adds a [`KeyedOperator`] for `function`. Windows, joins and keyed two-input functions are added by this too.
pub(super) fn add_keyed<'job, F: KeyedProcessFunction>(
    job: &'job Job,
    id: &str,
    inputs: Vec<KeyedInput<F::Key, F::In>>,
    function: F,
    options: KeyedOptions<F::In>,
) -> Stream<'job, F::Out> {
    let (function, (ports, unpackers)): (_, (_, Vec<_>)) = (Arc::new(function), inputs.into_iter().unzip());
    let state_types = options.purpose.is_none().then(StateTypes::of::<F::Key, F::State>);
    let port = job.graph.borrow_mut().add(id, Role::Keyed, ports, move |context| {
        let (env, restore) = (context.environment(), context.restore());
        let operator = KeyedOperator::open(Arc::clone(&function), options.clone(), env, restore)?;
        Ok(OperatorTask::new(context, InputGate::new(context, |input| unpackers[input]), operator))
    });
    job.graph.borrow_mut().nodes[port.node].state_types = state_types;
    Stream::new(job, port).with_side_outputs()
}
