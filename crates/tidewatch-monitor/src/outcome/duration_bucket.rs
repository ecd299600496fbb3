//! A histogram's buckets for durations, bounded by the round values that people choose as limits.

use std::time::Duration;

/// Each bucket's upper bound in milliseconds, with the name of its counter. Checkpoints store those names.
macro_rules! buckets {
    ($($unit:literal = $unit_ms:literal: $($count:literal)+;)+) => {
        &[$($(($count * $unit_ms, concat!("took: up to ", $count, $unit)),)+)+ (u64::MAX, "took: longer")]
    };
}

const BUCKETS: &[(u64, &str)] = buckets! {
    "ms" = 1: 1 2 5 10 20 50 100 200 500;
    "s" = 1_000: 1 2 5 10 15 30;
    "m" = 60_000: 1 2 5 10 15 20 30 45;
    "h" = 3_600_000: 1 2 3 6 12;
    "d" = 86_400_000: 1 2 3 5 7 14 30 60 90 180 365;
};

/// The durations up to a round bound, or those above all the bounds.
#[derive(Clone, Copy)]
pub(crate) struct DurationBucket(usize);

impl DurationBucket {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..BUCKETS.len()).map(Self)
    }

    /// The first bucket whose bound is at least `duration`.
    #[inline]
    pub(crate) fn covering(duration: Duration) -> Self {
        let millis = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        Self(BUCKETS.partition_point(|bucket| bucket.0 < millis))
    }

    pub(crate) fn length(self) -> Option<Duration> {
        (self.0 + 1 < BUCKETS.len()).then(|| Duration::from_millis(BUCKETS[self.0].0))
    }

    #[inline]
    pub(crate) fn counter(self) -> &'static str {
        BUCKETS[self.0].1
    }
}
