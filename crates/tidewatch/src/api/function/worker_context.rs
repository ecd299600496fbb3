//! What a function keeps on one worker.

use std::any::{Any, type_name};

use crate::error::Result;
use crate::topology::Worker;

/// Holds a function's connections and caches on one worker. Nothing here is keyed state, or is checkpointed.
pub struct WorkerContext {
    pub(super) worker: Worker,
    pub(super) kept: Vec<Box<dyn Any>>,
}

impl WorkerContext {
    /// This worker's number, from 0.
    pub fn index(&self) -> usize {
        self.worker.index
    }

    /// How many workers the job has.
    pub fn count(&self) -> usize {
        self.worker.count
    }

    /// Keeps a value for later callbacks, in place of any earlier one of its type. It need not be `Send`.
    pub fn keep<T: 'static>(&mut self, value: T) {
        self.kept.retain(|kept| !kept.is::<T>());
        self.kept.push(Box::new(value));
    }

    /// The kept value of this type.
    ///
    /// # Errors
    /// If no value of this type was kept.
    pub fn kept<T: 'static>(&mut self) -> Result<&mut T> {
        let found = self.kept.iter_mut().find_map(|kept| kept.downcast_mut());
        found.ok_or_else(|| format!("no `{}` was kept: call `keep` in `open`", type_name::<T>()).into())
    }
}
