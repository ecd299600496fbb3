//! What workers and tasks are given when they are opened.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::key_queries::KeyQueries;
use super::mailbox::QueryMailbox;
use super::plan::{InputChannel, Node, Plan};
use crate::api::function::{Environment, Outputs};
use crate::commit::CommitQueues;
use crate::metrics::CallbackProbe;
use crate::notice::Notifier;
use crate::operator::RestoreContext;
use crate::state::storage::StoreContext;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::{Epoch, WallClock};
use crate::topology::Worker;
use crate::util::repeatability::Repeatability;

/// What all the workers of a process share during one attempt at a job.
pub(crate) struct JobContext {
    pub(crate) plan: Arc<Plan>,
    pub(crate) clock: Arc<dyn WallClock>,
    pub(crate) storage: StoreContext,
    pub(crate) checkpointing: bool,
    pub(crate) first_epoch: Epoch,
    /// The snapshots to restore, by operator id.
    pub(crate) parts: BTreeMap<String, Vec<OperatorSnapshot>>,
    pub(crate) may_drop: bool,
    pub(crate) queues: CommitQueues,
    pub(crate) repeatability: Arc<Repeatability>,
    pub(crate) notify: Notifier,
    /// One for each worker, or none if the job is not observed. A remote worker's holds the metrics last received from
    /// it.
    pub(crate) mailboxes: Arc<[QueryMailbox]>,
    pub(crate) key_queries: Arc<KeyQueries>,
}

impl JobContext {
    /// Whether so much output has been staged since the last checkpoint that the next should be taken early.
    pub(crate) fn has_staged_much(&self) -> bool {
        self.queues.values().map(|queue| queue.staged_bytes.load(Relaxed)).sum::<u64>()
            > self.storage.tuning.staged_bytes
    }
}

/// What one task is opened with: the job, and the task's place in it.
pub(crate) struct TaskContext<'a> {
    pub(crate) job: &'a JobContext,
    pub(crate) node: &'a Node,
    pub(crate) worker: Worker,
    /// How many workers run this node.
    pub(crate) width: usize,
    /// Schedules the task, from any thread.
    pub(crate) waker: Waker,
    /// The channels on which the task receives batches.
    pub(crate) channels: &'a [InputChannel],
    pub(crate) parts: &'a [OperatorSnapshot],
    pub(crate) probe: Option<&'a Arc<CallbackProbe>>,
}

impl TaskContext<'_> {
    pub(crate) fn environment<T>(&self) -> Environment<T> {
        let outputs = Outputs::new(&self.node.sides);
        let mut environment = Environment::new(outputs, self.worker, self.job.clock.clone());
        environment.notify = Some((self.node.id.clone(), self.job.notify.clone()));
        environment.probe = self.probe.cloned();
        environment.repeatability = Arc::clone(&self.job.repeatability);
        environment
    }

    pub(crate) fn restore(&self) -> RestoreContext<'_> {
        let JobContext { storage, may_drop, .. } = self.job;
        RestoreContext {
            worker: self.worker,
            storage: storage.clone(),
            parts: self.parts,
            may_drop: *may_drop,
        }
    }
}
