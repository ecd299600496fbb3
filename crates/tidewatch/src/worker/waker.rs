//! How another thread gets a task a turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Wake;
use std::thread::{self, Thread};

pub(super) struct TaskWaker {
    rung: AtomicBool,
    worker: Thread,
}

impl TaskWaker {
    pub(super) fn for_this_thread() -> Arc<Self> {
        Arc::new(Self { rung: AtomicBool::new(false), worker: thread::current() })
    }

    /// Whether it has been rung since this was last asked.
    pub(super) fn has_rung(&self) -> bool {
        self.rung.load(SeqCst) && self.rung.swap(false, SeqCst)
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.rung.store(true, SeqCst);
        self.worker.unpark();
    }
}
