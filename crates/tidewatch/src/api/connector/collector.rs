//! A sink that keeps records in memory.

use std::sync::{Arc, Mutex};

use super::{Sink, SinkWriter};
use crate::error::Result;
use crate::time::EventTime;
use crate::topology::Worker;
use crate::util::threads::lock;

/// Gathers a stream's records for the program that runs the job. Clones share one list.
///
/// Records from one worker, and so those of one key, keep their order.
pub struct Collector<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collector<T> {
    /// An empty collector.
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Takes the records gathered so far. It may be called while the job runs.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl<T> Default for Collector<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Collector<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static> Sink<T> for Collector<T> {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl<T: Send + 'static> SinkWriter<T> for Collector<T> {
    fn write(&mut self, _: EventTime, record: T) -> Result<()> {
        lock(&self.0).push(record);
        Ok(())
    }
}
