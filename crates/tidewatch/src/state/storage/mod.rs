//! Immutable, checksummed files: what spilled state and checkpoints are both made of.

mod files;
pub(crate) mod frame;
mod run;
pub(crate) mod shared;
pub(crate) mod snapshot;

use std::sync::Arc;

pub(crate) use files::{DiskFailure, FileRef, Files};
pub(crate) use run::{Cursor, RunWriter, read_chunk};

use crate::util::tuning::Tuning;

/// No job counts this far, so a stored count that is larger is damage, and one that is smaller can't overflow.
pub(crate) const LARGEST_COUNT: u64 = 1 << 62;

/// Where one operator on one worker may put what doesn't fit in its share of memory.
#[derive(Clone)]
pub(crate) struct StoreContext {
    pub(crate) files: Arc<Files>,
    pub(crate) tuning: Tuning,
    pub(crate) memory_bytes: usize,
}
