//! The task that sends records to other workers.

use super::routing::Routing;
use super::{Batch, Inlet, Outbox, Outgoing, Setup, Step, Task};
use crate::codec::{self, RoundTrips};
use crate::element::{Element, Mark};
use crate::error::{Error, Result};
use crate::reading::Reading;
use crate::report::Counts;
use crate::worker::Layout;

/// For each element. One huge record must not set the room for a whole batch.
const MOST_ROOM_BYTES: usize = 1024;

pub(crate) struct RouterTask<T, R: Routing<T>> {
    inlet: Inlet<T>,
    routing: R,
    by_worker: Vec<Vec<Element<R::Out>>>,
    encodes_all: bool,
    is_checkpointed: bool,
    round_trips: RoundTrips,
    layout: Layout,
    /// As last encoded, so that the next batch is not copied again and again as it grows.
    bytes_an_element: usize,
    counts: Counts,
}

impl<T, R: Routing<T>> RouterTask<T, R> {
    pub(crate) fn new(setup: &Setup, inlet: Inlet<T>, routing: R) -> Self {
        let buffer = |_| routing.first_mark().map(Element::Mark).into_iter().collect();
        let by_worker = (0..routing.receivers(setup.worker.count)).map(buffer).collect();
        Self {
            inlet,
            routing,
            by_worker,
            encodes_all: setup.encode_exchanges,
            is_checkpointed: setup.checkpointing,
            round_trips: RoundTrips::default(),
            layout: setup.layout,
            bytes_an_element: 0,
            counts: Counts::default(),
        }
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
            let encodes = self.encodes_all || !self.layout.is_local(to);
            // A checkpoint may store any record, so a type that can't be is refused at once and not at some busy moment.
            if encodes || self.is_checkpointed && self.round_trips.is_eager() {
                self.round_trips.check_records(buffer.iter().filter_map(Element::record))?;
            }
            let batch = if encodes && !buffer.is_empty() {
                let mut encoded = Vec::with_capacity(buffer.len() * self.bytes_an_element);
                codec::append(&mut encoded, buffer)?;
                self.bytes_an_element = (encoded.len() / buffer.len() * 9 / 8).min(MOST_ROOM_BYTES);
                buffer.clear();
                Some(Batch::Encoded(encoded))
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

    fn reading(&mut self) -> Reading {
        Reading { outputs: vec![self.counts.records], ..Reading::default() }
    }
}
