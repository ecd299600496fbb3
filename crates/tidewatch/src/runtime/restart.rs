//! Runs a job, and again from its last checkpoint after an error that may pass.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cluster::Member;
use super::{POLL, Run, follow, lead};
use crate::error::{Error, Regroup, Result, Transient};
use crate::observe::Phase;
use crate::report::Report;
use crate::time::backed_off;

/// Between two tries to reach a peer or the object store, for which a job waits as long as it takes.
const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
const REMIND_EVERY: Duration = Duration::from_secs(60);

/// Tries that have failed in a row, and what was said of them.
#[derive(Default)]
struct Wait {
    tries: usize,
    told: Vec<(String, Instant)>,
}

pub(super) fn until_it_ends(run: &mut Run) -> Result<Report, Error> {
    let (began, mut failures, mut wait, mut member) = (Instant::now(), Vec::new(), Wait::default(), None);
    let mut ended = attempt(run, &mut member);
    loop {
        let error = match ended {
            Ok(report) if report.was_stopped() && !run.settings.stop.is_requested() => {
                Error::new(Regroup("another process has been stopped".to_owned()))
            }
            Ok(report) => return Ok(report),
            Err(error) => error,
        };
        let Some(checkpoints) = &run.settings.checkpoints else { return Err(error) };
        let is_regrouping = error.cause().is::<Regroup>();
        let delay = if checkpoints.folder.files.disk.take_outage() || is_regrouping {
            wait.begin(run, &error)
        } else if error.cause().is::<Transient>() {
            failures.push(began.elapsed());
            let Some(delay) = run.settings.restarts.delay(&failures) else { return Err(error) };
            run.observer.note_phase(Phase::Restarting { error: error.to_string() });
            (run.settings.notify)(&format!(
                "restarting from the last checkpoint in {delay:?}, because {error}"
            ));
            delay
        } else {
            return Err(error);
        };
        // One that waits for the object store would come back with a target's lock, and with the next run's claim.
        let (waiting, minds_stragglers) = (Instant::now(), checkpoints.folder.is_shared);
        while waiting.elapsed() < delay || minds_stragglers && run.stragglers.are_left() {
            if run.settings.stop.is_requested() {
                return if is_regrouping { Ok(run.stopped_report()) } else { Err(error) };
            }
            std::thread::sleep(POLL.min(delay));
        }
        ended = refresh(run).and_then(|()| attempt(run, &mut member));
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

fn attempt(run: &mut Run, member: &mut Option<Member>) -> Result<Report, Error> {
    let Some(peers) = run.settings.checkpoints.as_ref().and_then(|it| it.peers.clone()) else {
        return lead::attempt(run, None);
    };
    if run.settings.latest().is_some_and(|latest| latest.finished) {
        let plan = Arc::new(run.plan.spread(peers.layout(1), Default::default()));
        return if peers.index() == 0 {
            lead::finish_alone(run, &plan)
        } else {
            follow::finish_alone(run, &plan)
        };
    }
    let member = match member {
        Some(member) => member,
        None => member.insert(Member::start(run, peers)?),
    };
    if member.peers.index() == 0 { lead::attempt(run, Some(member)) } else { follow::attempt(run, member) }
}

impl Wait {
    /// Returns how long to wait.
    fn begin(&mut self, run: &Run, error: &Error) -> Duration {
        if run.observer.status().phase == Phase::Running {
            *self = Self::default();
        }
        let why = error.cause().to_string();
        run.observer.note_waiting(why.clone());
        self.told.retain(|(_, at)| at.elapsed() < REMIND_EVERY);
        // Errors of one outage differ in their details, and only the first few are news.
        if self.told.len() < 3 && self.told.iter().all(|(told, _)| *told != why) {
            (run.settings.notify)(&format!("waiting to go on from the last checkpoint, because {why}"));
            self.told.push((why, Instant::now()));
        }
        self.tries += 1;
        backed_off(FIRST_DELAY, self.tries - 1, LONGEST_DELAY)
    }
}
