//! Runs a job, and again from its last checkpoint after an error that may pass.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::run::{POLL, Run};
use crate::error::{Error, ErrorKind, Result};
use crate::notice::Notice;
use crate::observe::Phase;
use crate::report::Report;
use crate::util::retry::{Backoff, Reminder};

/// Between two tries to reach a peer or the object store, for which a job waits as long as it takes.
const RECONNECT: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

/// Tries that have failed in a row, and what was said of them.
#[derive(Default)]
struct Wait {
    tries: usize,
    told: Vec<(String, Instant)>,
}

pub(super) fn until_it_ends(
    run: &mut Run,
    mut attempt: impl FnMut(&mut Run) -> Result<Report, Error>,
) -> Result<Report, Error> {
    let (began, mut failures, mut wait) = (Instant::now(), Vec::new(), Wait::default());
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
        let is_regrouping = error.kind() == ErrorKind::SessionLost;
        let delay = if checkpoints.folder.files.disk.take_outage() || is_regrouping {
            wait.begin(run, &error)
        } else if error.kind() == ErrorKind::Transient {
            failures.push(began.elapsed());
            let Some(delay) = run.settings.restarts.delay(&failures) else { return Err(error) };
            run.observer.note_phase(Phase::Restarting { error: error.to_string() });
            let restarting = format!("restarting from the last checkpoint in {delay:?}, because ");
            run.settings.notify.send(Notice::of_error(&error).prefixed(restarting));
            delay
        } else {
            return Err(error);
        };
        // One that waits for the object store would come back with a target's lock, and with the next run's claim.
        let (waiting, minds_stragglers) = (Instant::now(), checkpoints.folder.is_shared);
        while waiting.elapsed() < delay || minds_stragglers && run.blocked_publishers.are_left() {
            if run.settings.stop.is_requested() {
                return if is_regrouping { Ok(run.stopped_report()) } else { Err(error) };
            }
            std::thread::sleep(POLL.min(delay));
        }
        ended = refresh(run).and_then(|()| attempt(run));
    }
}

fn refresh(run: &mut Run) -> Result<(), Error> {
    let checkpoints = Arc::get_mut(&mut run.settings).and_then(|settings| settings.checkpoints.as_mut());
    let checkpoints = checkpoints.ok_or_else(|| Error::new("the last attempt has not ended"))?;
    if checkpoints.process() == 0 {
        checkpoints.folder.check_claim()?;
        checkpoints.latest = checkpoints.folder.latest()?;
    } else {
        // Until process 0 tells of its next claim, this one has none.
        checkpoints.folder.files.set_generation(0);
        checkpoints.latest = checkpoints.folder.glimpse()?;
    }
    Ok(())
}

impl Wait {
    /// Returns how long to wait.
    fn begin(&mut self, run: &Run, error: &Error) -> Duration {
        if run.observer.status().phase == Phase::Running {
            *self = Self::default();
        }
        let why = error.cause().to_string();
        run.observer.note_waiting(why.clone());
        self.told.retain(|(_, at)| at.elapsed() < Reminder::EVERY);
        // Errors of one outage differ in their details, and only the first few are news.
        if self.told.len() < 3 && self.told.iter().all(|(told, _)| *told != why) {
            let waiting = format!("waiting to go on from the last checkpoint, because {why}");
            run.settings.notify.send(Notice::warning(waiting, error.remedy()));
            self.told.push((why, Instant::now()));
        }
        self.tries += 1;
        RECONNECT.delay(self.tries - 1)
    }
}
