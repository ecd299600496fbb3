//! Sends a query to this process's workers, and finds out where those that don't answer are stuck.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::remote::Session;
use super::search::Search;
use super::status::{Callback, Turn};
use crate::error::Result;
use crate::state::storage::Files;
use crate::topology::WorkerLayout;
use crate::worker::{JobContext, Query, QueryAnswer, QueryMailbox};

/// A worker answers between two callbacks. Giving up this soon leaves most of a second to read a checkpoint instead.
const PATIENCE: Duration = Duration::from_millis(300);

/// The outcome of sending one query to all workers.
pub(super) struct QueryRound {
    pub(super) answers: Vec<Result<QueryAnswer>>,
    /// For each worker: where it is stuck, if it didn't answer.
    pub(super) stuck: Vec<Option<Turn>>,
}

/// The parts of a [`JobContext`] that a query needs. Holding the whole would keep the targets' locks from a restart.
pub(super) struct RunningWorkers {
    pub(super) mailboxes: Arc<[QueryMailbox]>,
    pub(super) layout: WorkerLayout,
    pub(super) session: Option<Session>,
    files: Arc<Files>,
}

impl RunningWorkers {
    pub(super) fn of(job: &JobContext, session: Option<Session>) -> Self {
        let (mailboxes, files) = (Arc::clone(&job.mailboxes), Arc::clone(&job.storage.files));
        Self { mailboxes, layout: job.plan.layout, session, files }
    }

    pub(super) fn local_mailboxes(&self) -> impl Iterator<Item = (usize, &QueryMailbox)> {
        self.mailboxes.iter().enumerate().filter(|(worker, _)| self.layout.is_local(*worker))
    }

    pub(super) fn ask(&self, query: &Query) -> QueryRound {
        let ((reply, replies), until) = (channel(), Instant::now() + PATIENCE);
        for (_, mailbox) in self.local_mailboxes() {
            mailbox.running_callback();
            mailbox.ask(query.clone(), reply.clone());
        }
        drop(reply);
        let answers = Vec::from_iter(std::iter::from_fn(|| {
            replies.recv_timeout(until.saturating_duration_since(Instant::now())).ok()
        }));
        let has_answered =
            |worker| answers.iter().flatten().any(|answer: &QueryAnswer| answer.worker == worker);
        let mailboxes = self.mailboxes.iter().enumerate();
        let stuck = mailboxes.map(|(worker, it)| turn_of(it).filter(|_| !has_answered(worker))).collect();
        let search = Search::new(&self.files, if let Query::Keys(hashes) = query { hashes } else { &[] });
        let searched = |mut answer: QueryAnswer| {
            for (_, lookup) in &mut answer.lookups {
                answer.is_partial |= !search.add(&lookup.runs, &mut lookup.held)?;
            }
            Ok(answer)
        };
        QueryRound { answers: answers.into_iter().map(|answer| answer.and_then(searched)).collect(), stuck }
    }
}

fn turn_of(mailbox: &QueryMailbox) -> Option<Turn> {
    let (operator, since) = mailbox.times().turn?;
    let callback = mailbox.running_callback().filter(|(_, running)| *running >= PATIENCE / 2);
    let callback = callback.map(|(key, running)| Callback { key, seconds: running.as_secs_f64() });
    Some(Turn { operator, seconds: since.elapsed().as_secs_f64(), callback })
}
