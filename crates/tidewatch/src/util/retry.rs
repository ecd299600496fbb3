//! Trying again: how long to wait, the loop that does it, and how often to tell the user.

use std::time::{Duration, Instant};

use crate::error::{Cause, Result, Transient};

/// A delay between attempts that doubles with each failure, up to a limit.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first_delay: Duration,
    longest_delay: Duration,
}

impl Backoff {
    /// Starts at `first_delay`, and grows to `longest_delay`.
    pub const fn new(first_delay: Duration, longest_delay: Duration) -> Self {
        Self { first_delay, longest_delay }
    }

    /// The same delay each time.
    pub const fn fixed(delay: Duration) -> Self {
        Self::new(delay, delay)
    }

    /// How long to wait after a failure that follows so many others.
    pub fn delay(self, earlier_failures: usize) -> Duration {
        self.first_delay.saturating_mul(1 << earlier_failures.min(31)).min(self.longest_delay)
    }

    /// Calls `attempt` for as long as it fails with a [`Transient`] error. In between, `wait` gets that error and the delay.
    ///
    /// # Errors
    /// Any other error of `attempt`, or the one with which `wait` gives up.
    pub fn retry<T>(
        self,
        mut attempt: impl FnMut() -> Result<T>,
        mut wait: impl FnMut(Cause, Duration) -> Result<()>,
    ) -> Result<T> {
        let mut failures = 0;
        loop {
            match attempt() {
                Err(cause) if cause.is::<Transient>() => wait(cause, self.delay(failures))?,
                outcome => return outcome,
            }
            failures += 1;
        }
    }
}

/// Limits the notices about one lasting trouble to one a minute. By default the first is due at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reminder {
    next: Option<Instant>,
}

impl Reminder {
    pub(crate) const EVERY: Duration = Duration::from_secs(60);

    /// Keeps quiet about a trouble that is over within `patience`.
    pub fn after(patience: Duration) -> Self {
        Self { next: Some(Instant::now() + patience.min(Duration::from_secs(u32::MAX.into()))) }
    }

    /// Whether to tell the user now. If so, the next reminder is due in a minute.
    pub fn is_due(&mut self) -> bool {
        let is_due = self.next.is_none_or(|next| Instant::now() >= next);
        if is_due {
            *self = Self::after(Self::EVERY);
        }
        is_due
    }
}

/// Repeats a read of files that a running job may remove. Returns the first result that `is_whole`, or else the last.
pub(crate) fn reread<T>(tries: usize, mut read: impl FnMut() -> T, is_whole: impl Fn(&T) -> bool) -> T {
    (1..tries).map(|_| read()).find(is_whole).unwrap_or_else(read)
}
