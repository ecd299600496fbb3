//! Batches of elements, with their type erased so that one driver can carry them all.

use std::any::Any;

use crate::codec;
use crate::codec::Data;
use crate::element::Element;
use crate::error::Result;

pub(crate) enum Batch {
    /// A `Vec<Element<T>>`, for a receiver that shares the sender's memory.
    Values(Box<dyn Any + Send>),
    /// The same in the codec's form.
    Encoded(Vec<u8>),
}

impl Batch {
    /// Takes what the buffer holds, if anything, and leaves it with room for as much again.
    pub(crate) fn take<T: Send + 'static>(buffer: &mut Vec<Element<T>>) -> Option<Self> {
        // With few sizes, the allocator hands back a buffer that is still in the cache.
        let room = (buffer.len() + buffer.len() / 8).next_power_of_two();
        (!buffer.is_empty())
            .then(|| Self::Values(Box::new(std::mem::replace(buffer, Vec::with_capacity(room)))))
    }

    /// The elements of a batch from the same worker, whose records need no codec.
    pub(crate) fn local<T: 'static>(self) -> Result<Vec<Element<T>>> {
        let values = if let Self::Values(values) = self { values.downcast().ok() } else { None };
        Ok(*values.ok_or("it was sent a batch of another type")?)
    }

    /// The elements of a batch from a router.
    pub(crate) fn exchanged<T: Data>(self) -> Result<Vec<Element<T>>> {
        if let Self::Encoded(bytes) = &self { codec::decode(bytes) } else { self.local() }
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
