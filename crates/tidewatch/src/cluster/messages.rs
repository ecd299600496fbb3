//! What reaches the supervisor's thread, from its own process and from the others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::net::{Connection, ReadHalf};
use crate::checkpoint::{Manifest, Output};
use crate::commit::OutputReassignments;
use crate::coordinator::ControlEvent;
use crate::error::{Error, Result};
use crate::notice::Notice;
use crate::worker::{WorkerCommand, WorkerSignal};

pub(super) type Received = Result<ControlEvent<PeerEvent>, Error>;

pub(super) enum PeerEvent {
    /// A process of the same job asks to join, and has so many threads.
    Applied {
        process: usize,
        threads: usize,
        connection: Connection,
        read_half: Box<ReadHalf>,
    },
    FollowerMessage(usize, FollowerMessage),
    LeaderMessage(LeaderMessage),
    /// The connection for orders and words has failed.
    Lost(usize, String),
    /// A connection that carries records has failed.
    Severed(usize, String),
}

/// From process 0 to another.
#[derive(Serialize, Deserialize)]
pub(super) enum LeaderMessage {
    /// It is not of this job, and why.
    Refused(String),
    /// Its index is taken, or the others are still at work without knowing that it had gone.
    Occupied,
    Open(Box<SessionSpec>),
    WorkerCommand(WorkerCommand),
    /// The session is over, and why.
    Dissolved(Notice),
    Committed {
        manifest: Box<Manifest>,
        is_last: bool,
    },
}

/// All that a session's processes must agree on.
#[derive(Serialize, Deserialize)]
pub(super) struct SessionSpec {
    pub(super) session: String,
    pub(super) threads: usize,
    /// Each source's partitions, by their labels.
    pub(super) partitions: BTreeMap<String, Vec<String>>,
    pub(super) manifest: Manifest,
}

/// From another process to process 0.
#[derive(Serialize, Deserialize)]
pub(super) enum FollowerMessage {
    /// It has opened its own files.
    Ready(OutputReassignments),
    WorkerSignal(WorkerSignal),
    Published(BTreeMap<String, Output>),
    /// It has staged so much that the epoch should end.
    Pressed,
    Stop,
    /// It has published what it is going to, after the last checkpoint.
    Done,
    Failed(Notice),
}
