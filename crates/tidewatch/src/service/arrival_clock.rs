//! The clock that stamps an inbox's records. A step of the wall clock never moves it, and so fires no timer.

use std::time::Instant;

use crate::time::watermark::ClockStep;
use crate::time::{EventTime, ProcessingTime};

/// Runs by the monotonic clock from where it was started.
#[derive(Clone, Copy)]
pub(super) struct ArrivalClock {
    pub(super) start: EventTime,
    started_at: Instant,
}

impl ArrivalClock {
    /// Starts at `wall` without the `steps` that earlier runs saw. It never starts before `earliest`, since the wall
    /// clock may have been set back while the job was down.
    pub(super) fn start(wall: ProcessingTime, steps: ClockStep, earliest: EventTime) -> Self {
        let start = EventTime::from_unix_millis(steps.undo(wall).unix_millis()).max(earliest);
        Self { start, started_at: Instant::now() }
    }

    pub(super) fn now(self) -> EventTime {
        self.start + self.started_at.elapsed()
    }

    /// The sum of the wall clock's steps, given that it reads `wall` now.
    pub(super) fn steps(self, wall: ProcessingTime) -> ClockStep {
        ClockStep::between(ProcessingTime::from_unix_millis(self.now().unix_millis()), wall)
    }
}
