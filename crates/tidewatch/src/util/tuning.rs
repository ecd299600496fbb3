//! Sizes that affect speed and memory. The simulator shrinks a [`Tuning`], so that a few dozen records reach every path.

use std::time::Duration;

/// How many addresses are prefetched together, so that their waits for address translation overlap.
pub(crate) const PREFETCH_BATCH: usize = 16;
/// How many keys or records are prefetched together while they are written to a file.
pub(crate) const WRITE_BATCH: usize = 2 * PREFETCH_BATCH;
/// The share of an operator's memory, in tenths, that its index of cold keys may take.
pub(crate) const INDEX_LIMIT_TENTHS: usize = 9;
/// What one key takes in the cold index at worst, which is just after its table has grown.
pub(crate) const MAX_INDEX_BYTES_PER_KEY: usize = 24;

#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    /// The most callbacks that a task makes in one step, and so about the size of an output batch.
    pub(crate) callbacks_per_step: usize,
    /// One value in this many is measured, to estimate the memory in use.
    pub(crate) measure_every: usize,
    /// Segment files and run files are closed at this size.
    pub(crate) file_bytes: usize,
    /// The size of a run's chunks, which are read one at a time.
    pub(crate) chunk_bytes: usize,
    /// A B-tree leaf of a list or map is split at this size.
    pub(crate) leaf_bytes: usize,
    /// Small segments, runs or tombstone lists are merged when there are more than this many.
    pub(crate) small_files: usize,
    /// The expected interval between snapshots.
    pub(crate) snapshot_every: Duration,
    /// Changed keys are saved ahead of a snapshot that would otherwise pause the worker for longer than this.
    pub(crate) snapshot_pause: Duration,
    /// A checkpoint is taken early when this much output is staged and in no checkpoint.
    pub(crate) staged_bytes: u64,
    /// The job waits for a sink's target when this much output is checkpointed and not yet published.
    pub(crate) unpublished_bytes: u64,
}

impl Tuning {
    /// The sizes for operators that each have `share_bytes` of memory on each worker.
    pub(crate) fn for_share(share_bytes: usize) -> Self {
        Self {
            callbacks_per_step: 2048,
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
