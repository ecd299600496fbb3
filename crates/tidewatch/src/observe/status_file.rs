//! A job's status as a file beside its checkpoints, which is how another process learns why it waits.
//!
//! It is no part of a checkpoint. One that is missing or of another version is passed over.

use serde::{Deserialize, Serialize};

use super::status::Status;
use crate::checkpoint::StateFolder;
use crate::error::Result;
use crate::time::{Clock, ProcessingTime, SystemClock};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    status: Status,
    /// An idle job with its state in S3 posts seldom, and says by when it will again. The checkpoints' `presence` reads this too.
    #[serde(default)]
    next_by: Option<ProcessingTime>,
}

pub(super) fn post(folder: &StateFolder, status: Status, next_by: Option<ProcessingTime>) -> Result<()> {
    folder.post_status(&serde_json::to_vec(&Stored { version: VERSION, status, next_by })?)
}

/// Also returns whether it is of an idle job, which would have posted another if anything but the time had changed.
pub(super) fn read(folder: &StateFolder) -> Option<(Status, bool)> {
    let stored: Stored = serde_json::from_slice(&folder.status()?).ok()?;
    let is_current = stored.next_by.is_some_and(|by| SystemClock.now() < by);
    (stored.version == VERSION).then_some((stored.status, is_current))
}
