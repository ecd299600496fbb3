//! What a job does about errors that may pass.

use std::time::Duration;

use crate::util::retry::Backoff;

/// When a job with checkpoints restarts after a [`Transient`](crate::Transient) error.
///
/// The default backs off from a second to a minute, and gives up on the eleventh failure within ten minutes.
#[derive(Clone, Copy, Debug)]
pub struct Restarts {
    backoff: Backoff,
    most_failures: usize,
    window: Duration,
}

impl Default for Restarts {
    fn default() -> Self {
        Self::back_off(Duration::from_secs(1), Duration::from_secs(60))
    }
}

impl Restarts {
    /// Every error ends the job.
    pub fn never() -> Self {
        Self::default().at_most(0, Duration::MAX)
    }

    /// Waits the same time after each failure.
    pub fn fixed_delay(delay: Duration) -> Self {
        Self::back_off(delay, delay)
    }

    /// Doubles the wait with each failure that is within the window of [`at_most`](Self::at_most).
    pub fn back_off(first_delay: Duration, longest_delay: Duration) -> Self {
        Self {
            backoff: Backoff::new(first_delay, longest_delay),
            most_failures: 10,
            window: Duration::from_secs(600),
        }
    }

    /// Ends the job with its error when more than `failures` fall within one `window`.
    #[must_use]
    pub fn at_most(self, failures: usize, window: Duration) -> Self {
        Self { most_failures: failures, window, ..self }
    }

    /// How long to wait after the last of these failures, which are given by their times; `None` to give up.
    pub(crate) fn delay(&self, failures: &[Duration]) -> Option<Duration> {
        let last = *failures.last()?;
        let recent = failures.iter().filter(|&&failure| last - failure <= self.window).count();
        (recent <= self.most_failures).then(|| self.backoff.delay(recent - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_its_limit_and_old_failures_are_forgotten() {
        let seconds = Duration::from_secs;
        let restarts = Restarts::back_off(seconds(1), seconds(3)).at_most(3, seconds(10));
        let failures = [0, 1, 2, 3, 20].map(seconds);
        let delays =
            [1, 2, 3, 4, 5].map(|count| restarts.delay(&failures[..count]).map(|delay| delay.as_secs()));
        assert_eq!(delays, [Some(1), Some(2), Some(3), None, Some(1)]);
        assert_eq!(Restarts::never().delay(&failures[..1]), None);
    }
}
