//! The handle by which a program looks at its job.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::aggregator::StatusAggregator;
use super::explain::Explanation;
use super::query::RunningWorkers;
use super::remote::Session;
use super::status::{Phase, Status};
use super::upcoming::Upcoming;
use super::{explain, upcoming};
use crate::checkpoint::{Manifest, StateFolder};
use crate::error::{Error, Result};
use crate::metrics::view::Glossary;
use crate::report::Counts;
use crate::time::{SystemClock, WallClock};
use crate::util::threads::lock;
use crate::worker::{JobContext, Plan, Query, QueryAnswer};

/// Looks at one job from any thread, before, while and after it runs. Clones look at the same job.
///
/// Give it to [`Job::with_observer`](crate::Job::with_observer). It can change nothing.
#[derive(Clone)]
pub struct Observer {
    aggregator: Arc<Mutex<StatusAggregator>>,
    pub(super) glossary: Arc<dyn Glossary>,
}

impl Default for Observer {
    fn default() -> Self {
        Self::new()
    }
}

impl Observer {
    /// An observer that shows state as it is stored.
    pub fn new() -> Self {
        Self::with_glossary(())
    }

    /// An observer that can say, through `glossary`, what the job's state means.
    pub fn with_glossary(glossary: impl Glossary + 'static) -> Self {
        Self { aggregator: Arc::new(Mutex::new(StatusAggregator::new())), glossary: Arc::new(glossary) }
    }

    /// The job's figures, which are refreshed each second. Reading them doesn't disturb the job.
    pub fn status(&self) -> Status {
        self.aggregator().status.clone()
    }

    /// What the job has for a key, and why its timers have not fired. Give a string key as it is, and any other as
    /// JSON.
    ///
    /// If the key's worker can't answer at once, the key is read from the last checkpoint.
    ///
    /// # Errors
    /// If the key's state can't be read.
    pub fn explain(&self, key: &str) -> Result<Explanation, Error> {
        Ok(explain::ask_workers(self, key)?)
    }

    /// When the timers of each operator and clock are due, from a sample of some thousands of keys.
    ///
    /// # Errors
    /// If the sampled keys can't be read.
    pub fn upcoming(&self) -> Result<Vec<Upcoming>, Error> {
        let answers = self.ask(&Query::Samples)?;
        Ok(upcoming::of(&self.status(), &answers, &*self.glossary)?)
    }

    /// Adds a notice to the status, such as what the program waits for before it can run the job. The job's own notices
    /// are added automatically.
    pub fn add_notice(&self, notice: &str) {
        self.aggregator().add_notice(notice);
    }

    /// Sends a query to all workers, and returns the answers that come. It also refreshes the status.
    pub(super) fn ask(&self, query: &Query) -> Result<Vec<QueryAnswer>> {
        let Some(stage) = self.stage() else {
            self.aggregator().refresh(Vec::new());
            return Ok(Vec::new());
        };
        let round = match &stage.session {
            Some(session) if stage.layout.process > 0 => return self.ask_first_process(session, query),
            Some(session) => self.ask_all_processes(&stage, session, query),
            None => stage.ask(query),
        };
        let mut aggregator = self.aggregator();
        if aggregator
            .attempt
            .as_ref()
            .is_some_and(|attempt| Arc::ptr_eq(&attempt.job.mailboxes, &stage.mailboxes))
        {
            aggregator.refresh(round.stuck);
        }
        round.answers.into_iter().collect()
    }

    /// `None` unless the workers are running.
    pub(super) fn stage(&self) -> Option<RunningWorkers> {
        let aggregator = self.aggregator();
        let attempt = aggregator.attempt.as_ref().filter(|_| aggregator.status.phase == Phase::Running)?;
        Some(RunningWorkers::of(&attempt.job, attempt.session.clone()))
    }

    pub(super) fn folder(&self) -> Option<StateFolder> {
        self.aggregator().folder.clone()
    }

    pub(crate) fn note_job(&self, plan: &Plan, folder: Option<StateFolder>) {
        let mut aggregator = self.aggregator();
        aggregator.show_plan(plan);
        (aggregator.status.has_checkpoints, aggregator.folder) = (folder.is_some(), folder);
    }

    pub(crate) fn note_attempt(
        &self,
        job: &Arc<JobContext>,
        session: Option<Session>,
        earlier: &BTreeMap<String, Counts>,
    ) {
        self.aggregator().begin_attempt(Arc::clone(job), session, earlier);
    }

    pub(crate) fn note_checkpoint(&self, manifest: &Manifest, took: Duration) {
        self.aggregator().note_checkpoint(manifest, took);
    }

    /// Records an epoch that changed nothing, so that the last checkpoint is still current.
    pub(crate) fn note_checkpoint_is_current(&self) {
        self.aggregator().status.checkpoint.iter_mut().for_each(|last| last.at = SystemClock.now());
    }

    pub(crate) fn note_phase(&self, phase: Phase) {
        let mut aggregator = self.aggregator();
        match &phase {
            Phase::Running => aggregator.refresh(Vec::new()),
            _ => aggregator.end_attempt(),
        }
        if let Phase::Failed { error } = &phase {
            aggregator.add_notice(error);
        }
        aggregator.status.restarts += u64::from(matches!(phase, Phase::Restarting { .. }));
        aggregator.status.phase = phase;
    }

    /// Records a wait for a peer or the object store. However often it is retried, it counts as one restart.
    pub(crate) fn note_waiting(&self, error: String) {
        let mut aggregator = self.aggregator();
        aggregator.end_attempt();
        aggregator.status.restarts += u64::from(aggregator.status.phase == Phase::Running);
        if aggregator.status.phase != Phase::Starting {
            aggregator.status.phase = Phase::Restarting { error };
        }
    }

    pub(super) fn aggregator(&self) -> MutexGuard<'_, StatusAggregator> {
        lock(&self.aggregator)
    }
}
