//! A job's status as a file beside its checkpoints, which is how another process learns why it waits.
//!
//! It is no part of a checkpoint. One that is missing or of another version is passed over.

use std::fs;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::status::Status;

const VERSION: u32 = 1;
const STATUS: &str = "status";
const NEXT: &str = "status.next";

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    status: Status,
}

pub(super) fn post(folder: &Path, status: Status) -> io::Result<()> {
    fs::write(folder.join(NEXT), serde_json::to_vec(&Stored { version: VERSION, status })?)?;
    fs::rename(folder.join(NEXT), folder.join(STATUS))
}

pub(super) fn read(folder: &Path) -> Option<Status> {
    let stored: Stored = serde_json::from_slice(&fs::read(folder.join(STATUS)).ok()?).ok()?;
    (stored.version == VERSION).then_some(stored.status)
}
