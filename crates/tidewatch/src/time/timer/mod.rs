//! Timers. [`KeyTimers`] holds those of one key, and [`TimerService`] finds the key that is due next.

mod code;
mod entry;
mod key_timers;
mod queue;
mod runs;
mod service;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Mutex;

pub(crate) use self::service::{TimerPolicy, TimerService};
pub(crate) use entry::{QueueEntry, Rank, Sorter};
pub(crate) use key_timers::KeyTimers;
pub(crate) use queue::TimeQueue;
pub(crate) use runs::SortedRuns;

use serde::{Deserialize, Serialize};

use super::{EventTime, ProcessingTime, TimerTime};
use crate::util::threads::lock;

/// Names a timer, so that it can be moved or cancelled without remembering its instant.
///
/// ```
/// use tidewatch::{Timer, TimerName};
///
/// const PAY_BY: TimerName = TimerName::new("pay by");
///
/// fn is_deadline(timer: Timer) -> bool {
///     matches!(timer.name, Some(PAY_BY))
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimerName(&'static str);

impl TimerName {
    /// A name. Each key has at most one timer with it.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// Interns a name that was read from disk. Each distinct name is leaked once, for the life of the process.
    ///
    /// The API leaves no other way. `as_str` returns a `&'static str`, and a restored timer may fire before the program
    /// has mentioned its constant, so there is no string to borrow. An owned or counted name could be neither `Copy`
    /// nor a `match` pattern. The leak is bounded, since every stored name was a `&'static str` of some program.
    pub(crate) fn restored(name: &str) -> Self {
        static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        thread_local!(static LAST: Cell<&'static str> = const { Cell::new("") });
        if LAST.get() != name {
            let mut names = lock(&NAMES);
            LAST.set(names.get(name).copied().unwrap_or_else(|| name.to_owned().leak()));
            names.insert(LAST.get());
        }
        Self(LAST.get())
    }

    #[inline(always)]
    fn is(self, other: Self) -> bool {
        std::ptr::eq(self.0, other.0) || self == other
    }

    /// The name as text.
    pub const fn as_str(self) -> &'static str {
        self.0
    }
}

/// One of a key's timers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Timer {
    /// When it is due, and on which clock.
    pub time: TimerTime,
    /// Its name, or `None` if it was registered by instant.
    pub name: Option<TimerName>,
}

/// One value for event time and one for processing time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByClock<T> {
    /// For event time.
    pub event: T,
    /// For processing time.
    pub processing: T,
}

impl<T: std::ops::Add<Output = T>> std::ops::Add for ByClock<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { event: self.event + other.event, processing: self.processing + other.processing }
    }
}

/// The number of timers of each [`TimerKind`].
pub(crate) type TimerCounts = [i64; TimerKind::COUNT];

impl From<TimerCounts> for ByClock<i64> {
    fn from(timers: TimerCounts) -> Self {
        let event = timers[TimerKind::Event as usize] + timers[TimerKind::Deferred as usize];
        Self { event, processing: timers[TimerKind::Processing as usize] }
    }
}

/// Which queue a timer waits in. Timers fire in order only within a kind. The numbers are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
// A whole word, so that a timer is copied in whole words.
#[repr(u64)]
pub(crate) enum TimerKind {
    Event = 0,
    /// An event timer that was set while the end of the input fired the remaining ones. It never fires.
    Deferred = 1,
    Processing = 2,
    /// The next TTL expiry of a key's state. This kind and the next are internal, and make no callback.
    EventExpiry = 3,
    ProcessingExpiry = 4,
}

impl TimerKind {
    pub(crate) const ALL: [Self; 5] =
        [Self::Event, Self::Deferred, Self::Processing, Self::EventExpiry, Self::ProcessingExpiry];
    pub(crate) const OF_FUNCTIONS: [Self; 3] = [Self::Event, Self::Deferred, Self::Processing];
    pub(crate) const COUNT: usize = Self::ALL.len();
}

/// The engine's form of a [`Timer`], which also covers the internal kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RawTimer {
    pub(crate) kind: TimerKind,
    pub(crate) at_ms: i64,
    pub(crate) name: Option<TimerName>,
}

impl RawTimer {
    #[inline]
    fn has_name_of(&self, other: &Self) -> bool {
        self.name.zip(other.name).is_some_and(|(a, b)| a.is(b))
    }

    /// The same as `==`, but compares the names' addresses first, which usually avoids reading their text.
    #[inline(always)]
    fn is(&self, other: &Self) -> bool {
        (self.kind, self.at_ms) == (other.kind, other.at_ms)
            && (self.has_name_of(other) || self.name.or(other.name).is_none())
    }
}

impl From<Timer> for RawTimer {
    #[inline]
    fn from(Timer { time, name }: Timer) -> Self {
        let (kind, at_ms) = match time {
            TimerTime::Event(time) => (TimerKind::Event, time.unix_millis()),
            TimerTime::Processing(time) => (TimerKind::Processing, time.unix_millis()),
        };
        Self { kind, at_ms, name }
    }
}

impl From<RawTimer> for Timer {
    #[inline]
    fn from(RawTimer { kind, at_ms, name }: RawTimer) -> Self {
        match kind {
            TimerKind::Event | TimerKind::Deferred | TimerKind::EventExpiry => {
                Self { time: EventTime::from_unix_millis(at_ms).into(), name }
            }
            TimerKind::Processing | TimerKind::ProcessingExpiry => {
                Self { time: ProcessingTime::from_unix_millis(at_ms).into(), name }
            }
        }
    }
}
