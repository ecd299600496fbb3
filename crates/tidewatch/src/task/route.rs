//! The task that sends records to other workers.

use std::sync::Arc;

use super::{Batch, Inlet, Outbox, Outgoing, Setup, Step, Task};
use crate::codec::{self, Data};
use crate::element::{Announcement, Element, Keyed, Mark};
use crate::error::{Error, Result};
use crate::key::{Key, KeyHasher};
use crate::report::Counts;
use crate::time::EventTime;

/// Decides which workers get a record.
pub(crate) trait Routing<T> {
    type Out: Data;

    /// How many of the job's workers it sends to.
    fn receivers(&self, workers: usize) -> usize {
        workers
    }

    /// A mark that comes before all else.
    fn first_mark(&self) -> Option<Mark> {
        None
    }

    fn route(&mut self, time: EventTime, record: T, to: &mut [Vec<Element<Self::Out>>]) -> Result<(), Error>;

    /// The mark that every receiver gets in place of this one.
    fn pass(&mut self, mark: Mark) -> Option<Mark> {
        Some(mark)
    }
}

pub(crate) type KeySelector<T, K> = Arc<dyn Fn(&T) -> K + Send + Sync>;

pub(crate) struct ByKey<T, K>(pub(crate) KeySelector<T, K>, pub(crate) KeyHasher);

impl<T: Data, K: Key> Routing<T> for ByKey<T, K> {
    type Out = Keyed<K, T>;

    #[inline]
    fn route(&mut self, time: EventTime, record: T, to: &mut [Vec<Element<Self::Out>>]) -> Result<(), Error> {
        let key = (self.0)(&record);
        let hash = self.1.hash(&key).map_err(|cause| Error::new(cause).for_key(&key))?;
        to[hash.worker(to.len())].push(Element::Record(time, Keyed { hash, key, record }));
        Ok(())
    }
}

/// Gathers a stream on one worker, which puts its records in one order.
pub(crate) struct ToFirst;

impl<T: Data> Routing<T> for ToFirst {
    type Out = T;

    fn receivers(&self, _: usize) -> usize {
        1
    }

    fn route(&mut self, time: EventTime, record: T, to: &mut [Vec<Element<T>>]) -> Result<(), Error> {
        to[0].push(Element::Record(time, record));
        Ok(())
    }
}

/// Broadcasts a gathered stream. No record is made due before one that some receiver may already have handled.
pub(crate) struct ToAll {
    holds_time: bool,
    earliest_due: EventTime,
    latest_due: EventTime,
    /// From then on the receivers' time may be ahead of this stream's.
    has_idled: bool,
}

impl ToAll {
    pub(crate) fn new(holds_time: bool) -> Self {
        Self { holds_time, earliest_due: EventTime::MIN, latest_due: EventTime::MIN, has_idled: false }
    }
}

impl<T: Data + Clone> Routing<T> for ToAll {
    type Out = Announcement<T>;

    fn first_mark(&self) -> Option<Mark> {
        (!self.holds_time).then_some(Mark::Idle)
    }

    fn route(&mut self, time: EventTime, record: T, to: &mut [Vec<Element<Self::Out>>]) -> Result<(), Error> {
        let due = time.max(self.earliest_due).max(if self.has_idled { self.latest_due } else { time });
        self.latest_due = self.latest_due.max(due);
        let copies = std::iter::repeat_n(Announcement { due, record }, to.len());
        to.iter_mut().zip(copies).for_each(|(buffer, copy)| buffer.push(Element::Record(time, copy)));
        Ok(())
    }

    fn pass(&mut self, mark: Mark) -> Option<Mark> {
        match mark {
            Mark::End { .. } if !self.holds_time => return Some(Mark::End { latest: EventTime::MIN }),
            Mark::Watermark(watermark) => self.earliest_due = watermark.just_after(),
            Mark::Idle => self.has_idled = true,
            Mark::Active | Mark::End { .. } => {}
        }
        self.holds_time.then_some(mark)
    }
}

pub(crate) struct RouterTask<T, R: Routing<T>> {
    inlet: Inlet<T>,
    routing: R,
    by_worker: Vec<Vec<Element<R::Out>>>,
    encode: bool,
    counts: Counts,
}

impl<T, R: Routing<T>> RouterTask<T, R> {
    pub(crate) fn new(setup: &Setup, inlet: Inlet<T>, routing: R) -> Self {
        let buffer = |_| routing.first_mark().map(Element::Mark).into_iter().collect();
        let by_worker = (0..routing.receivers(setup.worker.count)).map(buffer).collect();
        Self { inlet, routing, by_worker, encode: setup.encode_exchanges, counts: Counts::default() }
    }
}

impl<T: 'static, R: Routing<T>> Task for RouterTask<T, R> {
    fn accept(&mut self, lane: usize, batch: Batch) -> Result<(), Error> {
        Ok(self.inlet.accept(lane, batch)?)
    }

    fn step(&mut self, outbox: &mut Outbox) -> Result<Step, Error> {
        let mut step = Step::Ready { again_at: None };
        for element in &mut self.inlet {
            match element {
                Element::Record(time, record) => {
                    self.routing.route(time, record, &mut self.by_worker)?;
                    self.counts.records += 1;
                }
                Element::Mark(mark) => {
                    let Some(mark) = self.routing.pass(mark) else { continue };
                    self.by_worker.iter_mut().for_each(|buffer| buffer.push(Element::Mark(mark)));
                    if matches!(mark, Mark::End { .. }) {
                        step = Step::Finished;
                    }
                }
            }
        }
        for (to, buffer) in self.by_worker.iter_mut().enumerate() {
            let batch = if self.encode && !buffer.is_empty() {
                Some(Batch::Encoded(codec::encode(&std::mem::take(buffer))?))
            } else {
                Batch::take(buffer)
            };
            outbox.batches.extend(batch.map(|batch| Outgoing { port: 0, to, batch }));
        }
        Ok(step)
    }

    fn counts(&self) -> Counts {
        self.counts.clone()
    }
}
