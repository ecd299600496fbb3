//! Keyed functions and window functions that are written as closures.

use std::marker::PhantomData;

use super::{KeyedStream, Stream, WindowedStream};
use crate::api::function::{
    Context, EndOfInput, KeyedContext, KeyedProcessFunction, ProcessWindowFunction, Window, WindowContext,
};
use crate::api::handle::{StateHandle, States};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::time::TimeDomain;
use crate::time::timer::Timer;

type OnTimer<K, S, Out> =
    Box<dyn Fn(Timer, &mut Option<S>, &mut KeyedContext<K, Out>) -> Result<()> + Send + Sync>;
type Handles = Vec<Box<dyn StateHandle + Send + Sync>>;

/// A keyed function that is being built from closures. [`KeyedStream::on_record`] begins one.
///
/// It stores the same state as a [`KeyedProcessFunction`] of the same types, so one can replace the other.
#[must_use = "call `process` or `process_in_time_order`"]
pub struct KeyedClosures<'job, K, T, S, Out, R> {
    stream: KeyedStream<'job, K, T>,
    function: KeyedFunction<K, T, S, Out, R>,
}

struct KeyedFunction<K, T, S, Out, R> {
    on_record: R,
    on_timer: Option<OnTimer<K, S, Out>>,
    on_unfired_timer: Option<OnTimer<K, S, Out>>,
    end_of_input: EndOfInput,
    has_endless_timers: bool,
    handles: Handles,
    records: PhantomData<fn(T)>,
}

impl<'job, K: Key, T: Data> KeyedStream<'job, K, T> {
    /// Begins a keyed function with a closure for [`KeyedProcessFunction::process_element`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tidewatch::*;
    /// /// Each sensor that has been silent for a minute, with its last reading.
    /// fn silent(readings: Stream<(u32, f64)>) -> Stream<(u32, Option<f64>)> {
    ///     readings
    ///         .key_by_first()
    ///         .on_record(|reading, last: &mut Option<f64>, cx| {
    ///             *last = Some(reading);
    ///             cx.set_timer(TimerName::new("silent"), cx.timestamp() + Duration::from_secs(60));
    ///             Ok(())
    ///         })
    ///         .on_timer(|_, last, cx| {
    ///             cx.collect((*cx.key(), last.take()));
    ///             Ok(())
    ///         })
    ///         .at_end_of_input(EndOfInput::StopClock)
    ///         .process_in_time_order("silent")
    /// }
    /// ```
    pub fn on_record<S, Out, R>(self, on_record: R) -> KeyedClosures<'job, K, T, S, Out, R>
    where
        R: Fn(T, &mut Option<S>, &mut KeyedContext<K, Out>) -> Result<()> + Send + Sync + 'static,
    {
        let (on_timer, on_unfired_timer, end_of_input, has_endless_timers, handles, records) =
            Default::default();
        let function = KeyedFunction {
            on_record,
            on_timer,
            on_unfired_timer,
            end_of_input,
            has_endless_timers,
            handles,
            records,
        };
        KeyedClosures { stream: self, function }
    }

    /// Keeps one record for each key, and outputs it after every record. `reduce` is given the result so far and the next
    /// record, in the order of arrival. A key's result is kept for ever.
    pub fn reduce(self, id: &str, reduce: impl Fn(T, T) -> T + Send + Sync + 'static) -> Stream<'job, T>
    where
        T: Clone,
    {
        self.on_record(reducing(reduce)).process(id)
    }

    /// Like [`reduce`](Self::reduce), but [in time order](Self::process_in_time_order).
    pub fn reduce_in_time_order(
        self,
        id: &str,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Stream<'job, T>
    where
        T: Clone,
    {
        self.on_record(reducing(reduce)).process_in_time_order(id)
    }
}

fn reducing<K, T: Clone>(
    reduce: impl Fn(T, T) -> T,
) -> impl Fn(T, &mut Option<T>, &mut KeyedContext<K, T>) -> Result<()> {
    move |record, so_far, cx| {
        let reduced = match so_far.take() {
            Some(so_far) => reduce(so_far, record),
            None => record,
        };
        cx.collect(so_far.insert(reduced).clone());
        Ok(())
    }
}

impl<'job, K: Key, T: Data, S: Data, Out: Send + 'static, R> KeyedClosures<'job, K, T, S, Out, R>
where
    R: Fn(T, &mut Option<S>, &mut KeyedContext<K, Out>) -> Result<()> + Send + Sync + 'static,
{
    /// The closure for [`KeyedProcessFunction::on_timer`].
    pub fn on_timer(
        mut self,
        on_timer: impl Fn(Timer, &mut Option<S>, &mut KeyedContext<K, Out>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.function.on_timer = Some(Box::new(on_timer));
        self
    }

    /// The closure for [`KeyedProcessFunction::on_unfired_timer`].
    pub fn on_unfired_timer(
        mut self,
        on_timer: impl Fn(Timer, &mut Option<S>, &mut KeyedContext<K, Out>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.function.on_unfired_timer = Some(Box::new(on_timer));
        self
    }

    /// Sets whether pending event timers fire when a finite input ends. By default they do.
    pub fn at_end_of_input(mut self, end_of_input: EndOfInput) -> Self {
        self.function.end_of_input = end_of_input;
        self
    }

    /// Says that a timer is [meant to set itself again for ever](KeyedProcessFunction::has_endless_timers).
    pub fn with_endless_timers(mut self) -> Self {
        self.function.has_endless_timers = true;
        self
    }

    /// Declares a state handle that the closures use.
    pub fn declare(mut self, handle: impl StateHandle + Send + Sync + 'static) -> Self {
        self.function.handles.push(Box::new(handle));
        self
    }

    /// As [`KeyedStream::process`].
    pub fn process(self, id: &str) -> Stream<'job, Out> {
        self.stream.process(id, self.function)
    }

    /// As [`KeyedStream::process_in_time_order`].
    pub fn process_in_time_order(self, id: &str) -> Stream<'job, Out> {
        self.stream.process_in_time_order(id, self.function)
    }
}

impl<K: Key, T: Data, S: Data, Out: Send + 'static, R> KeyedProcessFunction for KeyedFunction<K, T, S, Out, R>
where
    R: Fn(T, &mut Option<S>, &mut KeyedContext<K, Out>) -> Result<()> + Send + Sync + 'static,
{
    type Key = K;
    type In = T;
    type Out = Out;
    type State = S;

    #[inline]
    fn process_element(&self, record: T, state: &mut Option<S>, cx: &mut Context<Self>) -> Result<()> {
        (self.on_record)(record, state, cx)
    }

    fn on_timer(&self, timer: Timer, state: &mut Option<S>, cx: &mut Context<Self>) -> Result<()> {
        let on_timer =
            self.on_timer.as_ref().ok_or("a timer has come due, and there is no `on_timer` closure")?;
        on_timer(timer, state, cx)
    }

    fn on_unfired_timer(&self, timer: Timer, state: &mut Option<S>, cx: &mut Context<Self>) -> Result<()> {
        self.on_unfired_timer.as_ref().map_or(Ok(()), |on_timer| on_timer(timer, state, cx))
    }

    fn end_of_input(&self) -> EndOfInput {
        self.end_of_input
    }

    fn has_endless_timers(&self) -> bool {
        self.has_endless_timers
    }

    fn declare_state(&self, states: &mut States) {
        self.handles.iter().for_each(|handle| handle.declare_in(states));
    }
}

/// A window function that is being built from a closure. [`WindowedStream::on_window`] begins one.
#[must_use = "call `process` or `reduce_and_process`"]
pub struct WindowClosure<'job, K, T, Time, Out, W> {
    stream: WindowedStream<'job, K, T, Time>,
    function: WindowFunction<K, T, Time, Out, W>,
}

struct WindowFunction<K, T, Time, Out, W> {
    on_window: W,
    handles: Handles,
    types: PhantomData<fn(K, T, Time) -> Out>,
}

impl<'job, K: Key, T: Data, Time: TimeDomain> WindowedStream<'job, K, T, Time> {
    /// Begins a window function with a closure for [`ProcessWindowFunction::process`].
    pub fn on_window<Out, W>(self, on_window: W) -> WindowClosure<'job, K, T, Time, Out, W>
    where
        W: Fn(Window<Time>, &mut dyn Iterator<Item = T>, &mut WindowContext<K, Out>) -> Result<()>,
    {
        WindowClosure {
            stream: self,
            function: WindowFunction { on_window, handles: Vec::new(), types: PhantomData },
        }
    }
}

impl<'job, K: Key, T: Data, Time: TimeDomain, Out: Send + 'static, W> WindowClosure<'job, K, T, Time, Out, W>
where
    W: Fn(Window<Time>, &mut dyn Iterator<Item = T>, &mut WindowContext<K, Out>) -> Result<()>,
    W: Send + Sync + 'static,
{
    /// Declares a state handle that the closure uses.
    pub fn declare(mut self, handle: impl StateHandle + Send + Sync + 'static) -> Self {
        self.function.handles.push(Box::new(handle));
        self
    }

    /// As [`WindowedStream::process`]: the closure gets all the window's records.
    pub fn process(self, id: &str) -> Stream<'job, Out> {
        self.stream.process(id, self.function)
    }

    /// As [`WindowedStream::reduce_and_process`]: the closure gets the one reduced record.
    pub fn reduce_and_process(
        self,
        id: &str,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Stream<'job, Out>
    where
        T: Clone,
    {
        self.stream.reduce_and_process(id, reduce, self.function)
    }
}

impl<K: Key, T: 'static, Time: TimeDomain, Out: Send + 'static, W> ProcessWindowFunction
    for WindowFunction<K, T, Time, Out, W>
where
    W: Fn(Window<Time>, &mut dyn Iterator<Item = T>, &mut WindowContext<K, Out>) -> Result<()>,
    W: Send + Sync + 'static,
{
    type Key = K;
    type In = T;
    type Out = Out;
    type Time = Time;

    fn process(
        &self,
        window: Window<Time>,
        mut records: impl Iterator<Item = T>,
        cx: &mut WindowContext<K, Out>,
    ) -> Result<()> {
        (self.on_window)(window, &mut records, cx)
    }

    fn declare_state(&self, states: &mut States) {
        self.handles.iter().for_each(|handle| handle.declare_in(states));
    }
}
