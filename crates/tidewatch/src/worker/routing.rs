//! Partitioning: which workers get a record.

use std::sync::Arc;

use crate::codec::Data;
use crate::error::{Error, Result};
use crate::key::{Key, KeyHash, KeyHasher};
use crate::time::EventTime;
use crate::time::element::{BroadcastRecord, Keyed, Marker};
use crate::time::elements::{Elements, RecordRun};

/// A router's strategy, like Flink's `StreamPartitioner`.
pub(crate) trait Routing<T> {
    type Out: Data;

    /// How many of the job's workers the router sends to.
    fn receivers(&self, workers: usize) -> usize {
        workers
    }

    /// A marker to send before anything else.
    fn first_mark(&self) -> Option<Marker> {
        None
    }

    fn route(&mut self, run: RecordRun<T>, to: &mut [Elements<Self::Out>]) -> Result<(), Error>;

    /// The marker that every receiver gets in place of this one.
    fn pass(&mut self, mark: Marker) -> Option<Marker> {
        Some(mark)
    }
}

pub(crate) type KeySelector<T, K> = Arc<dyn Fn(&T) -> K + Send + Sync>;

/// Keys are hashed this many at a time, so that their records are still in the first cache when they are moved.
const HASHED_TOGETHER: usize = 128;

/// Sends each record to the worker that owns its key.
pub(crate) struct ByKey<T, K> {
    key_of: KeySelector<T, K>,
    keys: Vec<K>,
    hasher: KeyHasher,
}

impl<T, K> ByKey<T, K> {
    pub(crate) fn new(key_of: KeySelector<T, K>) -> Self {
        Self { key_of, keys: Vec::new(), hasher: KeyHasher::default() }
    }
}

impl<T: Data, K: Key> Routing<T> for ByKey<T, K> {
    type Out = Keyed<K, T>;

    fn route(&mut self, mut run: RecordRun<T>, to: &mut [Elements<Self::Out>]) -> Result<(), Error> {
        while run.len() > 0 {
            let part = run.first(HASHED_TOGETHER);
            self.keys.extend(part.as_slice().iter().map(|(_, record)| (self.key_of)(record)));
            let hashes = self.hasher.hash_all(self.keys.iter())?;
            send(
                part.zip(self.keys.drain(..)).map(|((time, record), key)| (time, (key, record))),
                hashes,
                to,
            );
        }
        Ok(())
    }
}

/// Sends each pair to the worker that owns its first part, which becomes the key.
#[derive(Default)]
pub(crate) struct ByFirst(KeyHasher);

impl<T: Data, K: Key> Routing<(K, T)> for ByFirst {
    type Out = Keyed<K, T>;

    fn route(&mut self, mut run: RecordRun<(K, T)>, to: &mut [Elements<Self::Out>]) -> Result<(), Error> {
        while run.len() > 0 {
            let part = run.first(HASHED_TOGETHER);
            let hashes = self.0.hash_all(part.as_slice().iter().map(|(_, (key, _))| key))?;
            send(part, hashes, to);
        }
        Ok(())
    }
}

#[inline(always)]
fn send<K, T>(
    mut pairs: impl Iterator<Item = (EventTime, (K, T))>,
    hashes: impl Iterator<Item = KeyHash>,
    to: &mut [Elements<Keyed<K, T>>],
) {
    for hash in hashes {
        to[hash.worker(to.len())]
            .push_next(|| pairs.next().map(|(time, (key, record))| (time, Keyed { hash, key, record })));
    }
}

/// Gathers a stream on one worker, which puts its records in one order.
pub(crate) struct ToFirst;

impl<T: Data> Routing<T> for ToFirst {
    type Out = T;

    fn receivers(&self, _: usize) -> usize {
        1
    }

    fn route(&mut self, run: RecordRun<T>, to: &mut [Elements<T>]) -> Result<(), Error> {
        to[0].append(run);
        Ok(())
    }
}

/// Broadcasts a stream that [`ToFirst`] has put in one order. No record is made due before one that some receiver may
/// already have handled, so all receivers handle them in the same order.
pub(crate) struct ToAll {
    holds_time: bool,
    earliest_due: EventTime,
    latest_due: EventTime,
}

impl ToAll {
    pub(crate) fn new(holds_time: bool) -> Self {
        Self { holds_time, earliest_due: EventTime::MIN, latest_due: EventTime::MIN }
    }
}

impl<T: Data + Clone> Routing<T> for ToAll {
    type Out = BroadcastRecord<T>;

    fn first_mark(&self) -> Option<Marker> {
        (!self.holds_time).then_some(Marker::Idle)
    }

    fn route(&mut self, run: RecordRun<T>, to: &mut [Elements<Self::Out>]) -> Result<(), Error> {
        for (time, record) in run {
            let due = time.max(self.earliest_due);
            self.latest_due = self.latest_due.max(due);
            let copies = std::iter::repeat_n(BroadcastRecord { due, record }, to.len());
            to.iter_mut().zip(copies).for_each(|(buffer, copy)| buffer.push(time, copy));
        }
        Ok(())
    }

    fn pass(&mut self, mark: Marker) -> Option<Marker> {
        match mark {
            Marker::End { .. } if !self.holds_time => return Some(Marker::End { latest: EventTime::MIN }),
            Marker::Watermark(watermark) => self.earliest_due = self.earliest_due.max(watermark.just_after()),
            // The receivers' event time now goes on without this stream.
            Marker::Idle => self.earliest_due = self.earliest_due.max(self.latest_due),
            Marker::Active | Marker::Proven(_) | Marker::PastStalls(_) | Marker::End { .. } => {}
        }
        self.holds_time.then_some(mark)
    }
}
