//! The wall clock and the monotonic clock, behind a trait so that tests can drive them.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use super::ProcessingTime;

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
        SystemTime::now().into()
    }

    fn monotonic(&self) -> Duration {
        static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
        FIRST.elapsed()
    }
}
