//! The file format that spilled state and checkpoints share: immutable files of checksummed frames, and sorted runs.

mod files;
pub(crate) mod frame;
mod run;
pub(crate) mod shared;
pub(crate) mod snapshot;

use std::sync::Arc;

pub(crate) use files::{DiskFailure, FileHandle, FileRef, Files};
pub(crate) use run::{RunCursor, RunWriter, read_chunk};

use crate::util::tuning::Tuning;

/// No job counts this far, so a larger stored count is damage, and a smaller one can't overflow.
pub(crate) const MAX_COUNT: u64 = 1 << 62;

/// What one operator's stores on one worker are given: the files to spill to, and their memory budget.
#[derive(Clone)]
pub(crate) struct StoreContext {
    pub(crate) files: Arc<Files>,
    pub(crate) tuning: Tuning,
    pub(crate) memory_bytes: usize,
}
