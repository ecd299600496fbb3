//! Locking, waiting and the wall clock.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use tidewatch::connector::Backoff;
use tidewatch::{ProcessingTime, Transient};

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `check` every `interval` until it returns something, or `timeout` has passed.
pub(crate) fn wait_for<T>(
    interval: Duration,
    timeout: Duration,
    mut check: impl FnMut() -> Option<T>,
) -> Option<T> {
    let began = Instant::now();
    let attempt = || check().ok_or_else(|| Transient::new("not yet").into());
    let wait = |cause, delay| (began.elapsed() < timeout).then(|| std::thread::sleep(delay)).ok_or(cause);
    Backoff::fixed(interval).retry(attempt, wait).ok()
}

pub(crate) fn wall_clock() -> ProcessingTime {
    ProcessingTime::from_unix_millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
