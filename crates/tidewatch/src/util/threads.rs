//! Locking, and background threads that end with their owner.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Locks a mutex and ignores poisoning: a panic in user code has been reported as an error, and must not spread.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Like [`lock`], but `None` if another thread has the mutex, unless the caller `may_wait`.
pub(crate) fn lock_unless_busy<T>(mutex: &Mutex<T>, may_wait: bool) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::WouldBlock) if !may_wait => None,
        Err(TryLockError::WouldBlock) => Some(lock(mutex)),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
    }
}

/// A thread that is signalled to stop, and joined, when this handle is dropped.
pub(crate) struct BackgroundThread(Option<(Sender<()>, JoinHandle<()>)>);

pub(crate) struct StopSignal(Receiver<()>);

impl BackgroundThread {
    pub(crate) fn start(name: &str, work: impl FnOnce(StopSignal) + Send + 'static) -> io::Result<Self> {
        let (end, ended) = channel();
        Ok(Self(Some((end, thread::Builder::new().name(name.to_owned()).spawn(|| work(StopSignal(ended)))?))))
    }
}

impl Drop for BackgroundThread {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.0.take() {
            drop(end);
            _ = thread.join();
        }
    }
}

impl StopSignal {
    /// Sleeps for `pause`. Returns false, as soon as it happens, if the thread's handle is dropped.
    pub(crate) fn sleep(&self, pause: Duration) -> bool {
        self.0.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
    }
}
