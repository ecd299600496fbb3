//! The control protocol between the leader and its followers. It is never stored: all processes have the same version.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};

use super::net::{Connection, ReadHalf};
use crate::checkpoint::{Manifest, OutputState};
use crate::commit::OutputReassignments;
use crate::coordinator::ControlEvent;
use crate::error::{Error, Result};
use crate::notice::Notice;
use crate::worker::{WorkerCommand, WorkerSignal};

pub(super) type EventSender = Sender<Result<ControlEvent<PeerEvent>, Error>>;

/// What the threads that read connections pass to the event loop. A `usize` is the other process's index.
pub(super) enum PeerEvent {
    /// A process of the same job asks to join, and can run so many workers.
    JoinRequested {
        process: usize,
        threads: usize,
        connection: Connection,
        read_half: Box<ReadHalf>,
    },
    FromFollower(usize, FollowerMessage),
    FromLeader(LeaderMessage),
    /// The control connection has failed, and why.
    ControlLost(usize, String),
    /// The data connection has failed, and why.
    DataLost(usize, String),
}

#[derive(Serialize, Deserialize)]
pub(super) enum LeaderMessage {
    /// The process that asks to join has another job, and this is the difference.
    Refused(String),
    /// Its index is taken, or the session goes on because the leader has not noticed its loss yet.
    IndexTaken,
    OpenSession(Box<SessionSpec>),
    Command(WorkerCommand),
    SessionFailed(Notice),
    Completed {
        manifest: Box<Manifest>,
        is_last: bool,
    },
}

/// All that a session's processes must agree on.
#[derive(Serialize, Deserialize)]
pub(super) struct SessionSpec {
    /// Random, so that no connection of an earlier session is taken for one of this.
    pub(super) id: String,
    /// The workers of each process. Timely needs the same number in all.
    pub(super) threads: usize,
    /// By source id, the labels of its partitions in the leader's order.
    pub(super) partitions: BTreeMap<String, Vec<String>>,
    /// The checkpoint to restore.
    pub(super) manifest: Manifest,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FollowerMessage {
    /// The follower has opened its output files. This comes before any signal of its workers.
    Ready(OutputReassignments),
    Signal(WorkerSignal),
    /// By sink id, how far the follower has committed output to its own files.
    Committed(BTreeMap<String, OutputState>),
    /// The follower has staged so much output that the epoch should end early.
    RequestCheckpoint,
    RequestStop,
    /// After the last checkpoint: the follower has committed all that it is going to.
    Done,
    Failed(Notice),
}
