//! How far a run has come, for another thread to show.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Updated by a monitor as it works.
#[derive(Debug, Default)]
pub struct Progress {
    deciding: AtomicBool,
    done_bytes: AtomicU64,
    total_bytes: AtomicU64,
}

/// The two passes over a finite input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// The quick first pass, which notes the times.
    Scanning,
    /// The pass that gives the outcomes.
    Deciding,
}

impl Progress {
    /// The current pass, its bytes done, and its bytes in all unless the input is a pipe.
    pub fn now(&self) -> (Pass, u64, Option<u64>) {
        let pass = if self.deciding.load(Relaxed) { Pass::Deciding } else { Pass::Scanning };
        (pass, self.done_bytes.load(Relaxed), Some(self.total_bytes.load(Relaxed)).filter(|&total| total > 0))
    }

    pub(crate) fn begin(&self, pass: Pass, total_bytes: Option<u64>) {
        self.done_bytes.store(0, Relaxed);
        self.total_bytes.store(total_bytes.unwrap_or(0), Relaxed);
        self.deciding.store(pass == Pass::Deciding, Relaxed);
    }

    pub(crate) fn add(&self, bytes: usize) {
        self.done_bytes.fetch_add(bytes as u64, Relaxed);
    }
}
