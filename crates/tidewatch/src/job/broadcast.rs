//! A stream that every worker gets, and the streams that it is connected to.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Job, KeyedStream, Stream};
use crate::api::function::{BroadcastProcessFunction, EndOfInput, KeyedBroadcastProcessFunction};
use crate::api::handle::States;
use crate::api::query::StateTypes;
use crate::codec::Data;
use crate::error::Error;
use crate::key::Key;
use crate::operator::{
    BroadcastAdapter, BroadcastOperator, BroadcastTiming, KeyedBroadcastAdapter, KeyedOperator, RecordOrder,
    UnkeyedOperator,
};
use crate::time::element::{BroadcastRecord, Either};
use crate::worker::{
    Batch, InputGate, OperatorTask, Port, Role, Route, RouterTask, TaskContext, ToAll, ToFirst, Unpack,
};

/// A stream whose records go to every worker. [`Stream::broadcast`] makes one.
#[must_use = "a broadcast stream must be connected to another"]
pub struct BroadcastStream<'job, B> {
    job: &'job Job,
    /// The router that gathers the records on one worker, which gives them one order.
    port: Port,
    holds_time: bool,
    records: PhantomData<fn(B) -> B>,
}

/// The two inputs of a [`BroadcastProcessFunction`], from [`Stream::connect_broadcast`].
#[must_use = "connected streams must be processed"]
pub struct BroadcastConnectedStream<'job, T, B>(Stream<'job, T>, BroadcastStream<'job, B>);

/// The two inputs of a [`KeyedBroadcastProcessFunction`], from [`KeyedStream::connect_broadcast`].
#[must_use = "connected streams must be processed"]
pub struct KeyedBroadcastConnectedStream<'job, K, T, B>(KeyedStream<'job, K, T>, BroadcastStream<'job, B>);

impl<'job, T: Send + 'static> Stream<'job, T> {
    /// Sends every record to every worker, in the same order. It is meant for a small stream, such as of rules.
    ///
    /// Its watermarks are ignored, so a stream that is mostly silent doesn't hold time back. Its callbacks are stamped
    /// just after the watermark, as a processing timer's are.
    pub fn broadcast(self) -> BroadcastStream<'job, T>
    where
        T: Data + Clone,
    {
        let (id, role) = (self.generated_id("gather"), Role::Router(Route::ToFirst));
        let open =
            |context: &TaskContext| Ok(RouterTask::new(context, InputGate::<T>::local(context), ToFirst));
        let port = self.job.graph.borrow_mut().add(&id, role, vec![self.port], open);
        BroadcastStream { job: self.job, port, holds_time: false, records: PhantomData }
    }

    /// Pairs this stream with a broadcast one.
    pub fn connect_broadcast<B>(
        self,
        broadcast: BroadcastStream<'job, B>,
    ) -> BroadcastConnectedStream<'job, T, B> {
        BroadcastConnectedStream(self, broadcast)
    }
}

impl<'job, K: Key, T: Data> KeyedStream<'job, K, T> {
    /// Pairs this stream with a broadcast one.
    pub fn connect_broadcast<B>(
        self,
        broadcast: BroadcastStream<'job, B>,
    ) -> KeyedBroadcastConnectedStream<'job, K, T, B> {
        KeyedBroadcastConnectedStream(self, broadcast)
    }
}

impl<B: Data + Clone> BroadcastStream<'_, B> {
    /// Lets the broadcast's watermarks hold time back, as in Flink. With
    /// [`process_in_time_order`](KeyedBroadcastConnectedStream::process_in_time_order), each record then meets exactly
    /// the rules that are stamped up to its own time.
    ///
    /// While it is silent no event timer fires, so give a live source [`with_idleness`](crate::Watermarks::with_idleness).
    pub fn holding_time(self) -> Self {
        Self { holds_time: true, ..self }
    }

    /// Adds the router that sends to every worker, and returns an operator's two inputs: `data` and that router.
    fn inputs_with(self, job: &Job, data: Port) -> Vec<Port> {
        let (gathered, holds_time) = (job.second_input(self.job, self.port, data), self.holds_time);
        let open = move |context: &TaskContext| {
            Ok(RouterTask::new(context, InputGate::<B>::exchanged(context), ToAll::new(holds_time)))
        };
        let mut graph = job.graph.borrow_mut();
        let id = graph.generated_id("broadcast", gathered);
        vec![data, graph.add(&id, Role::Router(Route::ToAll { holds_time }), vec![gathered], open)]
    }
}

fn gate<T: 'static, B: Data>(
    context: &TaskContext,
    of_data: Unpack<Either<T, BroadcastRecord<B>>>,
) -> InputGate<Either<T, BroadcastRecord<B>>> {
    InputGate::new(context, |input| match input {
        0 => of_data,
        _ => |batch| Ok(batch.exchanged()?.map(Either::Second)),
    })
}

impl<'job, T: Send + 'static, B: Data + Clone> BroadcastConnectedStream<'job, T, B> {
    /// Hands the records of both inputs to a function as they arrive, and returns its main output.
    pub fn process<F>(self, id: &str, function: F) -> Stream<'job, F::Out>
    where
        F: BroadcastProcessFunction<In = T, Broadcast = B>,
    {
        let (job, function) = (self.0.job, Arc::new(BroadcastAdapter(function)));
        let timing =
            BroadcastTiming { holds_time: self.1.holds_time, in_time_order: false, stops_clock: false };
        let open = move |context: &TaskContext| {
            let declared = States::of(|states| function.0.declare_state(states));
            if !declared.keyed.is_empty() {
                return Err(Error::new("it declares keyed state, but its stream has no key"));
            }
            let (env, restore) = (context.environment(), context.restore());
            let operator =
                BroadcastOperator::open(declared.broadcast, timing, env, restore, |env, restore| {
                    UnkeyedOperator::open(Arc::clone(&function), env, restore.parts)
                })?;
            let gate = gate(context, |batch: Batch| Ok(batch.local()?.map(Either::First)));
            Ok(OperatorTask::new(context, gate, operator))
        };
        let inputs = self.1.inputs_with(job, self.0.port);
        let port = job.graph.borrow_mut().add(id, Role::Broadcast { keyed: false }, inputs, open);
        Stream::new(job, port).with_side_outputs()
    }
}

impl<'job, K: Key, T: Data, B: Data + Clone> KeyedBroadcastConnectedStream<'job, K, T, B> {
    /// Hands the records of both inputs to a function as they arrive, as Flink does. Which comes first is a race.
    pub fn process<F>(self, id: &str, function: F) -> Stream<'job, F::Out>
    where
        F: KeyedBroadcastProcessFunction<Key = K, In = T, Broadcast = B>,
    {
        self.add(id, function, RecordOrder::Arrival)
    }

    /// As [`KeyedStream::process_in_time_order`]. If the broadcast is [`holding_time`](BroadcastStream::holding_time),
    /// its records take their place in that order, first at their instant. Otherwise they are handled as they arrive.
    pub fn process_in_time_order<F>(self, id: &str, function: F) -> Stream<'job, F::Out>
    where
        F: KeyedBroadcastProcessFunction<Key = K, In = T, Broadcast = B>,
    {
        self.add(id, function, RecordOrder::Time)
    }

    fn add<F>(self, id: &str, function: F, order: RecordOrder) -> Stream<'job, F::Out>
    where
        F: KeyedBroadcastProcessFunction<Key = K, In = T, Broadcast = B>,
    {
        let (job, function) = (self.0.job, Arc::new(KeyedBroadcastAdapter(function)));
        let (options, holds_time) = (self.0.options(order), self.1.holds_time);
        let in_time_order = order == RecordOrder::Time && holds_time;
        let open = move |context: &TaskContext| {
            let stops_clock = function.0.end_of_input() == EndOfInput::StopClock;
            let timing = BroadcastTiming { holds_time, in_time_order, stops_clock };
            let declared = States::of(|states| function.0.declare_state(states)).broadcast;
            let (env, restore) = (context.environment(), context.restore());
            let operator = BroadcastOperator::open(declared, timing, env, restore, |env, restore| {
                KeyedOperator::open(Arc::clone(&function), options.clone(), env, restore)
            })?;
            let gate = gate(context, |batch: Batch| Ok(batch.exchanged()?.map(Either::First)));
            // A rule from after the end of a log doesn't show that nothing happened until then.
            let gate = if stops_clock { gate.led_by_first_input(context) } else { gate };
            Ok(OperatorTask::new(context, gate, operator))
        };
        let inputs = self.1.inputs_with(job, self.0.port);
        let port = job.graph.borrow_mut().add(id, Role::Broadcast { keyed: true }, inputs, open);
        job.graph.borrow_mut().nodes[port.node].state_types = Some(StateTypes::of::<K, F::State>());
        Stream::new(job, port).with_side_outputs()
    }
}
