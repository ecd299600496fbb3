//! The handle by which a program looks at its job.

use std::sync::{Arc, Mutex, MutexGuard};

use super::aggregator::StatusAggregator;
use super::explain::{self, Explanation};
use super::query::RunningWorkers;
use super::status::{Phase, Status};
use super::upcoming::{self, Upcoming};
use crate::checkpoint::StateFolder;
use crate::error::{Error, Result};
use crate::metrics::view::Glossary;
use crate::util::threads::lock;
use crate::worker::{Query, QueryAnswer};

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
        let Some(local) = self.running_workers() else {
            self.aggregator().refresh(Vec::new());
            return Ok(Vec::new());
        };
        let round = match &local.session {
            Some(session) if local.layout.process > 0 => return self.ask_leader(session, query),
            Some(session) => self.ask_cluster(&local, session, query),
            None => local.ask(query),
        };
        let mut aggregator = self.aggregator();
        let current = aggregator.attempt.as_ref().map(|attempt| &attempt.job.mailboxes);
        if current.is_some_and(|current| Arc::ptr_eq(current, &local.mailboxes)) {
            aggregator.refresh(round.stuck);
        }
        round.answers.into_iter().collect()
    }

    /// Whether the job's workers have ever run.
    pub(crate) fn has_started(&self) -> bool {
        self.aggregator().has_started
    }

    /// `None` unless the workers are running.
    pub(super) fn running_workers(&self) -> Option<RunningWorkers> {
        let aggregator = self.aggregator();
        let attempt = aggregator.attempt.as_ref().filter(|_| aggregator.status.phase == Phase::Running)?;
        Some(RunningWorkers::of(&attempt.job, attempt.session.clone()))
    }

    pub(super) fn folder(&self) -> Option<StateFolder> {
        self.aggregator().folder.clone()
    }

    pub(super) fn aggregator(&self) -> MutexGuard<'_, StatusAggregator> {
        lock(&self.aggregator)
    }
}
