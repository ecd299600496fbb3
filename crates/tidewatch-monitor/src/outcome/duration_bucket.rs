//! The round durations that people choose a limit from.

use std::time::Duration;

/// Each step in milliseconds, with the counter that checkpoints keep for the cases that took up to so long.
macro_rules! steps {
    ($($unit:literal = $unit_ms:literal: $($count:literal)+;)+) => {
        &[$($(($count * $unit_ms, concat!("took: up to ", $count, $unit)),)+)+ (u64::MAX, "took: longer")]
    };
}

const STEPS: &[(u64, &str)] = steps! {
    "ms" = 1: 1 2 5 10 20 50 100 200 500;
    "s" = 1_000: 1 2 5 10 15 30;
    "m" = 60_000: 1 2 5 10 15 20 30 45;
    "h" = 3_600_000: 1 2 3 6 12;
    "d" = 86_400_000: 1 2 3 5 7 14 30 60 90 180 365;
};

/// A round duration, or the one past them all.
#[derive(Clone, Copy)]
pub(crate) struct DurationBucket(usize);

impl DurationBucket {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..STEPS.len()).map(Self)
    }

    /// The first that is no shorter.
    #[inline]
    pub(crate) fn covering(duration: Duration) -> Self {
        let millis = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        Self(STEPS.partition_point(|step| step.0 < millis))
    }

    pub(crate) fn length(self) -> Option<Duration> {
        (self.0 + 1 < STEPS.len()).then(|| Duration::from_millis(STEPS[self.0].0))
    }

    #[inline]
    pub(crate) fn counter(self) -> &'static str {
        STEPS[self.0].1
    }
}
