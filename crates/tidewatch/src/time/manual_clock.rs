//! The clock of the harnesses and the simulators.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use super::{ProcessingTime, WallClock, whole_millis};

/// A clock for tests. It starts at the Unix epoch, and moves only when it is set.
#[derive(Default)]
pub(crate) struct ManualClock {
    wall_ms: AtomicI64,
    passed_ms: AtomicU64,
}

impl ManualClock {
    /// Lets time pass until `now`. An earlier `now` steps the wall clock back, and leaves the monotonic one alone.
    pub(crate) fn set(&self, now: ProcessingTime) {
        let passed = self.monotonic().saturating_add(now.since(self.now()));
        self.passed_ms.store(whole_millis(passed), Ordering::Relaxed);
        self.step_to(now);
    }

    /// Steps the wall clock, as an administrator would: the monotonic clock doesn't move.
    pub(crate) fn step_to(&self, now: ProcessingTime) {
        self.wall_ms.store(now.unix_millis(), Ordering::Relaxed);
    }

    pub(crate) fn advance(&self, by: Duration) {
        self.set(self.now() + by);
    }
}

impl WallClock for ManualClock {
    fn now(&self) -> ProcessingTime {
        ProcessingTime::from_unix_millis(self.wall_ms.load(Ordering::Relaxed))
    }

    fn monotonic(&self) -> Duration {
        Duration::from_millis(self.passed_ms.load(Ordering::Relaxed))
    }

    #[cfg(feature = "async")]
    fn is_real(&self) -> bool {
        false
    }
}
