//! Time for which this process was running. A broker can't be blamed for not answering while the process is stopped.

use std::ops::Range;
use std::time::{Duration, Instant};

/// The clock must be read at least this often.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// A longer gap between two readings is a pause of the process.
const LONGEST_GAP: Duration = Duration::from_millis(500);

pub(super) struct RunningTime {
    read_at: Instant,
    total: Duration,
}

impl RunningTime {
    pub(super) fn new(now: Instant) -> Self {
        Self { read_at: now, total: Duration::ZERO }
    }

    /// Returns the pause that has just ended, if there was one.
    pub(super) fn advance(&mut self, now: Instant) -> Option<Range<Instant>> {
        let before = std::mem::replace(&mut self.read_at, now);
        let is_pause = now - before > LONGEST_GAP;
        self.total += if is_pause { TICK } else { now - before };
        is_pause.then_some(before..now)
    }

    pub(super) fn total(&self) -> Duration {
        self.total
    }
}
