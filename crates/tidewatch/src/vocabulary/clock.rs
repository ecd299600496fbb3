//! The wall clock, behind a trait so that tests can drive it.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::time::ProcessingTime;

pub(crate) trait Clock: Send + Sync {
    fn now(&self) -> ProcessingTime;

    /// Whether it moves by itself.
    #[cfg(feature = "async")]
    fn is_real(&self) -> bool {
        true
    }
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> ProcessingTime {
        ProcessingTime::from_unix_millis(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

/// Starts at the Unix epoch, and moves only when it is set.
#[derive(Default)]
pub(crate) struct ManualClock(AtomicI64);

impl ManualClock {
    pub(crate) fn set(&self, now: ProcessingTime) {
        self.0.store(now.unix_millis(), Ordering::Relaxed);
    }

    pub(crate) fn advance(&self, by: Duration) {
        self.set(self.now() + by);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> ProcessingTime {
        ProcessingTime::from_unix_millis(self.0.load(Ordering::Relaxed))
    }

    #[cfg(feature = "async")]
    fn is_real(&self) -> bool {
        false
    }
}
