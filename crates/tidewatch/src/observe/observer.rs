//! The handle by which a program looks at its job.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::board::Board;
use super::explain::{self, Explanation};
use super::round;
use super::status::{Phase, Status};
use super::upcoming::{self, Upcoming};
use crate::checkpoint::Manifest;
use crate::error::{Error, Result};
use crate::report::Counts;
use crate::storage::Files;
use crate::task::{Answer, Launch, Plan, Question};
use crate::view::Glossary;

/// Looks at one job from any thread, before, while and after it runs. Clones look at the same job.
///
/// Give it to [`Job::with_observer`](crate::Job::with_observer). It can change nothing.
#[derive(Clone)]
pub struct Observer {
    board: Arc<Mutex<Board>>,
    pub(super) glossary: Arc<dyn Glossary>,
}

impl Default for Observer {
    fn default() -> Self {
        Self::new()
    }
}

impl Observer {
    /// One that shows state as it is stored.
    pub fn new() -> Self {
        Self::with_glossary(())
    }

    /// One that can say what the job's state means.
    pub fn with_glossary(glossary: impl Glossary + 'static) -> Self {
        Self { board: Arc::new(Mutex::new(Board::new())), glossary: Arc::new(glossary) }
    }

    /// The job's figures, which are renewed each second. This doesn't disturb the job.
    pub fn status(&self) -> Status {
        self.board().status.clone()
    }

    /// What the job has for a key, and why its timers have not fired. The key is a string, or the JSON of any other.
    ///
    /// A worker that can't answer at once is passed over, and the key is read from the last checkpoint.
    ///
    /// # Errors
    /// If the key's state can't be read.
    pub fn explain(&self, key: &str) -> Result<Explanation, Error> {
        Ok(explain::ask_workers(self, key)?)
    }

    /// When the timers of each operator and clock are due, from a sample of some thousands of keys.
    ///
    /// # Errors
    /// If those can't be read.
    pub fn upcoming(&self) -> Result<Vec<Upcoming>, Error> {
        let answers = self.ask(&Question::Samples)?;
        Ok(upcoming::of(&self.status(), &answers, &*self.glossary)?)
    }

    /// Adds to the notices that it shows, such as what the program waits for before it can run the job. The job's own come by
    /// themselves.
    pub fn add_notice(&self, notice: &str) {
        self.board().note_notice(notice);
    }

    /// The answers of the workers that give one. The status is renewed on the way.
    pub(super) fn ask(&self, question: &Question) -> Result<Vec<Answer>> {
        // The launch itself must not be kept meanwhile: it has the targets' locks, which a restart needs.
        let stations = self.board().attempt.as_ref().map(|attempt| Arc::clone(&attempt.launch.stations));
        let Some(stations) = stations.filter(|_| self.board().status.phase == Phase::Running) else {
            self.board().renew(Vec::new());
            return Ok(Vec::new());
        };
        let round = round::ask(&stations, question);
        let mut board = self.board();
        if board.attempt.as_ref().is_some_and(|attempt| Arc::ptr_eq(&attempt.launch.stations, &stations)) {
            board.renew(round.stuck);
        }
        round.answers.into_iter().collect()
    }

    pub(super) fn files(&self) -> Option<Arc<Files>> {
        self.board().attempt.as_ref().map(|attempt| Arc::clone(&attempt.launch.space.files))
    }

    pub(super) fn folder(&self) -> Option<PathBuf> {
        self.board().folder.clone()
    }

    pub(crate) fn note_job(&self, plan: &Plan, folder: Option<PathBuf>) {
        let mut board = self.board();
        board.show_plan(plan);
        (board.status.has_checkpoints, board.folder) = (folder.is_some(), folder);
    }

    pub(crate) fn note_attempt(&self, launch: &Arc<Launch>, earlier: &BTreeMap<String, Counts>) {
        self.board().begin_attempt(Arc::clone(launch), earlier);
    }

    pub(crate) fn note_checkpoint(&self, manifest: &Manifest, took: Duration) {
        self.board().note_checkpoint(manifest, took);
    }

    pub(crate) fn note_phase(&self, phase: Phase) {
        let mut board = self.board();
        match &phase {
            Phase::Running => board.renew(Vec::new()),
            _ => board.end_attempt(),
        }
        if let Phase::Failed { error } = &phase {
            board.note_notice(error);
        }
        board.status.restarts += u64::from(matches!(phase, Phase::Restarting { .. }));
        board.status.phase = phase;
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
