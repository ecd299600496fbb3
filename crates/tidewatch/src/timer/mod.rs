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
