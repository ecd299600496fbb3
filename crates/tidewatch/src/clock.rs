//! The wall clock, behind a trait so that tests can drive it.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::time::ProcessingTime;

pub(crate) trait Clock: Send + Sync {
    fn now(&self) -> ProcessingTime;
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> ProcessingTime {
        ProcessingTime::from_unix_millis(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}
