//! A job's graph, ready to be opened on any worker.

use std::sync::Arc;

use super::Task;
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::function::{Environment, Outputs, SideOpener, WorkerContext};
use crate::worker::Worker;

/// One output of a node: 0 is the main one, and side outputs follow. Each has exactly one reader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Port {
    pub(crate) node: usize,
    pub(crate) index: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Source {
        partitions: usize,
    },
    /// Reads what its inputs produce on the same worker.
    Local,
    /// Reads from a router on every worker.
    Keyed,
    Sink,
}

type Open = dyn Fn(&Setup) -> Result<Box<dyn Task>, Error> + Send + Sync;

pub(crate) struct Node {
    pub(crate) id: String,
    pub(crate) role: Role,
    pub(crate) inputs: Vec<Port>,
    pub(crate) sides: Vec<SideOpener>,
    pub(crate) open: Box<Open>,
}

impl Node {
    pub(crate) fn ports(&self) -> usize {
        if self.role == Role::Sink { 0 } else { 1 + self.sides.len() }
    }
}

/// What a task is opened with.
pub(crate) struct Setup<'a> {
    pub(crate) worker: Worker,
    /// How many senders it has.
    pub(crate) lanes: usize,
    pub(crate) sides: &'a [SideOpener],
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) encode_exchanges: bool,
}

impl Setup<'_> {
    pub(crate) fn environment<T>(&self) -> Environment<T> {
        let (outputs, worker) = (Outputs::new(self.sides), WorkerContext::new(self.worker));
        Environment { outputs, worker, clock: Arc::clone(&self.clock) }
    }
}

/// One sender to a task: which of its inputs, from which worker.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lane {
    pub(super) input: usize,
    pub(super) worker: usize,
}

pub(crate) struct Plan {
    /// Every node comes after its inputs.
    pub(crate) nodes: Vec<Node>,
    pub(crate) workers: usize,
    pub(crate) encode_exchanges: bool,
    /// A node runs on the workers below this number. Workers that could never have a record for it are left out,
    /// so that no watermark waits to hear from them.
    pub(super) widths: Vec<usize>,
    /// Equal for nodes that are connected. Sources keep pace only with those whose records meet theirs.
    pub(super) components: Vec<usize>,
}

impl Plan {
    pub(crate) fn new(nodes: Vec<Node>, workers: usize, encode_exchanges: bool) -> Self {
        let (mut widths, mut components) = (Vec::<usize>::new(), Vec::new());
        for (index, node) in nodes.iter().enumerate() {
            widths.push(match node.role {
                Role::Source { partitions } => partitions.clamp(1, workers),
                Role::Keyed => workers,
                Role::Local | Role::Sink => {
                    node.inputs.iter().map(|port| widths[port.node]).fold(1, usize::max)
                }
            });
            let joined: Vec<usize> = node.inputs.iter().map(|port| components[port.node]).collect();
            components.iter_mut().filter(|old| joined.contains(old)).for_each(|old| *old = index);
            components.push(index);
        }
        Self { nodes, workers, encode_exchanges, widths, components }
    }

    /// A node's senders on one worker, in order.
    pub(super) fn lanes(&self, node: usize, worker: usize) -> Vec<Lane> {
        let Node { role, inputs, .. } = &self.nodes[node];
        let senders = inputs
            .iter()
            .enumerate()
            .flat_map(|(input, port)| (0..self.widths[port.node]).map(move |worker| Lane { input, worker }));
        senders.filter(|lane| *role == Role::Keyed || lane.worker == worker).collect()
    }
}
