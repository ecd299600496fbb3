//! What workers and their supervisor say to each other.

use serde::{Deserialize, Serialize};

use super::alignment::SourceProgress;
use crate::report::Counts;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::Epoch;

/// From worker to worker. It travels beside the data, so that it is never stuck behind it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum WorkerMessage {
    /// `worker` has taken a batch that came from this node's port.
    Credit { node: usize, port: usize, worker: usize },
    /// How far this source has come on `worker`.
    SourceProgress { node: usize, worker: usize, standing: Box<SourceProgress> },
}

/// From the supervisor to every worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WorkerCommand {
    Start,
    /// Ends the epoch before this one. With `halt`, nothing more is done after that.
    Begin {
        epoch: Epoch,
        halt: bool,
    },
    /// The epoch is taking too long to end.
    Unalign,
}

/// From a worker to the supervisor.
#[derive(Serialize, Deserialize)]
pub(crate) enum WorkerSignal {
    /// All its tasks are open, so whatever it restored was whole.
    Opened,
    EpochEnded(Vec<CheckpointAck>),
    /// All its tasks have seen the end of their input.
    Finished,
    /// A node's index of cold keys takes this many tenths of the node's memory.
    IndexGrew {
        node: usize,
        tenths: usize,
    },
}

/// One task at an epoch's end.
#[derive(Serialize, Deserialize)]
pub(crate) struct CheckpointAck {
    pub(crate) node: usize,
    pub(crate) worker: usize,
    /// Of this run.
    pub(crate) counts: Counts,
    pub(crate) part: Option<OperatorSnapshot>,
}
