//! The task that sends records to other workers, and watermarks to all of them.

use super::{Task, TaskStep};
use crate::codec::{self, RoundTrips};
use crate::error::{Error, Result};
use crate::metrics::TaskMetrics;
use crate::report::Counts;
use crate::time::element::Marker;
use crate::time::elements::Elements;
use crate::topology::WorkerLayout;
use crate::worker::batch::{Batch, Outbox, Outgoing};
use crate::worker::context::TaskContext;
use crate::worker::input_gate::{Input, InputGate};
use crate::worker::routing::Routing;

/// Caps the room reserved for each element, so that one huge record doesn't size the next batch's buffer.
const MOST_ROOM_BYTES: usize = 1024;

pub(crate) struct RouterTask<T, R: Routing<T>> {
    gate: InputGate<T>,
    routing: R,
    by_worker: Vec<Elements<R::Out>>,
    encodes_all: bool,
    is_checkpointed: bool,
    round_trips: RoundTrips,
    layout: WorkerLayout,
    /// The size in the last encoded batch, by which the next one's buffer is reserved.
    bytes_per_element: usize,
    counts: Counts,
}

impl<T, R: Routing<T>> RouterTask<T, R> {
    pub(crate) fn new(context: &TaskContext, gate: InputGate<T>, routing: R) -> Self {
        let buffer = |_| Elements {
            records: Vec::new(),
            markers: Vec::from_iter(routing.first_mark().map(|mark| (0, mark))),
        };
        let by_worker = (0..routing.receivers(context.worker.count)).map(buffer).collect();
        Self {
            gate,
            routing,
            by_worker,
            encodes_all: context.job.plan.encode_exchanges,
            is_checkpointed: context.job.checkpointing,
            round_trips: RoundTrips::default(),
            layout: context.job.plan.layout,
            bytes_per_element: 0,
            counts: Counts::default(),
        }
    }
}

impl<T: 'static, R: Routing<T>> Task for RouterTask<T, R> {
    fn accept(&mut self, channel: usize, batch: Batch) -> Result<(), Error> {
        Ok(self.gate.accept(channel, batch)?)
    }

    fn step(&mut self, outbox: &mut Outbox) -> Result<TaskStep, Error> {
        let mut step = TaskStep::Ready { again_at: None };
        while let Some(input) = self.gate.next_input() {
            match input {
                Input::Records(run) => {
                    self.counts.records += run.len() as u64;
                    self.routing.route(run, &mut self.by_worker)?;
                }
                Input::Marker(mark) => {
                    let Some(mark) = self.routing.pass(mark) else { continue };
                    self.by_worker.iter_mut().for_each(|buffer| buffer.mark(mark));
                    if matches!(mark, Marker::End { .. }) {
                        step = TaskStep::Finished;
                    }
                }
            }
        }
        for (to, buffer) in self.by_worker.iter_mut().enumerate() {
            let encodes = self.encodes_all || !self.layout.is_local(to);
            // A checkpoint may store any record, so a type that can't be stored is refused now and not at some busy
            // moment.
            if encodes || self.is_checkpointed && self.round_trips.is_eager() {
                self.round_trips.check_records(buffer.records.iter().map(|(_, record)| record))?;
            }
            let batch = if encodes && !buffer.is_empty() {
                let count = buffer.records.len() + buffer.markers.len();
                let mut encoded = Vec::with_capacity(count * self.bytes_per_element);
                codec::append(&mut encoded, buffer)?;
                self.bytes_per_element = (encoded.len() / count * 9 / 8).min(MOST_ROOM_BYTES);
                buffer.records.clear();
                buffer.markers.clear();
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

    fn metrics(&mut self) -> TaskMetrics {
        TaskMetrics { outputs: vec![self.counts.records], ..TaskMetrics::default() }
    }
}
