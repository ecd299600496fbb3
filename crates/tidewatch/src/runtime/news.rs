//! What reaches the supervisor's thread, from its own process and from the others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::checkpoint::{Manifest, Output};
use crate::error::{Error, Result};
use crate::net::{Ear, Line};
use crate::supervise::Heirs;
use crate::task::{Command, Signal};

pub(super) type News = Result<Event, Error>;

pub(super) enum Event {
    Signal(Signal),
    /// A process of the same job asks to join, and has so many threads.
    Applied {
        process: usize,
        threads: usize,
        line: Line,
        ear: Box<Ear>,
    },
    Word(usize, Word),
    Order(Order),
    /// The connection for orders and words has failed.
    Lost(usize, String),
    /// A connection that carries records has failed.
    Severed(usize, String),
}

/// From process 0 to another.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// It is not of this job, and why.
    Refused(String),
    /// Its index is taken, or the others are still at work without knowing that it had gone.
    Occupied,
    Open(Box<Opening>),
    Command(Command),
    /// The session is over, and why.
    Dissolved(String),
    Committed {
        manifest: Box<Manifest>,
        is_last: bool,
    },
}

/// All that a session's processes must agree on.
#[derive(Serialize, Deserialize)]
pub(super) struct Opening {
    pub(super) session: String,
    pub(super) threads: usize,
    /// Each source's partitions, by their labels.
    pub(super) partitions: BTreeMap<String, Vec<String>>,
    pub(super) manifest: Manifest,
}

/// From another process to process 0.
#[derive(Serialize, Deserialize)]
pub(super) enum Word {
    /// It has opened its own files.
    Ready(Heirs),
    Signal(Signal),
    Published(BTreeMap<String, Output>),
    /// It has staged so much that the epoch should end.
    Pressed,
    Stop,
    /// It has published what it is going to, after the last checkpoint.
    Done,
    Failed(String),
}
