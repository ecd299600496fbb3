//! Batches of elements. Their record type is erased, so that one scheduler can carry those of every operator.

use std::any::Any;

use crate::codec::{self, Data};
use crate::error::Result;
use crate::time::elements::Elements;

pub(crate) enum Batch {
    /// `Elements<T>`, for a receiver in the same process.
    Values(Box<dyn Any + Send>),
    /// The same in MessagePack, for a receiver in another.
    Encoded(Vec<u8>),
}

impl Batch {
    /// Takes the buffer's elements, if it has any.
    pub(crate) fn take<T: Send + 'static>(buffer: &mut Elements<T>) -> Option<Self> {
        buffer.take().map(|elements| Self::Values(Box::new(elements)))
    }

    /// Unpacks a batch from the same worker, whose records need not be serializable.
    pub(crate) fn local<T: 'static>(self) -> Result<Elements<T>> {
        let values = if let Self::Values(values) = self { values.downcast().ok() } else { None };
        Ok(*values.ok_or("it was sent a batch of another type")?)
    }

    /// Unpacks a batch from a router, which may have been encoded.
    pub(crate) fn exchanged<T: Data>(self) -> Result<Elements<T>> {
        if let Self::Encoded(bytes) = &self { codec::decode(bytes) } else { self.local() }
    }
}

/// A batch that a task has sent from its output `port` to the worker `to`.
pub(crate) struct Outgoing {
    pub(crate) port: usize,
    pub(crate) to: usize,
    pub(crate) batch: Batch,
}

/// Collects the batches that a task sends in one step.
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
