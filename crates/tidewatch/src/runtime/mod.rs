//! Runs a plan on threads and timely dataflow. No other module imports timely.
//!
//! Timely carries batches between workers, and its progress tracking says when an epoch is whole: its timestamp
//! is the epoch. The calling thread is the supervisor, so it is the one that waits for the disk to sync, and
//! further threads publish.

mod attempt;
mod dataflow;
mod publishers;
mod wire;
mod worker;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::{Error, Result, Transient};
use crate::observe::{Observer, Phase, Reporter};
use crate::report::Report;
use crate::supervise::Settings;
use crate::task::{Plan, Signal};

/// How often a thread that has nothing to do looks whether it should stop.
const POLL: Duration = Duration::from_millis(20);

/// What reaches the supervisor's thread.
type News = Result<Signal, Error>;

/// A job with checkpoints is always observed, so that its folder can tell why it waits.
pub(crate) fn run(plan: Plan, mut settings: Settings, observer: Option<Observer>) -> Result<Report, Error> {
    settings.is_observed = observer.is_some() || settings.checkpoints.is_some();
    let (observer, notify) = (observer.unwrap_or_default(), settings.notify);
    let told = observer.clone();
    settings.notify = Arc::new(move |notice| {
        told.add_notice(notice);
        notify(notice);
    });
    observer
        .note_job(&plan, settings.checkpoints.as_ref().map(|checkpoints| checkpoints.folder.path.clone()));
    let reporter = settings.is_observed.then(|| Reporter::start(observer.clone())).transpose()?;
    let mut settings = Arc::new(settings);
    let ended = run_with_restarts(plan, &mut settings, &observer);
    observer.note_phase(match &ended {
        Ok(report) if report.was_stopped() => Phase::Stopped,
        Ok(_) => Phase::Finished,
        Err(error) => Phase::Failed { error: error.to_string() },
    });
    // Before the settings, which hold the folder's lock.
    drop(reporter);
    ended
}

/// Runs the job, and again from its last checkpoint after an error that may pass.
fn run_with_restarts(plan: Plan, settings: &mut Arc<Settings>, observer: &Observer) -> Result<Report, Error> {
    let (plan, began, mut failures) = (Arc::new(plan), Instant::now(), Vec::new());
    loop {
        let error = match attempt::run(&plan, settings, observer) {
            Err(error) if error.cause().is::<Transient>() => error,
            ended => return ended,
        };
        failures.push(began.elapsed());
        // The attempt's supervisor had the only other reference.
        let Some(settings) = Arc::get_mut(settings) else { return Err(error) };
        let (Some(checkpoints), Some(delay)) =
            (&mut settings.checkpoints, settings.restarts.delay(&failures))
        else {
            return Err(error);
        };
        observer.note_phase(Phase::Restarting { error: error.to_string() });
        (settings.notify)(&format!("restarting from the last checkpoint in {delay:?}, because {error}"));
        let waiting = Instant::now();
        while waiting.elapsed() < delay {
            if settings.stop.is_requested() {
                return Err(error);
            }
            std::thread::sleep(POLL.min(delay));
        }
        if checkpoints.folder.files.generation() > 0 {
            checkpoints.folder.check_claim()?;
        }
        checkpoints.latest = checkpoints.folder.latest()?;
    }
}
