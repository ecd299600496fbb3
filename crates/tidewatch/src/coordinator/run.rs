//! One call of `Job::run`: what lasts through its attempts, and the observer's thread.

use std::sync::Arc;
use std::time::Duration;

use super::settings::Settings;
use crate::commit::BlockedPublishers;
use crate::error::{Error, Result};
use crate::notice::Notifier;
use crate::observe::{Observer, Phase, start_reporting};
use crate::report::Report;
use crate::worker::Plan;

/// How often a thread that has nothing to do looks whether it should stop.
pub(crate) const POLL: Duration = Duration::from_millis(20);

/// What lasts through a job's restarts.
pub(crate) struct Run {
    pub(crate) plan: Arc<Plan>,
    /// Between two attempts, nothing else has a reference.
    pub(crate) settings: Arc<Settings>,
    pub(crate) observer: Observer,
    pub(crate) blocked_publishers: BlockedPublishers,
}

impl Run {
    /// For a stop that comes while no worker runs.
    pub(crate) fn stopped_report(&self) -> Report {
        Report {
            operators: self.settings.latest().map(|it| it.counts.clone()).unwrap_or_default(),
            stopped: true,
        }
    }
}

/// A job with checkpoints is always observed, so that its folder can tell why it waits.
pub(crate) fn run(
    plan: Plan,
    mut settings: Settings,
    observer: Option<Observer>,
    attempt: impl FnMut(&mut Run) -> Result<Report, Error>,
) -> Result<Report, Error> {
    settings.is_observed = observer.is_some() || settings.checkpoints.is_some();
    let (observer, notify) = (observer.unwrap_or_default(), settings.notify);
    let told = observer.clone();
    settings.notify = Notifier::new(move |notice| {
        told.add_notice(&notice.text);
        notify.send(notice.clone());
    });
    observer.note_job(&plan, settings.checkpoints.as_ref().map(|checkpoints| checkpoints.folder.clone()));
    let posts = settings.checkpoints.as_ref().is_some_and(|checkpoints| checkpoints.process() == 0);
    let reporter = settings.is_observed.then(|| start_reporting(observer.clone(), posts)).transpose()?;
    let mut run = Run {
        plan: Arc::new(plan),
        settings: Arc::new(settings),
        observer,
        blocked_publishers: BlockedPublishers::default(),
    };
    let ended = super::failover::until_it_ends(&mut run, attempt);
    run.observer.note_phase(match &ended {
        Ok(report) if report.was_stopped() => Phase::Stopped,
        Ok(_) => Phase::Finished,
        Err(error) => Phase::Failed { error: error.to_string() },
    });
    // Before the settings, which hold the folder's lock.
    drop(reporter);
    ended
}
