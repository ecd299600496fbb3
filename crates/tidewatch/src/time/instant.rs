//! Instants of event time and of processing time, as two types so that they can't be mixed up.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::util::display::write_instant;

macro_rules! instant {
    ($(#[$doc:meta])* $name:ident, $timer_time:path, is_event_time: $is_event_time:literal) => {
        $(#[$doc])*
        ///
        /// It counts milliseconds from the Unix epoch. Adding or subtracting a [`Duration`] saturates, and
        /// drops any part of a millisecond.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(i64);

        impl $name {
            /// The earliest instant.
            pub const MIN: Self = Self(i64::MIN);
            /// The latest instant.
            pub const MAX: Self = Self(i64::MAX);

            /// The instant this many milliseconds after the Unix epoch.
            #[inline]
            pub const fn from_unix_millis(millis: i64) -> Self {
                Self(millis)
            }

            /// Milliseconds since the Unix epoch.
            #[inline]
            pub const fn unix_millis(self) -> i64 {
                self.0
            }

            /// How long after `earlier` this is; zero if it is not after it.
            #[inline]
            pub fn since(self, earlier: Self) -> Duration {
                Duration::from_millis(self.max(earlier).0.abs_diff(earlier.0))
            }
        }

        /// Such as `2026-03-01 10:30:00 UTC`.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write_instant(f, self.0)
            }
        }

        impl From<$name> for TimerTime {
            #[inline]
            fn from(time: $name) -> Self {
                $timer_time(time)
            }
        }

        /// Rounds down to a millisecond.
        impl From<SystemTime> for $name {
            fn from(time: SystemTime) -> Self {
                match time.duration_since(UNIX_EPOCH) {
                    Ok(after) => Self(0) + after,
                    Err(before) => Self(0) - before.duration().saturating_add(Duration::from_nanos(999_999)),
                }
            }
        }

        impl From<$name> for SystemTime {
            fn from(time: $name) -> Self {
                let distance = Duration::from_millis(time.0.unsigned_abs());
                if time.0 < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance }
            }
        }

        impl TimeDomain for $name {}

        impl sealed::Domain for $name {
            const IS_EVENT_TIME: bool = $is_event_time;

            fn from_ms(millis: i64) -> Self {
                Self(millis)
            }

            fn to_ms(self) -> i64 {
                self.0
            }
        }

        impl Add<Duration> for $name {
            type Output = Self;

            #[inline]
            fn add(self, duration: Duration) -> Self {
                Self(self.0.saturating_add_unsigned(whole_millis(duration)))
            }
        }

        impl Sub<Duration> for $name {
            type Output = Self;

            #[inline]
            fn sub(self, duration: Duration) -> Self {
                Self(self.0.saturating_sub_unsigned(whole_millis(duration)))
            }
        }
    };
}

instant! {
    /// When something happened, as its record says. Watermarks drive this clock.
    EventTime, TimerTime::Event, is_event_time: true
}

instant! {
    /// A reading of the machine's wall clock.
    ProcessingTime, TimerTime::Processing, is_event_time: false
}

impl EventTime {
    /// The wall clock's time, to stamp an event that is happening now. In a callback, use the context's times instead.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// One millisecond earlier: the highest watermark under which a record of this time is not late.
    #[inline]
    pub const fn just_before(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// Returns `None` for `MIN`, which stands for "no time yet".
    pub(crate) fn if_any(self) -> Option<Self> {
        Some(self).filter(|&time| time > Self::MIN)
    }

    /// One millisecond later.
    #[inline]
    pub const fn just_after(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// One of the two clocks, named by its type of instant: [`EventTime`] or [`ProcessingTime`].
pub trait TimeDomain:
    Copy + Ord + fmt::Debug + Into<TimerTime> + Send + Sync + 'static + sealed::Domain
{
}

pub(crate) mod sealed {
    pub trait Domain {
        const IS_EVENT_TIME: bool;
        fn from_ms(millis: i64) -> Self;
        fn to_ms(self) -> i64;
    }
}

#[inline]
pub(crate) fn whole_millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// An instant on either clock: when a timer is due.
///
/// Timer methods take an [`EventTime`] or a [`ProcessingTime`] directly, and its type picks the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TimerTime {
    /// Due when the watermark reaches the instant.
    Event(EventTime),
    /// Due when the wall clock reaches the instant.
    Processing(ProcessingTime),
}

impl fmt::Display for TimerTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(time) => time.fmt(f),
            Self::Processing(time) => time.fmt(f),
        }
    }
}

/// A numbered slice of a job's run, a second long by default.
///
/// An epoch's end is a consistent cut: every operator has handled all that the sources read before it, and
/// nothing that they read after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch(pub u64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_saturate() {
        let time = EventTime::from_unix_millis(5);
        assert_eq!(time + Duration::MAX, EventTime::MAX);
        assert_eq!(time - Duration::MAX, EventTime::MIN);
        assert_eq!(EventTime::MIN.just_before(), EventTime::MIN);
        assert_eq!(EventTime::MAX.since(EventTime::MIN), Duration::from_millis(u64::MAX));
        assert_eq!(time.since(EventTime::MAX), Duration::ZERO);
    }

    #[test]
    fn every_instant_is_a_system_time_and_a_part_of_a_millisecond_rounds_down() {
        for time in [i64::MIN, -1, 0, 1, i64::MAX].map(EventTime::from_unix_millis) {
            assert_eq!(EventTime::from(SystemTime::from(time)), time);
        }
        let part = Duration::from_micros(1_500);
        assert_eq!(
            [UNIX_EPOCH - part, UNIX_EPOCH + part].map(|it| EventTime::from(it).unix_millis()),
            [-2, 1]
        );
    }

    #[test]
    fn every_instant_can_be_shown() {
        let shown = [0, 1_500, i64::MAX].map(|millis| EventTime::from_unix_millis(millis).to_string());
        let beyond = "Unix millisecond 9223372036854775807";
        assert_eq!(shown, ["1970-01-01 00:00:00 UTC", "1970-01-01 00:00:01.500 UTC", beyond]);
    }
}
