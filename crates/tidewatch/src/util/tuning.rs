//! Sizes that only affect speed. The simulator shrinks a [`Tuning`], so that a few dozen records reach every path.

use std::time::Duration;

/// Memory is asked for in bursts. Asking for one address waits until it has been translated, and those waits can overlap.
pub(crate) const FETCHED_AT_ONCE: usize = 16;
/// Keys or records whose memory is asked for together when they are written to a file.
pub(crate) const WRITTEN_AT_ONCE: usize = 2 * FETCHED_AT_ONCE;
/// Tenths of an operator's memory that its index of cold keys may take.
pub(crate) const INDEX_LIMIT_TENTHS: usize = 9;
/// What a cold key takes of that index just after its table has grown.
pub(crate) const MOST_INDEX_BYTES_A_KEY: usize = 24;

#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    /// Callbacks in one step, and so about the size of an output batch.
    pub(crate) callbacks_a_step: usize,
    /// One value in this many is measured, to estimate the memory in use.
    pub(crate) measure_every: usize,
    /// Segments and runs are closed at this size.
    pub(crate) file_bytes: usize,
    /// Runs are read this much at a time.
    pub(crate) chunk_bytes: usize,
    /// A leaf of a list or map is split at this size.
    pub(crate) leaf_bytes: usize,
    /// Past this many small segments, runs or kill lists, they are merged.
    pub(crate) small_files: usize,
    /// About how often a snapshot is taken.
    pub(crate) snapshot_every: Duration,
    /// Keys are saved ahead of a snapshot that would otherwise take longer than this.
    pub(crate) snapshot_pause: Duration,
    /// Output that is staged but in no checkpoint: past this, a checkpoint is taken early.
    pub(crate) staged_bytes: u64,
    /// Output that is in a checkpoint but not published: past this, the job waits for the target.
    pub(crate) unpublished_bytes: u64,
}

impl Tuning {
    /// For operators that each have this much memory on each worker.
    pub(crate) fn for_share(share_bytes: usize) -> Self {
        Self {
            callbacks_a_step: 2048,
            measure_every: 64,
            file_bytes: (share_bytes / 16).clamp(256 << 10, 16 << 20),
            chunk_bytes: 16 << 10,
            leaf_bytes: 2 << 10,
            small_files: 32,
            snapshot_every: Duration::MAX,
            snapshot_pause: Duration::from_millis(10),
            staged_bytes: 512 << 20,
            unpublished_bytes: 1 << 30,
        }
    }
}
