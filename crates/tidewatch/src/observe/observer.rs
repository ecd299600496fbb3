//! The handle by which a program looks at its job.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::Session;
use super::board::Board;
use super::explain::{self, Explanation};
use super::round::Stage;
use super::status::{Phase, Status};
use super::upcoming::{self, Upcoming};
use crate::checkpoint::{Manifest, StateFolder};
use crate::clock::{Clock, SystemClock};
use crate::error::{Error, Result};
use crate::plumbing::threads::lock;
use crate::report::Counts;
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
        let Some(stage) = self.stage() else {
            self.board().renew(Vec::new());
            return Ok(Vec::new());
        };
        let round = match &stage.session {
            Some(session) if stage.layout.process > 0 => return self.ask_first_process(session, question),
            Some(session) => self.ask_all_processes(&stage, session, question),
            None => stage.ask(question),
        };
        let mut board = self.board();
        if board
            .attempt
            .as_ref()
            .is_some_and(|attempt| Arc::ptr_eq(&attempt.launch.stations, &stage.stations))
        {
            board.renew(round.stuck);
        }
        round.answers.into_iter().collect()
    }

    /// `None` unless the workers are running.
    pub(super) fn stage(&self) -> Option<Stage> {
        let board = self.board();
        let attempt = board.attempt.as_ref().filter(|_| board.status.phase == Phase::Running)?;
        Some(Stage::of(&attempt.launch, attempt.session.clone()))
    }

    pub(super) fn folder(&self) -> Option<StateFolder> {
        self.board().folder.clone()
    }

    pub(crate) fn note_job(&self, plan: &Plan, folder: Option<StateFolder>) {
        let mut board = self.board();
        board.show_plan(plan);
        (board.status.has_checkpoints, board.folder) = (folder.is_some(), folder);
    }

    pub(crate) fn note_attempt(
        &self,
        launch: &Arc<Launch>,
        session: Option<Session>,
        earlier: &BTreeMap<String, Counts>,
    ) {
        self.board().begin_attempt(Arc::clone(launch), session, earlier);
    }

    pub(crate) fn note_checkpoint(&self, manifest: &Manifest, took: Duration) {
        self.board().note_checkpoint(manifest, took);
    }

    /// For an epoch that changed nothing, so that the last checkpoint stands for it too.
    pub(crate) fn note_checkpoint_is_current(&self) {
        self.board().status.checkpoint.iter_mut().for_each(|last| last.at = SystemClock.now());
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

    /// For a wait that is no failure of this process, and is tried again and again: it counts as one restart.
    pub(crate) fn note_waiting(&self, error: String) {
        let mut board = self.board();
        board.end_attempt();
        board.status.restarts += u64::from(board.status.phase == Phase::Running);
        if board.status.phase != Phase::Starting {
            board.status.phase = Phase::Restarting { error };
        }
    }

    pub(super) fn board(&self) -> MutexGuard<'_, Board> {
        lock(&self.board)
    }
}
