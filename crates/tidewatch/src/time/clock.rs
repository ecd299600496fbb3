//! The wall clock and the monotonic clock, behind a trait so that tests can drive them.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::{ProcessingTime, whole_millis};

pub(crate) trait WallClock: Send + Sync {
    fn now(&self) -> ProcessingTime;

    /// The time since some fixed moment. Setting the wall clock doesn't change it.
    fn monotonic(&self) -> Duration;

    /// Whether time passes by itself, which it doesn't on a test's clock.
    #[cfg(feature = "async")]
    fn is_real(&self) -> bool {
        true
    }
}

pub(crate) struct SystemClock;

impl WallClock for SystemClock {
    fn now(&self) -> ProcessingTime {
        ProcessingTime::from_unix_millis(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    fn monotonic(&self) -> Duration {
        static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
        FIRST.elapsed()
    }
}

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
