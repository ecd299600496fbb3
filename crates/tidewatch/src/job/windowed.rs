//! A stream that is cut into windows.

use std::marker::PhantomData;
use std::time::Duration;

use super::{KeyedStream, Stream};
use crate::api::function::{AllRecords, EndOfInput, ProcessWindowFunction, SideOutput};
use crate::api::handle::AggregateFunction;
use crate::codec::Data;
use crate::key::Key;
use crate::operator::window::{
    Aggregated, EmitResult, EveryRecord, Reduced, WindowAdapter, WindowStrategy, Windows,
};
use crate::operator::{KeyedOptions, RecordOrder};
use crate::time::{EventTime, TimeDomain};

/// A keyed stream that is cut into windows. [`KeyedStream::window`] or [`Stream::window_all`] makes one.
///
/// An event-time window fires when the watermark reaches its last millisecond. A record whose windows have all gone is
/// dropped and [counted](crate::Counts::dropped_late_records).
#[must_use = "a windowed stream must be processed"]
pub struct WindowedStream<'job, K, T, Time = EventTime> {
    stream: KeyedStream<'job, K, T>,
    windows: Windows<T, Time>,
    lateness: Duration,
    order: RecordOrder,
    end_of_input: EndOfInput,
}

impl<'job, K: Key, T: Data> KeyedStream<'job, K, T> {
    /// Cuts each key's records into windows.
    pub fn window<Time>(self, windows: Windows<T, Time>) -> WindowedStream<'job, K, T, Time> {
        let (lateness, order, end_of_input) = (Duration::ZERO, RecordOrder::Arrival, EndOfInput::default());
        WindowedStream { stream: self, windows, lateness, order, end_of_input }
    }
}

impl<'job, T: Data> Stream<'job, T> {
    /// Cuts all the records into windows, on one worker.
    pub fn window_all<Time>(self, windows: Windows<T, Time>) -> WindowedStream<'job, AllRecords, T, Time> {
        self.key_by(|_| AllRecords).window(windows)
    }
}

impl<K: Key, T: Data> WindowedStream<'_, K, T, EventTime> {
    /// Keeps each window for `lateness` after it fires. A late record then fires it again, with all its records.
    pub fn allowed_lateness(self, lateness: Duration) -> Self {
        Self { lateness, ..self }
    }

    /// Sends the records that would be dropped to a side output.
    pub fn late_records_to(self, side: &SideOutput<T, impl AsRef<str>>) -> Self {
        Self { stream: self.stream.late_records_to(side), ..self }
    }

    /// Adds records to their windows in time order, and not as they arrive. A window function then gets them sorted, and
    /// a `reduce` that depends on order gives the same answer in a replay.
    ///
    /// A session then fires before the record that comes exactly a gap after its last, which starts a new one
    /// unless lateness is allowed.
    pub fn in_time_order(self) -> Self {
        Self { order: RecordOrder::Time, ..self }
    }
}

impl<'job, K: Key, T: Data, Time: TimeDomain> WindowedStream<'job, K, T, Time> {
    /// Sets whether the windows that are open when a finite input ends are fired. By default they are, on either clock.
    pub fn at_end_of_input(self, end_of_input: EndOfInput) -> Self {
        Self { end_of_input, ..self }
    }

    /// Keeps each window's records, in memory or on disk, and hands them to a function when it fires.
    pub fn process<F>(self, id: &str, function: F) -> Stream<'job, F::Out>
    where
        F: ProcessWindowFunction<Key = K, In = T, Time = Time>,
    {
        self.add(id, "every record", EveryRecord::new(), function)
    }

    /// Keeps one record for each window, and outputs it. `reduce` is given the result so far and the next record.
    pub fn reduce(self, id: &str, reduce: impl Fn(T, T) -> T + Send + Sync + 'static) -> Stream<'job, T>
    where
        T: Clone,
    {
        self.reduce_and_process(id, reduce, EmitResult(PhantomData))
    }

    /// Like [`reduce`](Self::reduce), but hands the result to a function, which knows the key and the window.
    pub fn reduce_and_process<F>(
        self,
        id: &str,
        reduce: impl Fn(T, T) -> T + Send + Sync + 'static,
        function: F,
    ) -> Stream<'job, F::Out>
    where
        T: Clone,
        F: ProcessWindowFunction<Key = K, In = T, Time = Time>,
    {
        self.add(id, "a reduced record", Reduced(reduce), function)
    }

    /// Keeps an accumulator for each window, and outputs its result.
    pub fn aggregate<A>(self, id: &str, aggregate: A) -> Stream<'job, A::Out>
    where
        A: AggregateFunction<In = T, Accumulator: Data, Out: Send + 'static>,
    {
        self.aggregate_and_process(id, aggregate, EmitResult(PhantomData))
    }

    /// Like [`aggregate`](Self::aggregate), but hands the result to a function, which knows the key and the window.
    pub fn aggregate_and_process<A, F>(self, id: &str, aggregate: A, function: F) -> Stream<'job, F::Out>
    where
        A: AggregateFunction<In = T, Accumulator: Data>,
        F: ProcessWindowFunction<Key = K, In = A::Out, Time = Time>,
    {
        self.add(id, "an accumulator", Aggregated(aggregate), function)
    }

    /// `kept` describes the strategy. Checkpoints store it in the operator's purpose, so its words must not change.
    fn add<C, F>(self, id: &str, kept: &str, strategy: C, function: F) -> Stream<'job, F::Out>
    where
        C: WindowStrategy<T>,
        F: ProcessWindowFunction<Key = K, In = C::Item, Time = Time>,
    {
        let Self { stream, windows, lateness, order, end_of_input } = self;
        let bounds = match windows.purpose() {
            Ok(bounds) => bounds,
            Err(cause) => return stream.job.failed_stream(id, cause, stream.port),
        };
        // Lateness is in the purpose: a longer one could reopen a removed window, without its records.
        let purpose = Some(format!("{bounds}, keeping {kept}, with {} ms of lateness", lateness.as_millis()));
        let late_output = stream.late_output.clone();
        let windowing = WindowAdapter { windows, strategy, function, lateness, late_output, end_of_input };
        stream.add(id, windowing, KeyedOptions { purpose, drains: true, ..KeyedOptions::new(order) })
    }
}
