//! The control messages: between workers, and between a worker and the coordinator.

use serde::{Deserialize, Serialize};

use super::watermark_alignment::SourceProgress;
use crate::report::Counts;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::Epoch;

/// From worker to worker. These bypass the data channels, so that they never wait behind a batch.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum WorkerMessage {
    /// Returns a credit: `worker` has accepted a batch that came from this node's port.
    Credit { node: usize, port: usize, worker: usize },
    /// How far the source `node` has come on `worker`.
    SourceProgress { node: usize, worker: usize, progress: Box<SourceProgress> },
}

/// From the coordinator to every worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WorkerCommand {
    Start,
    /// Ends the epoch before `epoch`, which triggers a checkpoint. With `halt`, the workers do nothing after that.
    Begin {
        epoch: Epoch,
        halt: bool,
    },
    /// The epoch is slow to end, so its checkpoint becomes an unaligned one.
    Unalign,
}

/// From a worker to the coordinator.
#[derive(Serialize, Deserialize)]
pub(crate) enum WorkerSignal {
    /// All the worker's tasks are open, so its share of the checkpoint could be restored.
    Opened,
    EpochEnded(Vec<CheckpointAck>),
    /// All the worker's tasks have seen the end of their input.
    Finished,
    /// Something waits for the checkpoint that ends this epoch.
    CheckpointAwaited(Epoch, CheckpointNeed),
    /// A node's index of spilled keys now takes this many tenths of the node's memory.
    IndexGrew {
        node: usize,
        tenths: usize,
    },
}

/// What waits for a checkpoint, from the less urgent to the more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum CheckpointNeed {
    /// An exactly-once sink has staged output.
    Output,
    /// A source's senders can't go on.
    Input,
}

/// One task's acknowledgement of a checkpoint: its counts and its snapshot at the epoch's end.
#[derive(Serialize, Deserialize)]
pub(crate) struct CheckpointAck {
    pub(crate) node: usize,
    pub(crate) worker: usize,
    /// Counted since this attempt began.
    pub(crate) counts: Counts,
    pub(crate) part: Option<OperatorSnapshot>,
}
