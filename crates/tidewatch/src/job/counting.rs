//! Windows of a number of records.

use std::marker::PhantomData;

use super::{KeyedStream, Stream};
use crate::api::function::{Context, KeyedContext, KeyedProcessFunction};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::operator::{KeyedOptions, RecordOrder};

/// Each key's records, in windows of a fixed number. [`KeyedStream::count_window`] makes them.
///
/// A window's output has the timestamp of the record that completes it. As in Flink, one that is never completed never
/// fires. Its records are one value, which is written whole when it changes, so keep windows to some thousands.
#[must_use = "count windows must be processed"]
pub struct CountWindows<'job, K, T> {
    stream: KeyedStream<'job, K, T>,
    size: usize,
    slide: usize,
    order: RecordOrder,
}

impl<'job, K: Key, T: Data> KeyedStream<'job, K, T> {
    /// Cuts each key's records into windows of `size` records, one after another.
    pub fn count_window(self, size: usize) -> CountWindows<'job, K, T> {
        CountWindows { stream: self, size, slide: size, order: RecordOrder::Arrival }
    }
}

impl<'job, K: Key, T: Data> CountWindows<'job, K, T> {
    /// Fires after every `slide` records, with the last `size` of them. So the first windows may have fewer.
    pub fn sliding_by(self, slide: usize) -> Self {
        Self { slide, ..self }
    }

    /// Counts records [in time order](KeyedStream::process_in_time_order), and not as they arrive.
    pub fn in_time_order(self) -> Self {
        Self { order: RecordOrder::Time, ..self }
    }

    /// Hands each window's records, oldest first, to a closure.
    pub fn process<Out: Send + 'static>(
        self,
        id: &str,
        on_window: impl Fn(&[T], &mut KeyedContext<K, Out>) -> Result<()> + Send + Sync + 'static,
    ) -> Stream<'job, Out> {
        let Self { stream, size, slide, order } = self;
        if size == 0 || slide == 0 {
            return stream.job.failed_stream(
                id,
                "a count window's size and slide must be at least 1".into(),
                stream.port,
            );
        }
        // Checkpoints store the purpose, so its words must not change.
        let purpose = Some(format!("windows of {size} records, every {slide}"));
        let function = Counting { size, slide, on_window, types: PhantomData };
        stream.add(id, function, KeyedOptions { purpose, ..stream.options(order) })
    }

    /// Outputs one record for each window. `reduce` is given the result so far and the next record.
    pub fn reduce(self, id: &str, reduce: impl Fn(T, T) -> T + Send + Sync + 'static) -> Stream<'job, T>
    where
        T: Clone,
    {
        self.process(id, move |records, cx| {
            records.iter().cloned().reduce(&reduce).into_iter().for_each(|reduced| cx.collect(reduced));
            Ok(())
        })
    }
}

struct Counting<K, T, Out, W> {
    size: usize,
    slide: usize,
    on_window: W,
    types: PhantomData<fn(K, T) -> Out>,
}

impl<K: Key, T: Data, Out: Send + 'static, W> KeyedProcessFunction for Counting<K, T, Out, W>
where
    W: Fn(&[T], &mut KeyedContext<K, Out>) -> Result<()> + Send + Sync + 'static,
{
    type Key = K;
    type In = T;
    type Out = Out;
    /// How many records have come since the last window fired, and those that are in the next.
    type State = (usize, Vec<T>);

    fn process_element(
        &self,
        record: T,
        state: &mut Option<Self::State>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let (count, records) = state.get_or_insert_default();
        *count += 1;
        if self.slide.saturating_sub(*count) < self.size {
            records.push(record);
        }
        if *count >= self.slide {
            (self.on_window)(records, cx)?;
            records.drain(..records.len().saturating_sub(self.size.saturating_sub(self.slide)));
            *count = 0;
            state.take_if(|(_, records)| records.is_empty());
        }
        Ok(())
    }
}
