//! What the workers of one run, and then each task, are opened with.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::plan::Lane;
use super::{Plan, Station};
use crate::checkpoint::Outlet;
use crate::clock::Clock;
use crate::function::{Environment, Outputs, SideOpener};
use crate::operator::Origin;
use crate::probe::Pulse;
use crate::report::Notify;
use crate::storage::Space;
use crate::storage::snapshot::Part;
use crate::time::Epoch;
use crate::worker::{Layout, Worker};

pub(crate) struct Launch {
    pub(crate) plan: Arc<Plan>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) space: Space,
    pub(crate) checkpointing: bool,
    pub(crate) first_epoch: Epoch,
    /// What the checkpoint has, by operator id.
    pub(crate) parts: BTreeMap<String, Vec<Part>>,
    pub(crate) may_drop: bool,
    /// By the id of an exactly-once sink.
    pub(crate) outlets: BTreeMap<String, Arc<Outlet>>,
    pub(crate) notify: Notify,
    /// One for each worker, in a job that is observed. That of another process's worker has what was last heard of it.
    pub(crate) stations: Arc<[Station]>,
}

impl Launch {
    /// Whether so much output is in no checkpoint yet that one should be taken early.
    pub(crate) fn has_staged_much(&self) -> bool {
        self.outlets.values().map(|outlet| outlet.staged_bytes.load(Relaxed)).sum::<u64>()
            > self.space.tuning.staged_bytes
    }
}

pub(crate) struct Setup<'a> {
    pub(crate) worker: Worker,
    /// How many workers run this node.
    pub(crate) width: usize,
    /// Gets the task a turn, from any thread.
    #[cfg_attr(not(feature = "async"), expect(dead_code))]
    pub(crate) waker: Waker,
    /// Its senders.
    pub(crate) lanes: &'a [Lane],
    pub(crate) sides: &'a [SideOpener],
    pub(crate) clock: &'a Arc<dyn Clock>,
    pub(crate) encode_exchanges: bool,
    pub(crate) layout: Layout,
    /// For a source in a cluster: its partitions, in the order that all processes deal them out in.
    pub(crate) roster: Option<&'a [usize]>,
    pub(crate) space: &'a Space,
    pub(crate) checkpointing: bool,
    pub(crate) parts: &'a [Part],
    pub(crate) may_drop: bool,
    pub(crate) outlet: Option<&'a Arc<Outlet>>,
    pub(crate) notify: &'a Notify,
    pub(crate) pulse: Option<&'a Arc<Pulse>>,
}

impl Setup<'_> {
    pub(crate) fn environment<T>(&self) -> Environment<T> {
        let mut environment = Environment::new(Outputs::new(self.sides), self.worker, Arc::clone(self.clock));
        environment.pulse = self.pulse.cloned();
        environment
    }

    pub(crate) fn origin(&self) -> Origin<'_> {
        Origin { worker: self.worker, space: self.space.clone(), parts: self.parts, may_drop: self.may_drop }
    }
}
