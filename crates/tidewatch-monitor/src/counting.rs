//! Counts the lines on their way to the caller's sink.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use tidewatch::connector::{Sink, SinkWriter};
use tidewatch::{Epoch, EventTime, Result, Worker};

use crate::outcome::{Decision, Line, Outcome, Rejection};

pub(crate) type Totals = Arc<Mutex<BTreeMap<Outcome, u64>>>;

/// Decisions and rejections are two streams that end in the one sink, which saves merging them.
pub(crate) struct Counting<S> {
    pub(crate) sink: Arc<S>,
    pub(crate) totals: Totals,
}

impl From<Decision> for Line {
    fn from(decision: Decision) -> Self {
        Self::Decision(decision)
    }
}

impl From<Box<Rejection>> for Line {
    fn from(rejection: Box<Rejection>) -> Self {
        Self::Rejection(rejection)
    }
}

impl<T: Into<Line>, S: Sink<Line>> Sink<T> for Counting<S> {
    type Writer = CountingWriter<S::Writer>;

    fn open(&self, worker: Worker) -> Result<Self::Writer> {
        Ok(CountingWriter {
            writer: self.sink.open(worker)?,
            counts: BTreeMap::new(),
            totals: Arc::clone(&self.totals),
        })
    }
}

pub(crate) struct CountingWriter<W> {
    writer: W,
    counts: BTreeMap<Outcome, u64>,
    totals: Totals,
}

impl<T: Into<Line>, W: SinkWriter<Line>> SinkWriter<T> for CountingWriter<W> {
    #[inline]
    fn write(&mut self, time: EventTime, line: T) -> Result<()> {
        let line = line.into();
        *self.counts.entry(line.outcome()).or_default() += 1;
        self.writer.write(time, line)
    }

    fn flush(&mut self) -> Result<()> {
        self.writer.flush()
    }

    fn end_epoch(&mut self, epoch: Epoch) -> Result<()> {
        self.writer.end_epoch(epoch)
    }

    fn close(&mut self) -> Result<()> {
        let mut totals = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        self.counts.iter().for_each(|(&outcome, count)| *totals.entry(outcome).or_default() += count);
        drop(totals);
        self.writer.close()
    }
}
