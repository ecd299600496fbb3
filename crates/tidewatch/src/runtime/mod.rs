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
use crate::report::Report;
use crate::supervise::Settings;
use crate::task::{Plan, Signal};

/// How often a thread that has nothing to do looks whether it should stop.
const POLL: Duration = Duration::from_millis(20);

/// What reaches the supervisor's thread.
type News = Result<Signal, Error>;

/// Runs the job, and again from its last checkpoint after an error that may pass.
pub(crate) fn run(plan: Plan, settings: Settings) -> Result<Report, Error> {
    let (plan, began, mut failures) = (Arc::new(plan), Instant::now(), Vec::new());
    let mut settings = Arc::new(settings);
    loop {
        let error = match attempt::run(&plan, &settings) {
            Err(error) if error.cause().is::<Transient>() => error,
            ended => return ended,
        };
        failures.push(began.elapsed());
        // The attempt's supervisor had the only other reference.
        let Some(settings) = Arc::get_mut(&mut settings) else { return Err(error) };
        let (Some(checkpoints), Some(delay)) =
            (&mut settings.checkpoints, settings.restarts.delay(&failures))
        else {
            return Err(error);
        };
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
