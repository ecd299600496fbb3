//! The source and the sink of a job under test.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::api::connector::{Collector, ReadStatus, Sink, SinkWriter, Source, SourceOutput, SourceReader};
use crate::error::Result;
use crate::job::{Job, Stream};
use crate::time::EventTime;
use crate::time::element::{Element, Marker};
use crate::time::watermark::Watermarks;
use crate::topology::Worker;
use crate::util::threads::lock;

/// A source that a [`JobHarness`](super::JobHarness) feeds by hand. Clones are the same source.
///
/// [`stream`](Self::stream) adds it to a job. To test a watermark strategy, give a clone to [`Job::source`] instead.
pub struct Input<T>(Arc<Mutex<VecDeque<Element<T>>>>);

impl<T: Send + 'static> Input<T> {
    /// A source with nothing in it.
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Adds it to a job, with only the watermarks that the harness gives it.
    pub fn stream<'job>(&self, job: &'job Job, id: &str) -> Stream<'job, T> {
        job.source(id, self.clone(), Watermarks::from_source())
    }

    pub(super) fn queue(&self) -> MutexGuard<'_, VecDeque<Element<T>>> {
        lock(&self.0)
    }
}

impl<T: Send + 'static> Default for Input<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Input<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static> Source for Input<T> {
    type Record = T;
    /// No position is needed, since the harness restarts only from a checkpoint of all that was read.
    type Position = ();
    type Reader = Self;

    fn partitions(&self) -> Result<usize> {
        Ok(1)
    }

    fn open(&self, _: usize, _: Option<()>) -> Result<Self> {
        Ok(self.clone())
    }
}

impl<T: Send + 'static> SourceReader for Input<T> {
    type Record = T;
    type Position = ();

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        let mut queue = self.queue();
        // The end stays in the queue, where the harness can see it.
        while let Some(element) = queue.pop_front_if(|next| !is_end(next)) {
            match element {
                Element::Record(time, record) => out.emit(time, record),
                Element::Marker(Marker::Watermark(watermark)) => out.advance_watermark(watermark),
                Element::Marker(_) => {}
            }
        }
        Ok(if queue.is_empty() { ReadStatus::CaughtUp } else { ReadStatus::Ended })
    }

    fn position(&self) {}
}

pub(super) fn is_end<T>(element: &Element<T>) -> bool {
    matches!(element, Element::Marker(Marker::End { .. }))
}

/// A sink that keeps each record with its timestamp. Clones share one list.
pub struct Output<T>(Collector<(EventTime, T)>);

impl<T> Output<T> {
    /// An empty output.
    pub fn new() -> Self {
        Self(Collector::new())
    }

    /// Takes the records so far, each with its timestamp.
    pub fn take(&self) -> Vec<(EventTime, T)> {
        self.0.take()
    }

    /// Takes the records so far.
    pub fn take_records(&self) -> Vec<T> {
        self.take().into_iter().map(|(_, record)| record).collect()
    }
}

impl<T> Default for Output<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Output<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Sink<T> for Output<T> {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl<T: Send + 'static> SinkWriter<T> for Output<T> {
    fn write(&mut self, time: EventTime, record: T) -> Result<()> {
        self.0.write(time, (time, record))
    }
}
