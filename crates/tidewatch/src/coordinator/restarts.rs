//! The restart strategy, and the loop that restarts a job from its last checkpoint.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::run::{JobRun, POLL};
use crate::error::{Error, ErrorKind, Result};
use crate::notice::{Notice, NoticeKind};
use crate::observe::Phase;
use crate::report::Report;
use crate::util::retry::{Backoff, Reminder};

/// The delay between tries to reach a peer or the object store. A job waits for those as long as it takes.
const RECONNECT: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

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
        let backoff = Backoff::new(first_delay, longest_delay);
        Self { backoff, most_failures: 10, window: Duration::from_secs(600) }
    }

    /// Ends the job with its error when more than `failures` fall within one `window`.
    #[must_use]
    pub fn at_most(self, failures: usize, window: Duration) -> Self {
        Self { most_failures: failures, window, ..self }
    }

    /// How long to wait after the last of the failures at these times. `None` means to give up.
    fn delay(&self, failures: &[Duration]) -> Option<Duration> {
        let last = *failures.last()?;
        let recent = failures.iter().filter(|&&failure| last - failure <= self.window).count();
        (recent <= self.most_failures).then(|| self.backoff.delay(recent - 1))
    }
}

/// The tries to reach a peer or the object store that have failed in a row, and the notices that were sent of them.
#[derive(Default)]
struct Reconnects {
    tries: usize,
    notified: Vec<(String, Instant)>,
}

/// A lost session or an outage of the store is retried without limit. Other transient errors follow [`Restarts`].
pub(super) fn run_with_restarts(
    run: &mut JobRun,
    mut attempt: impl FnMut(&mut JobRun) -> Result<Report, Error>,
) -> Result<Report, Error> {
    let (began, mut failures, mut reconnects) = (Instant::now(), Vec::new(), Reconnects::default());
    let mut ended = attempt(run);
    loop {
        let error = match ended {
            Ok(report) if report.was_stopped() && !run.settings.stop.is_requested() => {
                Error::session_lost("another process has been stopped")
            }
            Ok(report) => return Ok(report),
            Err(error) => error,
        };
        let Some(checkpoints) = &run.settings.checkpoints else { return Err(error) };
        let is_session_lost = error.kind() == ErrorKind::SessionLost;
        let delay = if checkpoints.folder.files.disk.take_outage() || is_session_lost {
            reconnects.next_delay(run, &error)
        } else if error.kind() == ErrorKind::Transient {
            failures.push(began.elapsed());
            let Some(delay) = run.settings.restarts.delay(&failures) else { return Err(error) };
            run.observer.note_phase(Phase::Restarting { error: error.to_string() });
            let restarting = format!("restarting from the last checkpoint in {delay:?}, because ");
            let notice = Notice::of_error(&error).prefixed(restarting);
            run.settings.notify.send(Notice { kind: NoticeKind::Restarting, ..notice });
            delay
        } else {
            return Err(error);
        };
        // A commit thread that is blocked on the store would resume with a target's lock and the next attempt's claim.
        let (waiting, awaits_threads) = (Instant::now(), checkpoints.folder.is_shared);
        while waiting.elapsed() < delay || awaits_threads && run.blocked_threads.any_running() {
            if run.settings.stop.is_requested() {
                return if is_session_lost { Ok(run.stopped_report()) } else { Err(error) };
            }
            std::thread::sleep(POLL.min(delay));
        }
        ended = reload_checkpoint(run).and_then(|()| attempt(run));
    }
}

fn reload_checkpoint(run: &mut JobRun) -> Result<(), Error> {
    let checkpoints = Arc::get_mut(&mut run.settings).and_then(|settings| settings.checkpoints.as_mut());
    let checkpoints = checkpoints.ok_or_else(|| Error::new("the last attempt has not ended"))?;
    if checkpoints.process() == 0 {
        checkpoints.folder.check_claim()?;
        checkpoints.latest = checkpoints.folder.latest()?;
    } else {
        // A follower has no generation until the leader sends the first checkpoint of its next claim.
        checkpoints.folder.files.set_generation(0);
        checkpoints.latest = checkpoints.folder.peek_latest()?;
    }
    Ok(())
}

impl Reconnects {
    /// Reports the failure, and returns how long to wait.
    fn next_delay(&mut self, run: &JobRun, error: &Error) -> Duration {
        if run.observer.status().phase == Phase::Running {
            *self = Self::default();
        }
        let why = error.cause().to_string();
        run.observer.note_waiting(why.clone());
        self.notified.retain(|(_, at)| at.elapsed() < Reminder::EVERY);
        // The errors of one outage differ in their details, so only the first few in a minute are reported.
        if self.notified.len() < 3 && self.notified.iter().all(|(notified, _)| *notified != why) {
            let waiting = format!("waiting to go on from the last checkpoint, because {why}");
            let notice = Notice::warning(waiting, error.remedy());
            run.settings.notify.send(Notice { kind: NoticeKind::Restarting, ..notice });
            self.notified.push((why, Instant::now()));
        }
        self.tries += 1;
        RECONNECT.delay(self.tries - 1)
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
