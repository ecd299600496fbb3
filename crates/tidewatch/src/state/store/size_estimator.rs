//! Estimates the average memory of values from a sample, since measuring each would cost as much as handling it.

use serde::Serialize;

use crate::codec::Shape;
use crate::error::Result;

/// Values of about this much memory, at most, go by between two measurements.
const UNMEASURED_BYTES: usize = 256 << 10;

pub(crate) struct SizeEstimator {
    every: usize,
    countdown: usize,
    measured: usize,
    pub(crate) average_bytes: usize,
}

impl SizeEstimator {
    pub(crate) fn new(every: usize) -> Self {
        Self { every, countdown: 1, measured: 0, average_bytes: 0 }
    }

    #[inline]
    pub(crate) fn is_due(&mut self) -> bool {
        self.countdown = self.countdown.saturating_sub(1);
        self.countdown == 0
    }

    #[cold]
    pub(crate) fn measure(&mut self, value: &impl Serialize, more_bytes: usize) -> Result<()> {
        let shape = Shape::of(value, None)?;
        let bytes = shape.heap_bytes + more_bytes;
        self.measured = (self.measured + 1).min(32);
        self.average_bytes = (self.average_bytes * (self.measured - 1) + bytes).div_ceil(self.measured);
        // Large values are measured often, unless they have so many parts that measuring is slow. The interval
        // varies, so that it can't fall in step with a pattern in the records.
        let interval = self.every.min(UNMEASURED_BYTES / (bytes + 1)).max(shape.nodes / 16);
        self.countdown = interval - interval.min(self.average_bytes % 3);
        Ok(())
    }
}
