//! Batches of elements, with their type erased so that one driver can carry them all.

use std::any::Any;

use crate::element::Element;

pub(crate) enum Batch {
    /// A `Vec<Element<T>>`, for a receiver that shares the sender's memory.
    Values(Box<dyn Any + Send>),
    /// The same in the codec's form.
    Encoded(Vec<u8>),
}

impl Batch {
    /// Takes what the buffer holds, if anything, and leaves it with room for as much again.
    pub(crate) fn take<T: Send + 'static>(buffer: &mut Vec<Element<T>>) -> Option<Self> {
        let room = buffer.len() + buffer.len() / 8;
        (room > 0).then(|| Self::Values(Box::new(std::mem::replace(buffer, Vec::with_capacity(room)))))
    }
}

pub(crate) struct Outgoing {
    pub(crate) port: usize,
    pub(crate) to: usize,
    pub(crate) batch: Batch,
}

pub(crate) struct Outbox {
    worker: usize,
    pub(super) batches: Vec<Outgoing>,
}

impl Outbox {
    pub(super) fn new(worker: usize) -> Self {
        Self { worker, batches: Vec::new() }
    }

    /// Sends a batch, if there is one, to the next task on this worker.
    pub(super) fn pass_on(&mut self, port: usize, batch: Option<Batch>) {
        self.batches.extend(batch.map(|batch| Outgoing { port, to: self.worker, batch }));
    }
}
