//! Observing a cluster. Process 0 asks the others for their workers' metrics and answers, and they ask it for the whole
//! status.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::query::{QueryRound, RunningWorkers};
use super::{Observer, Status, Turn};
use crate::error::Result;
use crate::metrics::{Note, TaskMetrics};
use crate::worker::{Query, QueryAnswer};

/// How an observer reaches the other processes of a cluster's current session.
pub(crate) trait RemoteProcesses: Send + Sync {
    /// The session's random name.
    fn session(&self) -> &str;

    /// `None` if the process doesn't answer. The job itself will notice that.
    fn ask(&self, process: usize, query: &Query) -> Option<Reply>;
}

pub(super) type Session = Arc<dyn RemoteProcesses>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    answers: Result<Vec<QueryAnswer>, String>,
    /// Process 0 sends the whole job's status.
    whole: Option<Status>,
    /// The other processes send their workers' metrics.
    workers: Vec<WorkerMetrics>,
    notices: Vec<Note>,
}

#[derive(Serialize, Deserialize)]
struct WorkerMetrics {
    worker: usize,
    metrics: Vec<TaskMetrics>,
    times: Vec<(Duration, Duration)>,
    stuck: Option<Turn>,
}

impl Observer {
    pub(super) fn ask_leader(&self, session: &Session, query: &Query) -> Result<Vec<QueryAnswer>> {
        let (answers, whole) = session.ask(0, query).map(|reply| (reply.answers, reply.whole)).unzip();
        self.aggregator().adopt(whole.flatten());
        Ok(answers.transpose()?.unwrap_or_default())
    }

    pub(super) fn ask_cluster(&self, local: &RunningWorkers, session: &Session, query: &Query) -> QueryRound {
        thread::scope(|scope| {
            let ask =
                |process| thread::Builder::new().spawn_scoped(scope, move || session.ask(process, query));
            let (asked, mut round) = (Vec::from_iter((1..local.layout.processes).map(ask)), local.ask(query));
            for (process, reply) in (1..).zip(asked) {
                let Some(reply) = reply.ok().and_then(|asked| asked.join().ok()?) else { continue };
                for WorkerMetrics { worker, metrics, times, stuck } in reply.workers {
                    local.mailboxes[worker].mirror(metrics, times);
                    round.stuck[worker] = stuck;
                }
                self.aggregator().add_notices_of(process, reply.notices);
                match reply.answers {
                    Ok(answers) => round.answers.extend(answers.into_iter().map(Ok)),
                    Err(error) => round.answers.push(Err(error.into())),
                }
            }
            round
        })
    }

    /// Answers another process's query, if that belongs to the current session.
    pub(crate) fn answer_peer(&self, session: &str, query: &Query) -> Option<Reply> {
        let is_current =
            |local: &RunningWorkers| local.session.as_ref().is_some_and(|it| it.session() == session);
        let local = self.running_workers().filter(is_current)?;
        Some(if local.layout.process == 0 {
            // Process 0 answers from its last status. Otherwise each process would set off a round of all the others,
            // each second.
            let answers = if matches!(query, Query::Metrics) { Ok(Vec::new()) } else { self.ask(query) };
            let answers = answers.map_err(|cause| cause.to_string());
            Reply { answers, whole: Some(self.status()), workers: Vec::new(), notices: Vec::new() }
        } else {
            let QueryRound { answers, stuck } = local.ask(query);
            let metrics = local.local_mailboxes().map(|(worker, mailbox)| WorkerMetrics {
                worker,
                metrics: mailbox.metrics(),
                times: mailbox.times().of_each_node(),
                stuck: stuck[worker].clone(),
            });
            let answers = answers.into_iter().collect::<Result<_>>().map_err(|cause| cause.to_string());
            let workers = metrics.collect();
            let notices = std::mem::take(&mut self.aggregator().unsent_notices);
            Reply { answers, whole: None, workers, notices }
        })
    }
}
