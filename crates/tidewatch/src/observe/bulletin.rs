//! A job's status as a file beside its checkpoints, which is how another process learns why it waits.
//!
//! It is no part of a checkpoint. One that is missing or of another version is passed over.

use serde::{Deserialize, Serialize};

use super::status::Status;
use crate::checkpoint::StateFolder;
use crate::error::Result;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    status: Status,
}

pub(super) fn post(folder: &StateFolder, status: Status) -> Result<()> {
    folder.post_status(&serde_json::to_vec(&Stored { version: VERSION, status })?)
}

pub(super) fn read(folder: &StateFolder) -> Option<Status> {
    let stored: Stored = serde_json::from_slice(&folder.status()?).ok()?;
    (stored.version == VERSION).then_some(stored.status)
}
