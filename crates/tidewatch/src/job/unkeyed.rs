//! The stream with no key: its stateless steps, `key_by` and its sinks.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use super::{Job, KeyedStream};
use crate::api::connector::{PrintSink, Sink, SinkWriter, TwoStepSink};
use crate::api::function::{ProcessContext, ProcessFunction, SideOutput, SideOutputSpec};
use crate::codec::Data;
use crate::commit::PublisherFactory;
use crate::error::Result;
use crate::key::Key;
use crate::operator::{Forward, UnkeyedOperator};
use crate::time::EventTime;
use crate::time::element::Keyed;
use crate::topology::Worker;
use crate::worker::{
    Batch, ByFirst, ByKey, InputGate, KeySelector, OnStall, OperatorTask, Port, Role, Route, RouterTask,
    Routing, SinkTask, StagingTask, Unpack,
};

/// Timestamped records in a job that is being built. Every stream must end in a sink, or be discarded.
#[must_use = "a stream must be given a sink or be discarded"]
pub struct Stream<'job, T> {
    pub(super) job: &'job Job,
    pub(super) port: Port,
    records: PhantomData<fn(T) -> T>,
}

impl<'job, T: Send + 'static> Stream<'job, T> {
    pub(super) fn new(job: &'job Job, port: Port) -> Self {
        Self { job, port, records: PhantomData }
    }

    /// Turns each record into another, with the same timestamp.
    pub fn map<U: Send + 'static>(self, map: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<'job, U> {
        self.step("map", move |record, cx| cx.collect(map(record)))
    }

    /// Keeps the records for which `keep` is true. The others still move the watermark.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.step("filter", move |record, cx| {
            if keep(&record) {
                cx.collect(record);
            }
        })
    }

    /// Turns each record into any number of others, with the same timestamp.
    pub fn flat_map<I>(self, map: impl Fn(T) -> I + Send + Sync + 'static) -> Stream<'job, I::Item>
    where
        I: IntoIterator<Item: Send + 'static>,
    {
        self.step("flat_map", move |record, cx| map(record).into_iter().for_each(|item| cx.collect(item)))
    }

    /// Merges two streams of one job. The slower one sets the watermark.
    pub fn union(self, other: Self) -> Self {
        let second = self.job.second_input(other.job, other.port, self.port);
        self.forward("union", Some(second), OnStall::PassOn)
    }

    /// Lets this stream's watermark advance while a live partition [stalls or lags](crate::Watermarks::with_max_stall).
    /// Use it on a branch that detects producers that stop, beside a branch that waits for them.
    ///
    /// It has no effect after a keyed, broadcast or asynchronous function, whose output has already waited.
    pub fn ignoring_stalls(self) -> Self {
        self.forward("ignoring_stalls", None, OnStall::GoOn)
    }

    /// Copies the stream, and returns two with the same records.
    pub fn fork(self) -> (Self, Self)
    where
        T: Clone,
    {
        self.step_with_side("fork", "copies", |record, copies, cx| {
            cx.output(copies, record.clone());
            cx.collect(record);
        })
    }

    /// Sends all the records of a key to one worker, so that they can have state and timers.
    pub fn key_by<K: Key>(self, key_of: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<'job, K, T>
    where
        T: Data,
    {
        let key_of: KeySelector<T, K> = Arc::new(key_of);
        self.route_by_key(move || ByKey::new(Arc::clone(&key_of)))
    }

    fn route_by_key<K, U, R>(self, routing: impl Fn() -> R + Send + Sync + 'static) -> KeyedStream<'job, K, U>
    where
        R: Routing<T, Out = Keyed<K, U>> + 'static,
    {
        let (id, role) = (self.generated_id("key_by"), Role::Router(Route::ByKey));
        let port = self.job.graph.borrow_mut().add(&id, role, vec![self.port], move |context| {
            Ok(RouterTask::new(context, InputGate::local(context), routing()))
        });
        KeyedStream { job: self.job, port, late_output: None, keys: PhantomData }
    }

    /// Hands each record to a function, and returns its main output.
    pub fn process<F: ProcessFunction<In = T>>(self, id: &str, function: F) -> Stream<'job, F::Out> {
        self.add_function(id, None, |_| Batch::local, function).with_side_outputs()
    }

    /// Reads a side output of the function that made this stream.
    pub fn side_output<S: Send + 'static>(&self, side: &SideOutput<S, impl AsRef<str>>) -> Stream<'job, S> {
        let port = self.job.graph.borrow_mut().attach_side_output(self.port.node, SideOutputSpec::of(side));
        Stream::new(self.job, port)
    }

    /// Ends the stream in a sink, which gets each record at least once.
    pub fn sink(self, id: &str, sink: impl Sink<T>) {
        self.job.graph.borrow_mut().add(id, Role::Sink, vec![self.port], move |context| {
            Ok(SinkTask::new(context, sink.open(context.worker)?))
        });
    }

    /// Ends the stream in a sink that gets each record exactly once, after the checkpoint that covers it.
    pub fn sink_exactly_once(self, id: &str, sink: impl TwoStepSink<T>) {
        let (sink, mut graph) = (Arc::new(sink), self.job.graph.borrow_mut());
        let staging = Arc::clone(&sink);
        let port = graph.add(id, Role::Sink, vec![self.port], move |context| {
            Ok(StagingTask::new(context, Arc::clone(&staging))?)
        });
        graph.nodes[port.node].open_publisher = Some(Arc::new(PublisherFactory::of(sink)));
    }

    /// Ends the stream in a [`PrintSink`] with this label.
    pub fn print(self, label: &str)
    where
        T: Debug,
    {
        let id = self.generated_id("print");
        self.sink(&id, PrintSink::new(label));
    }

    /// Drops the stream's records on purpose.
    pub fn discard(self) {
        let id = self.generated_id("discard");
        self.sink(&id, Discard);
    }

    pub(super) fn with_side_outputs(self) -> Self {
        self.job.graph.borrow_mut().functions.push(self.port.node);
        self
    }

    pub(super) fn generated_id(&self, kind: &str) -> String {
        self.job.graph.borrow().generated_id(kind, self.port)
    }

    /// Adds a step that passes records on as they are, under a generated id.
    fn forward(self, kind: &str, second_input: Option<Port>, on_stall: OnStall) -> Self {
        let (id, inputs) = (self.generated_id(kind), [self.port].into_iter().chain(second_input).collect());
        let port = self.job.graph.borrow_mut().add(&id, Role::Local, inputs, move |context| {
            let operator = UnkeyedOperator::<Forward<T>>::forwarding(context.environment(), context.parts)?;
            Ok(OperatorTask::new(context, InputGate::local(context).on_stall(on_stall), operator))
        });
        Stream::new(self.job, port)
    }

    /// Adds a stateless step that runs a closure, under a generated id.
    fn step<U: Send + 'static>(
        self,
        kind: &str,
        handle: impl Fn(T, &mut ProcessContext<U>) + Send + Sync + 'static,
    ) -> Stream<'job, U> {
        let id = self.generated_id(kind);
        let function = FromClosure(handle, PhantomData);
        self.add_function(&id, None, |_| Batch::local, function)
    }

    /// Like `step`, for a closure that also writes a side output. Returns the main output and that one.
    fn step_with_side<U: Send + 'static, S: Send + 'static>(
        self,
        kind: &str,
        side: &'static str,
        handle: impl Fn(T, &SideOutput<S>, &mut ProcessContext<U>) + Send + Sync + 'static,
    ) -> (Stream<'job, U>, Stream<'job, S>) {
        let (job, side) = (self.job, SideOutput::new(side));
        let main = self.step(kind, move |record, cx| handle(record, &side, cx));
        let port = job.graph.borrow_mut().add_port(main.port.node, SideOutputSpec::of(&side));
        (main, Stream::new(job, port))
    }

    pub(super) fn add_function<F: ProcessFunction>(
        self,
        id: &str,
        second_input: Option<Port>,
        of_input: fn(usize) -> Unpack<F::In>,
        function: F,
    ) -> Stream<'job, F::Out> {
        let (function, inputs) = (Arc::new(function), [self.port].into_iter().chain(second_input).collect());
        let port = self.job.graph.borrow_mut().add(id, Role::Local, inputs, move |context| {
            let operator =
                UnkeyedOperator::open(Arc::clone(&function), context.environment(), context.parts)?;
            Ok(OperatorTask::new(
                context,
                InputGate::new(context, of_input).on_stall(OnStall::PassOn),
                operator,
            ))
        });
        Stream::new(self.job, port)
    }
}

impl<'job, K: Key, T: Data> Stream<'job, (K, T)> {
    /// Like [`key_by`](Self::key_by), for pairs of a key and a record. The key is moved, so a `String` is not copied.
    pub fn key_by_first(self) -> KeyedStream<'job, K, T> {
        self.route_by_key(ByFirst::default)
    }
}

impl<'job, T: Send + 'static, E: Send + 'static> Stream<'job, Result<T, E>> {
    /// Returns the good records, and the errors as a side output. Like any stream, that must be given a sink or be discarded.
    pub fn split_errors(self) -> (Stream<'job, T>, Stream<'job, E>) {
        self.step_with_side("split_errors", "errors", |record, errors, cx| match record {
            Ok(record) => cx.collect(record),
            Err(error) => cx.output(errors, error),
        })
    }
}

/// The function behind `map`, `filter` and their like.
struct FromClosure<C, In, Out>(C, PhantomData<fn(In) -> Out>);

impl<C, In: Send + 'static, Out: Send + 'static> ProcessFunction for FromClosure<C, In, Out>
where
    C: Fn(In, &mut ProcessContext<Out>) + Send + Sync + 'static,
{
    type In = In;
    type Out = Out;

    #[inline]
    fn process_element(&self, record: In, cx: &mut ProcessContext<Out>) -> Result<()> {
        (self.0)(record, cx);
        Ok(())
    }
}

struct Discard;

impl<T> Sink<T> for Discard {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(Self)
    }
}

impl<T> SinkWriter<T> for Discard {
    fn write(&mut self, _: EventTime, _: T) -> Result<()> {
        Ok(())
    }
}
