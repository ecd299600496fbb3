//! A job as tasks that pass batches, with no threads and no timely.
//!
//! A [`Plan`] lists the job's nodes. Each worker opens a [`Task`] for each node, and its [`Crew`] decides when a
//! task may run: epochs, credits and pacing all live here. A driver only carries messages and wakes tasks.

mod batch;
mod bell;
#[cfg(feature = "async")]
mod call;
mod credits;
mod crew;
mod holdups;
mod host;
mod inbox;
mod inlet;
mod launch;
mod operate;
mod partition;
mod plan;
mod read;
mod roster;
mod route;
mod routing;
mod shared;
mod signal;
mod stage;
mod station;
mod tempo;
mod write;

pub(crate) use batch::{Batch, Outbox, Outgoing};
#[cfg(feature = "async")]
pub(crate) use call::CallTask;
pub(crate) use crew::Crew;
pub(crate) use host::Wake;
pub(crate) use inlet::{Inlet, OnStall, Unpack};
pub(crate) use launch::{Launch, Setup};
pub(crate) use operate::OperatorTask;
pub(crate) use plan::{Node, Plan, Port, Role, Route};
pub(crate) use read::SourceTask;
pub(crate) use route::RouterTask;
pub(crate) use routing::{ByKey, KeySelector, ToAll, ToFirst};
pub(crate) use signal::{Command, Control, NodeCut, Signal};
pub(crate) use stage::StagingTask;
pub(crate) use station::{Answer, Question, Station};
pub(crate) use write::SinkTask;

use self::tempo::{Guidance, Standing};
use crate::error::{Error, Result};
use crate::reading::{HasKeys, Reading};
use crate::report::Counts;
use crate::storage::snapshot::Part;
use crate::time::{Epoch, ProcessingTime};

/// One node's work on one worker.
pub(crate) trait Task {
    /// Takes the next batch from one of its senders. Never called after a step that was [`Step::Unfinished`].
    fn accept(&mut self, _lane: usize, _batch: Batch) -> Result<(), Error> {
        Ok(())
    }

    /// Does a bounded amount of work, and puts at most one batch for each receiver in the outbox.
    fn step(&mut self, outbox: &mut Outbox) -> Result<Step, Error>;

    /// A step that only has to let the epoch end soon.
    fn step_in_a_hurry(&mut self, outbox: &mut Outbox) -> Result<Step, Error> {
        self.step(outbox)
    }

    /// Called at each epoch's end, in a job with checkpoints.
    fn snapshot(&mut self) -> Result<Option<Part>, Error> {
        Ok(None)
    }

    /// The memory that it can't free by spilling.
    fn index_bytes(&self) -> usize {
        0
    }

    /// Whether it has asynchronous calls under way.
    fn awaits_calls(&self) -> bool {
        false
    }

    fn end_epoch(&mut self, _epoch: Epoch) -> Result<(), Error> {
        Ok(())
    }

    /// For a source: what the others need to know of it.
    fn standing(&self) -> Option<Standing> {
        None
    }

    /// For a source: what it needs to know of the others.
    fn go_by(&mut self, _guidance: Guidance) {}

    fn counts(&self) -> Counts;

    /// For an observer: all but its counts.
    fn reading(&mut self) -> Reading {
        Reading::default()
    }

    fn with_keys(&mut self) -> Option<&mut dyn HasKeys> {
        None
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    /// Part of the accepted batch is still to do.
    Unfinished,
    /// Ready for a batch or for the epoch's end. Without either, it wants another step at `again_at`.
    Ready { again_at: Option<ProcessingTime> },
    /// Ready for the epoch's end, but not for a batch unless that is in a hurry.
    Paused { again_at: ProcessingTime },
    /// Its input has ended, and it has passed that on.
    Finished,
}
