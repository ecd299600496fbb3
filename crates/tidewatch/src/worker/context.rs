//! What the workers of one run, and then each task, are opened with.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::mailbox::QueryMailbox;
use super::plan::{InputChannel, Plan};
use crate::api::function::{Environment, Outputs, SideOpener};
use crate::commit::{CommitQueue, CommitQueues};
use crate::metrics::CallbackProbe;
use crate::notice::Notifier;
use crate::operator::RestoreContext;
use crate::state::storage::StoreContext;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::{Clock, Epoch};
use crate::topology::{Layout, Worker};

pub(crate) struct JobContext {
    pub(crate) plan: Arc<Plan>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) space: StoreContext,
    pub(crate) checkpointing: bool,
    pub(crate) first_epoch: Epoch,
    /// What the checkpoint has, by operator id.
    pub(crate) parts: BTreeMap<String, Vec<OperatorSnapshot>>,
    pub(crate) may_drop: bool,
    pub(crate) queues: CommitQueues,
    pub(crate) notify: Notifier,
    /// One for each worker, in a job that is observed. That of another process's worker has what was last heard of it.
    pub(crate) mailboxes: Arc<[QueryMailbox]>,
}

impl JobContext {
    /// Whether so much output is in no checkpoint yet that one should be taken early.
    pub(crate) fn has_staged_much(&self) -> bool {
        self.queues.values().map(|queue| queue.staged_bytes.load(Relaxed)).sum::<u64>()
            > self.space.tuning.staged_bytes
    }
}

pub(crate) struct TaskContext<'a> {
    pub(crate) worker: Worker,
    /// How many workers run this node.
    pub(crate) width: usize,
    /// Gets the task a turn, from any thread.
    #[cfg_attr(not(feature = "async"), expect(dead_code))]
    pub(crate) waker: Waker,
    /// Its senders.
    pub(crate) lanes: &'a [InputChannel],
    pub(crate) sides: &'a [SideOpener],
    pub(crate) clock: &'a Arc<dyn Clock>,
    pub(crate) encode_exchanges: bool,
    pub(crate) layout: Layout,
    /// For a source in a cluster: its partitions, in the order that all processes deal them out in.
    pub(crate) roster: Option<&'a [usize]>,
    pub(crate) space: &'a StoreContext,
    pub(crate) checkpointing: bool,
    pub(crate) parts: &'a [OperatorSnapshot],
    pub(crate) may_drop: bool,
    pub(crate) queue: Option<&'a Arc<CommitQueue>>,
    pub(crate) notify: &'a Notifier,
    pub(crate) probe: Option<&'a Arc<CallbackProbe>>,
}

impl TaskContext<'_> {
    pub(crate) fn environment<T>(&self) -> Environment<T> {
        let mut environment = Environment::new(Outputs::new(self.sides), self.worker, Arc::clone(self.clock));
        environment.probe = self.probe.cloned();
        environment
    }

    pub(crate) fn origin(&self) -> RestoreContext<'_> {
        RestoreContext {
            worker: self.worker,
            space: self.space.clone(),
            parts: self.parts,
            may_drop: self.may_drop,
        }
    }
}
