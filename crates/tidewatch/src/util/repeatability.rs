//! Whether a job would still write the same lines again after a crash. Output that is not staged depends on that.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// Shared by a process's unstaged outputs and by the operators that may do what a replay would not.
#[derive(Default)]
pub(crate) struct Repeatability {
    /// How many outputs have lines from before a crash that must come again.
    awaiting_outputs: AtomicUsize,
    is_given_up: AtomicBool,
}

impl Repeatability {
    /// Asks leave to do something that a replay might not, such as forgetting keys for lack of memory. All later output
    /// is then staged. It is refused while the job has still to repeat lines that an earlier run wrote.
    pub(crate) fn try_give_up(&self) -> bool {
        let is_allowed = !self.is_awaiting();
        self.is_given_up.fetch_or(is_allowed, SeqCst);
        is_allowed
    }

    pub(crate) fn is_awaiting(&self) -> bool {
        self.awaiting_outputs.load(SeqCst) > 0
    }

    pub(crate) fn is_given_up(&self) -> bool {
        self.is_given_up.load(SeqCst)
    }

    /// Called for an output before the workers start.
    pub(crate) fn begin_awaiting(&self) {
        self.awaiting_outputs.fetch_add(1, SeqCst);
    }

    pub(crate) fn end_awaiting(&self) {
        self.awaiting_outputs.fetch_sub(1, SeqCst);
    }
}
