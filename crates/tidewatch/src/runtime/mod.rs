//! Runs a plan on threads and timely dataflow. No other module imports timely.
//!
//! Timely carries batches between workers, and its progress tracking says when an epoch is whole: its timestamp
//! is the epoch. The calling thread is the supervisor, so it is the one that waits for the disk to sync, and
//! further threads publish. In a cluster, process 0 supervises the workers of all.

// Each module imports only those in the groups above its own.
mod news;
mod wire;

mod dataflow;
mod pipe;
mod publishers;

mod worker;

mod cluster;
mod team;

mod follow;
mod lead;

mod restart;

use std::sync::Arc;
use std::time::Duration;

use self::publishers::Stragglers;
use crate::error::{Error, Result};
use crate::observe::{Observer, Phase, start_reporting};
use crate::report::Report;
use crate::supervise::Settings;
use crate::task::Plan;

/// How often a thread that has nothing to do looks whether it should stop.
const POLL: Duration = Duration::from_millis(20);

/// What lasts through a job's restarts.
struct Run {
    plan: Arc<Plan>,
    /// Between two attempts, nothing else has a reference.
    settings: Arc<Settings>,
    observer: Observer,
    stragglers: Stragglers,
}

impl Run {
    /// For a stop that comes while no worker runs.
    fn stopped_report(&self) -> Report {
        Report {
            operators: self.settings.latest().map(|it| it.counts.clone()).unwrap_or_default(),
            stopped: true,
        }
    }
}

/// A job with checkpoints is always observed, so that its folder can tell why it waits.
pub(crate) fn run(plan: Plan, mut settings: Settings, observer: Option<Observer>) -> Result<Report, Error> {
    settings.is_observed = observer.is_some() || settings.checkpoints.is_some();
    let (observer, notify) = (observer.unwrap_or_default(), settings.notify);
    let told = observer.clone();
    settings.notify = Arc::new(move |notice| {
        told.add_notice(notice);
        notify(notice);
    });
    observer.note_job(&plan, settings.checkpoints.as_ref().map(|checkpoints| checkpoints.folder.clone()));
    let posts = settings.checkpoints.as_ref().is_some_and(|checkpoints| checkpoints.process() == 0);
    let reporter = settings.is_observed.then(|| start_reporting(observer.clone(), posts)).transpose()?;
    let mut run = Run {
        plan: Arc::new(plan),
        settings: Arc::new(settings),
        observer,
        stragglers: Stragglers::default(),
    };
    let ended = restart::until_it_ends(&mut run);
    run.observer.note_phase(match &ended {
        Ok(report) if report.was_stopped() => Phase::Stopped,
        Ok(_) => Phase::Finished,
        Err(error) => Phase::Failed { error: error.to_string() },
    });
    // Before the settings, which hold the folder's lock.
    drop(reporter);
    ended
}
