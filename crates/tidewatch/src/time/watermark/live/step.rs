//! Steps of the wall clock, found by comparing it with the monotonic clock.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{ProcessingTime, whole_millis};
use crate::util::display::duration_in_words;

/// A smaller difference between the wall clock and the monotonic clock counts as time passing, not as a step.
pub(super) const MIN_STEP: Duration = Duration::from_millis(500);

/// How far the wall clock was moved, in milliseconds: ahead if it is positive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClockStep(pub(super) i64);

impl ClockStep {
    pub(crate) fn between(from: ProcessingTime, to: ProcessingTime) -> Self {
        Self(to.unix_millis().saturating_sub(from.unix_millis()))
    }

    pub(crate) fn and(self, next: Self) -> Self {
        Self(self.0.saturating_add(next.0))
    }

    /// Turns a reading from before the step into what the clock would have read had it always been as it is now.
    pub(crate) fn shift(self, time: &mut ProcessingTime) {
        if (ProcessingTime::MIN < *time) && (*time < ProcessingTime::MAX) {
            *time = ProcessingTime::from_unix_millis(time.unix_millis().saturating_add(self.0));
        }
    }

    /// What the wall clock would read at `time` if it had not made the step.
    #[inline]
    pub(crate) fn undo(self, time: ProcessingTime) -> ProcessingTime {
        ProcessingTime::from_unix_millis(time.unix_millis().saturating_sub(self.0))
    }
}

/// Such as `1h ahead`.
impl fmt::Display for ClockStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = Duration::from_secs(self.0.unsigned_abs().saturating_add(500) / 1_000);
        write!(f, "{} {}", duration_in_words(size), if self.0 < 0 { "back" } else { "ahead" })
    }
}

/// Notices when the wall clock has moved by more or less than the time that has passed.
#[derive(Default)]
pub(crate) struct StepDetector {
    /// The wall clock minus the monotonic clock, as of the last step.
    offset_ms: Option<i64>,
}

impl StepDetector {
    /// Checks a wall-clock reading against monotonic ones from before and after it, since the process may pause
    /// between.
    pub(crate) fn observe(
        &mut self,
        before: Duration,
        wall: ProcessingTime,
        after: Duration,
    ) -> Option<ClockStep> {
        let [highest, lowest] = [before, after.max(before)]
            .map(|monotonic| wall.unix_millis().saturating_sub_unsigned(whole_millis(monotonic)));
        let known = *self.offset_ms.get_or_insert(lowest);
        let offset = known.clamp(lowest, highest);
        (offset.abs_diff(known) >= whole_millis(MIN_STEP)).then(|| {
            self.offset_ms = Some(offset);
            ClockStep(offset.saturating_sub(known))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_found_once_and_a_pause_between_readings_is_none() {
        let mut detector = StepDetector::default();
        let readings = [(0, 100, 0), (1, 101, 1), (2, 105, 6), (7, 3_707, 7), (8, 3_708, 8), (9, 109, 9)];
        let steps = readings.map(|(before, wall, after)| {
            let wall = ProcessingTime::from_unix_millis(wall * 1_000);
            detector.observe(Duration::from_secs(before), wall, Duration::from_secs(after))
        });
        assert_eq!(steps, [None, None, None, Some(ClockStep(3_600_000)), None, Some(ClockStep(-3_600_000))]);
    }
}
