//! A job as tasks that pass batches, with no threads and no timely.
//!
//! A [`Plan`] lists the job's nodes. Each worker opens a [`Task`] for each node, and its [`Crew`] decides when a
//! task may run: epochs, credits and pacing all live here. A driver only carries messages and wakes tasks.

mod batch;
mod credits;
mod crew;
mod host;
mod inbox;
mod inlet;
mod operate;
mod plan;
mod read;
mod route;
mod write;

pub(crate) use batch::{Batch, Outbox, Outgoing};
pub(crate) use crew::{Control, Crew};
pub(crate) use host::Wake;
pub(crate) use inlet::Inlet;
pub(crate) use operate::OperatorTask;
pub(crate) use plan::{Node, Plan, Port, Role, Setup};
pub(crate) use read::SourceTask;
pub(crate) use route::{KeySelector, RouterTask};
pub(crate) use write::SinkTask;

use crate::error::{Error, Result};
use crate::report::Counts;
use crate::time::{Epoch, EventTime, ProcessingTime};

/// One node's work on one worker.
pub(crate) trait Task {
    /// Takes the next batch from one of its senders. Never called after a step that was [`Step::Unfinished`].
    fn accept(&mut self, _lane: usize, _batch: Batch) -> Result<(), Error> {
        Ok(())
    }

    /// Does a bounded amount of work, and puts at most one batch for each receiver in the outbox.
    fn step(&mut self, outbox: &mut Outbox) -> Result<Step, Error>;

    fn end_epoch(&mut self, _epoch: Epoch) -> Result<(), Error> {
        Ok(())
    }

    /// For a source: the lowest watermark among its partitions that have a backlog.
    fn pace(&self) -> Option<EventTime> {
        None
    }

    /// For a source: the lowest pace among all the sources whose records meet its own.
    fn keep_pace_with(&mut self, _slowest: EventTime) {}

    fn counts(&self) -> Counts;
}

pub(crate) enum Step {
    /// Part of the accepted batch is still to do.
    Unfinished,
    /// Ready for a batch or for the epoch's end. Without either, it wants another step at `again_at`.
    Ready { again_at: Option<ProcessingTime> },
    /// Its input has ended, and it has passed that on.
    Finished,
}
