//! A job's graph, and which workers run each of its nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::context::TaskContext;
use super::enumerator::SplitEnumerator;
use super::task::Task;
use crate::api::function::SideOutputSpec;
use crate::api::query::StateTypes;
use crate::commit::PublisherFactory;
use crate::error::{Error, Result};
use crate::key::KEY_GROUPS;
use crate::topology::WorkerLayout;

/// One output of a node: 0 is the main one, and side outputs follow. Each has exactly one reader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Port {
    pub(crate) node: usize,
    pub(crate) index: usize,
}

/// What kind of node it is, which decides its parallelism and its share of the memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Source {
        /// The count when the job was built. The source runs on at most that many workers.
        partitions: usize,
    },
    /// A stateless operator, which has nothing in a checkpoint.
    Local,
    /// Sends records to other workers. Every other node's output stays on its worker.
    Router(Route),
    Keyed,
    Broadcast {
        keyed: bool,
    },
    Calls,
    Sink,
}

/// How a router chooses a record's worker. A broadcast `holds_time` if its watermarks hold back the receivers' event
/// time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    ByKey,
    ToFirst,
    ToAll { holds_time: bool },
}

impl Role {
    /// How many shares of the memory budget the node takes on each worker.
    pub(crate) fn shares(self) -> usize {
        match self {
            Self::Keyed | Self::Broadcast { keyed: false } => 1,
            Self::Broadcast { keyed: true } => 2,
            _ => 0,
        }
    }

    fn is_keyed(self) -> bool {
        matches!(self, Self::Keyed | Self::Broadcast { keyed: true })
    }
}

type Open = dyn Fn(&TaskContext) -> Result<Box<dyn Task>, Error> + Send + Sync;

/// A source, an operator, a router or a sink, with the function that opens its task on a worker.
pub(crate) struct Node {
    pub(crate) id: String,
    pub(crate) role: Role,
    pub(crate) inputs: Vec<Port>,
    pub(crate) sides: Vec<SideOutputSpec>,
    pub(crate) open: Box<Open>,
    /// Set for an exactly-once sink.
    pub(crate) open_publisher: Option<Arc<PublisherFactory>>,
    pub(crate) source: Option<Arc<dyn SplitEnumerator>>,
    /// Set for a keyed function whose state can be queried. A window's or a join's can't.
    pub(crate) state_types: Option<StateTypes>,
}

impl Node {
    pub(crate) fn ports(&self) -> usize {
        if self.role == Role::Sink { 0 } else { 1 + self.sides.len() }
    }
}

/// One sender to a task: which of the task's inputs it feeds, and from which worker.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InputChannel {
    pub(crate) input: usize,
    pub(crate) worker: usize,
}

/// In a cluster, by source: this process's numbers for the partitions, in process 0's order.
type PartitionOrder = BTreeMap<String, Vec<usize>>;

/// A job's nodes, laid out over the workers of one or more processes.
pub(crate) struct Plan {
    /// Every node comes after its inputs.
    pub(crate) nodes: Arc<[Node]>,
    /// The count over all processes.
    pub(crate) workers: usize,
    pub(crate) layout: WorkerLayout,
    pub(crate) order: PartitionOrder,
    pub(crate) encode_exchanges: bool,
    /// Each node's parallelism: it runs on the workers below this number. Workers that could never have a record for it
    /// are left out, so that no watermark waits for them.
    pub(crate) widths: Vec<usize>,
    /// For each keyed node, the sources that feed it. Their watermarks are aligned, since only there could records pile
    /// up.
    aligned_sources: Vec<BTreeSet<usize>>,
}

impl Plan {
    pub(crate) fn new(nodes: Vec<Node>, threads: usize, encode_exchanges: bool) -> Self {
        let layout = WorkerLayout { process: 0, processes: 1, threads };
        Self::lay_out(nodes.into(), layout, PartitionOrder::new(), encode_exchanges)
    }

    /// The same job, laid out for one process of a cluster.
    pub(crate) fn spread(&self, layout: WorkerLayout, order: PartitionOrder) -> Self {
        Self::lay_out(Arc::clone(&self.nodes), layout, order, self.encode_exchanges)
    }

    fn lay_out(
        nodes: Arc<[Node]>,
        layout: WorkerLayout,
        order: PartitionOrder,
        encode_exchanges: bool,
    ) -> Self {
        let workers = (layout.threads * layout.processes).min(KEY_GROUPS);
        let (mut widths, mut sources) = (Vec::<usize>::new(), Vec::<BTreeSet<usize>>::new());
        for (index, node) in nodes.iter().enumerate() {
            let fed = node.inputs.iter().map(|port| match nodes[port.node].role {
                Role::Router(Route::ToFirst) => 1,
                Role::Router(_) => workers,
                _ => widths[port.node],
            });
            widths.push(match node.role {
                Role::Source { partitions } => {
                    order.get(&node.id).map_or(partitions, Vec::len).clamp(1, workers)
                }
                _ => fed.fold(1, usize::max),
            });
            // A broadcast that doesn't hold time back may have any timestamps, so its source is aligned with no other.
            let paced =
                node.inputs.iter().filter(|_| node.role != Role::Router(Route::ToAll { holds_time: false }));
            let upstream = paced.flat_map(|port| sources[port.node].iter().copied());
            sources.push(upstream.chain(node.inputs.is_empty().then_some(index)).collect());
        }
        let aligned_sources =
            nodes.iter().zip(sources).filter(|(node, _)| node.role.is_keyed()).map(|it| it.1).collect();
        // A job with no keys and few partitions has nothing for the other workers to do.
        let workers = widths.iter().copied().fold(1, usize::max);
        let layout = WorkerLayout { threads: workers.div_ceil(layout.processes), ..layout };
        Self { nodes, workers, layout, order, encode_exchanges, widths, aligned_sources }
    }

    pub(crate) fn local_workers(&self) -> impl Iterator<Item = usize> + use<> {
        (self.layout.process..self.workers).step_by(self.layout.processes)
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = (&str, &dyn SplitEnumerator)> {
        self.nodes.iter().filter_map(|node| Some((node.id.as_str(), node.source.as_deref()?)))
    }

    pub(super) fn are_aligned(&self, source: usize, other: usize) -> bool {
        self.aligned_sources.iter().any(|sources| sources.contains(&source) && sources.contains(&other))
    }

    pub(crate) fn is_exchanged(&self, port: Port) -> bool {
        matches!(self.nodes[port.node].role, Role::Router(_))
    }

    /// The channels into a node's task on one worker, in sorted order.
    pub(crate) fn channels(&self, node: usize, worker: usize) -> Vec<InputChannel> {
        let inputs = &self.nodes[node].inputs;
        let senders = inputs.iter().enumerate().flat_map(|(input, port)| {
            (0..self.widths[port.node]).map(move |worker| InputChannel { input, worker })
        });
        let is_connected = |it: &InputChannel| self.is_exchanged(inputs[it.input]) || it.worker == worker;
        senders.filter(is_connected).collect()
    }
}
