//! Timers: which ones a key has, and which key is due next. No clock is read here.

mod agenda;
mod key_timers;
mod queue;

pub(crate) use agenda::Agenda;
pub(crate) use key_timers::KeyTimers;
pub(crate) use queue::{Due, TimeQueue};

use crate::time::TimerTime;

/// Names a timer, so that it can be moved or cancelled without remembering its instant.
///
/// ```
/// const PAY_BY: tidewatch::TimerName = tidewatch::TimerName::new("pay by");
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialOrd, Ord)]
pub struct TimerName(&'static str);

impl PartialEq for TimerName {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0) || self.0 == other.0
    }
}

impl TimerName {
    /// A name. Each key has at most one timer with it.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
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
