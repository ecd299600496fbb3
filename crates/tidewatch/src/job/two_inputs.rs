//! Two streams that meet in one function: connected, or joined.

use std::ops::{Bound, RangeBounds};

use super::keyed::add_keyed;
use super::{KeyedStream, Stream};
use crate::api::function::{
    CoProcessFunction, KeyedCoProcessFunction, KeyedProcessFunction, ProcessJoinFunction,
};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::operator::{CoAdapter, IntervalJoin, KeyedCoAdapter, KeyedOptions, Offset, RecordOrder};
use crate::time::element::{Either, Keyed};
use crate::time::elements::Elements;
use crate::worker::Batch;

/// Two streams of different types, for a [`CoProcessFunction`]. [`Stream::connect`] makes them.
#[must_use = "connected streams must be processed"]
pub struct ConnectedStreams<'job, A, B>(Stream<'job, A>, Stream<'job, B>);

/// Two streams with one key type, for a [`KeyedCoProcessFunction`]. [`KeyedStream::connect`] makes them.
#[must_use = "connected streams must be processed"]
pub struct KeyedConnectedStreams<'job, K, A, B>(KeyedStream<'job, K, A>, KeyedStream<'job, K, B>);

/// The two sides of an interval join, for a [`ProcessJoinFunction`]. [`KeyedStream::interval_join`] makes them.
#[must_use = "joined streams must be processed"]
pub struct JoinedStreams<'job, K, Left, Right> {
    streams: KeyedConnectedStreams<'job, K, Left, Right>,
    interval: (Bound<Offset>, Bound<Offset>),
}

impl<'job, A: Send + 'static> Stream<'job, A> {
    /// Pairs this stream with one of another type, for a function that has a method for each.
    pub fn connect<B>(self, second: Stream<'job, B>) -> ConnectedStreams<'job, A, B> {
        ConnectedStreams(self, second)
    }
}

impl<'job, K: Key, A: Data> KeyedStream<'job, K, A> {
    /// Pairs this stream with one of another type and the same keys, for a function that has a method for each.
    pub fn connect<B>(self, second: KeyedStream<'job, K, B>) -> KeyedConnectedStreams<'job, K, A, B> {
        KeyedConnectedStreams(self, second)
    }

    /// Pairs each record of this stream, the left, with those of its key in `right` whose timestamps are within an
    /// interval of its own, such as `Offset::before(minute)..=Offset::after(hour)`.
    ///
    /// A record that is behind the watermark is dropped and counted, unless its stream has
    /// [`late_records_to`](Self::late_records_to). Records are forgotten when they can meet no further partner.
    pub fn interval_join<B>(
        self,
        right: KeyedStream<'job, K, B>,
        interval: impl RangeBounds<Offset>,
    ) -> JoinedStreams<'job, K, A, B> {
        let interval = (interval.start_bound().cloned(), interval.end_bound().cloned());
        JoinedStreams { streams: self.connect(right), interval }
    }
}

impl<'job, A: Send + 'static, B: Send + 'static> ConnectedStreams<'job, A, B> {
    /// Hands each record to a function, and returns its main output.
    pub fn process<F>(self, id: &str, function: F) -> Stream<'job, F::Out>
    where
        F: CoProcessFunction<In1 = A, In2 = B>,
    {
        let Self(first, second) = self;
        let second = first.job.second_input(second.job, second.port, first.port);
        let unpack = |input| match input {
            0 => |batch: Batch| Ok(batch.local()?.map(Either::First)),
            _ => |batch: Batch| Ok(batch.local()?.map(Either::Second)),
        };
        first.add_function(id, Some(second), unpack, CoAdapter(function)).with_side_outputs()
    }

    /// Partitions both streams by a key of one type, as [`Stream::key_by`] does.
    pub fn key_by<K: Key>(
        self,
        key_of_first: impl Fn(&A) -> K + Send + Sync + 'static,
        key_of_second: impl Fn(&B) -> K + Send + Sync + 'static,
    ) -> KeyedConnectedStreams<'job, K, A, B>
    where
        A: Data,
        B: Data,
    {
        self.0.key_by(key_of_first).connect(self.1.key_by(key_of_second))
    }
}

impl<'job, K: Key, A: Data, B: Data> KeyedConnectedStreams<'job, K, A, B> {
    /// Hands records to a function as they arrive, as Flink does. Which input comes first is a race.
    pub fn process<F>(self, id: &str, function: F) -> Stream<'job, F::Out>
    where
        F: KeyedCoProcessFunction<Key = K, In1 = A, In2 = B>,
    {
        self.in_order(id, function, RecordOrder::Arrival)
    }

    /// As [`KeyedStream::process_in_time_order`]. At one instant, the first input's records come before the second's.
    pub fn process_in_time_order<F>(self, id: &str, function: F) -> Stream<'job, F::Out>
    where
        F: KeyedCoProcessFunction<Key = K, In1 = A, In2 = B>,
    {
        self.in_order(id, function, RecordOrder::Time)
    }

    fn in_order<F>(self, id: &str, function: F, order: RecordOrder) -> Stream<'job, F::Out>
    where
        F: KeyedCoProcessFunction<Key = K, In1 = A, In2 = B>,
    {
        let late_outputs = (self.0.late_output.clone(), self.1.late_output.clone());
        self.add(id, KeyedCoAdapter { function, late_outputs }, KeyedOptions::new(order))
    }

    fn add<F>(self, id: &str, function: F, options: KeyedOptions<F::In>) -> Stream<'job, F::Out>
    where
        F: KeyedProcessFunction<Key = K, In = Either<A, B>>,
    {
        let Self(KeyedStream { job, port: first, .. }, second) = self;
        let second = job.second_input(second.job, second.port, first);
        let of_first = |batch| rekeyed(batch, Either::First);
        let of_second = |batch| rekeyed(batch, Either::Second);
        add_keyed(job, id, vec![(first, of_first), (second, of_second)], function, options)
    }
}

impl<'job, K: Key, Left: Data, Right: Data> JoinedStreams<'job, K, Left, Right> {
    /// Hands each pair to a function, and returns its main output.
    pub fn process<F>(self, id: &str, function: F) -> Stream<'job, F::Out>
    where
        F: ProcessJoinFunction<Key = K, Left = Left, Right = Right>,
    {
        let KeyedConnectedStreams(left, right) = &self.streams;
        let purpose = Some("an interval join".to_owned());
        let options = KeyedOptions { purpose, ..KeyedOptions::new(RecordOrder::Arrival) };
        let late_outputs = (left.late_output.clone(), right.late_output.clone());
        match IntervalJoin::new(function, self.interval, late_outputs) {
            Ok(join) => self.streams.add(id, join, options),
            Err(cause) => left.job.failed_stream(id, cause, left.port),
        }
    }
}

fn rekeyed<K: Key, T: Data, U>(batch: Batch, wrap: fn(T) -> U) -> Result<Elements<Keyed<K, U>>> {
    Ok(batch.exchanged()?.map(|Keyed { hash, key, record }| Keyed { hash, key, record: wrap(record) }))
}
