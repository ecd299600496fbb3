//! The sink traits.

use crate::error::Result;
use crate::time::{Epoch, EventTime};
use crate::topology::Worker;

/// A destination that gets records at least once: a job that resumes from a checkpoint writes again what it had
/// written since. For exactly once, see [`TwoStepSink`](super::TwoStepSink).
///
/// Each worker that could have records for it opens its own writer.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an at-least-once sink of `{T}`",
    note = "give an exactly-once sink, such as a `FileSink` or a `KafkaSink`, to `sink_exactly_once`, and not to `sink`"
)]
pub trait Sink<T>: Send + Sync + 'static {
    /// The writer that each worker opens.
    type Writer: SinkWriter<T>;

    /// Opens a writer, on the worker that will use it.
    fn open(&self, worker: Worker) -> Result<Self::Writer>;
}

/// Writes one worker's share of a stream.
///
/// Its methods may block. That slows the whole job down to its pace, back to the sources, in bounded memory.
#[allow(unused_variables)]
pub trait SinkWriter<T>: 'static {
    /// Takes one record. It may be buffered until the next `flush`.
    fn write(&mut self, time: EventTime, record: T) -> Result<()>;

    /// Writes out any buffered records. Called after each batch.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called when this worker's records of `epoch` have all been written and flushed, and none of a later epoch.
    fn end_epoch(&mut self, epoch: Epoch) -> Result<()> {
        Ok(())
    }

    /// Ends the last epoch, after the last flush. Not called if the job fails or is stopped.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
