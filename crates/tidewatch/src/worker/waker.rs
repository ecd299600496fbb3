//! Lets another thread schedule a task, as when an asynchronous call has finished.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Wake;
use std::thread::{self, Thread};

pub(super) struct TaskWaker {
    is_woken: AtomicBool,
    worker: Thread,
}

impl TaskWaker {
    pub(super) fn for_this_thread() -> Arc<Self> {
        Arc::new(Self { is_woken: AtomicBool::new(false), worker: thread::current() })
    }

    /// Whether the task has been woken since the last call.
    pub(super) fn take_woken(&self) -> bool {
        self.is_woken.load(SeqCst) && self.is_woken.swap(false, SeqCst)
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.worker.unpark();
    }
}
