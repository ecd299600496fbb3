//! A job's status as a file beside its checkpoints, from which another process learns why the job waits.
//!
//! The file is not part of a checkpoint. One that is missing or of another version is ignored.

use serde::{Deserialize, Serialize};

use super::status::Status;
use crate::checkpoint::StateFolder;
use crate::error::Result;
use crate::time::{ProcessingTime, SystemClock, WallClock};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    status: Status,
    /// When the next file is due, for an idle job in S3, which seldom writes one. The checkpoints' `presence` reads
    /// this too.
    #[serde(default)]
    next_by: Option<ProcessingTime>,
}

pub(super) fn post(folder: &StateFolder, status: Status, next_by: Option<ProcessingTime>) -> Result<()> {
    folder.post_status(&serde_json::to_vec(&Stored { version: VERSION, status, next_by })?)
}

/// Also returns whether the job is idle, in which case the status is current however old it is.
pub(super) fn read(folder: &StateFolder) -> Option<(Status, bool)> {
    let stored: Stored = serde_json::from_slice(&folder.status()?).ok()?;
    let is_current = stored.next_by.is_some_and(|by| SystemClock.now() < by);
    (stored.version == VERSION).then_some((stored.status, is_current))
}
