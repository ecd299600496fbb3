//! All the tasks of one worker, and the small messages by which workers keep in step.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::host::Host;
use super::plan::Lane;
use super::{Batch, Outgoing, Plan, Role, Setup, Wake};
use crate::clock::Clock;
use crate::error::{Error, Result, guarded};
use crate::report::Counts;
use crate::time::{Epoch, EventTime};
use crate::worker::Worker;

/// Travels beside the data, so that it is never stuck behind it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Control {
    /// `worker` has taken a batch that came from this node's port.
    Credit { node: usize, port: usize, worker: usize },
    /// How far this source has come on `worker`.
    Pace { node: usize, worker: usize, watermark: EventTime },
}

pub(crate) struct Crew {
    plan: Arc<Plan>,
    worker: usize,
    /// `None` for a node that doesn't run on this worker.
    hosts: Vec<Option<Host>>,
    /// By source node and worker.
    paces: BTreeMap<(usize, usize), EventTime>,
    /// Waiting to be sent, each to a worker.
    pub(crate) controls: Vec<(usize, Control)>,
}

impl Crew {
    pub(crate) fn open(plan: Arc<Plan>, worker: usize, clock: &Arc<dyn Clock>) -> Result<Self, Error> {
        let (mut hosts, mut paces) = (Vec::new(), BTreeMap::new());
        for (index, node) in plan.nodes.iter().enumerate() {
            if matches!(node.role, Role::Source { .. }) {
                paces.extend((0..plan.widths[index]).map(|worker| ((index, worker), EventTime::MIN)));
            }
            let open = || {
                let lanes = plan.lanes(index, worker);
                let setup = Setup {
                    worker: Worker { index: worker, count: plan.workers },
                    lanes: lanes.len(),
                    sides: &node.sides,
                    clock: Arc::clone(clock),
                    encode_exchanges: plan.encode_exchanges,
                };
                let task = guarded(|| (node.open)(&setup)).map_err(|error| error.in_operator(&node.id))?;
                Ok::<_, Error>(Host::new(task, worker, lanes))
            };
            hosts.push((worker < plan.widths[index]).then(open).transpose()?);
        }
        Ok(Self { plan, worker, hosts, paces, controls: Vec::new() })
    }

    pub(crate) fn deliver(
        &mut self,
        node: usize,
        input: usize,
        from: usize,
        epoch: Epoch,
        batch: Batch,
    ) -> Result<(), Error> {
        let host = self.hosts[node].as_mut().ok_or_else(|| Error::new("a batch came to the wrong worker"))?;
        host.deliver(Lane { input, worker: from }, epoch, batch)
    }

    /// Applies a control message, and calls `wake` with each node that it may let run.
    pub(crate) fn on_control(&mut self, control: Control, mut wake: impl FnMut(usize)) {
        match control {
            Control::Credit { node, port, worker } => {
                if let Some(host) = &mut self.hosts[node] {
                    let was_blocked = !host.credits.may_send();
                    host.credits.refund(port, worker);
                    if was_blocked {
                        wake(node);
                    }
                }
            }
            // This worker's own entry is set as it changes; its message may be older than that.
            Control::Pace { node, worker, watermark } => {
                if worker != self.worker {
                    self.paces.insert((node, worker), watermark);
                }
                self.paces.keys().filter(|source| source.1 == self.worker).for_each(|source| wake(source.0));
            }
        }
    }

    /// Gives a node a turn. Returns the epoch that it is then in, and when it wants another.
    ///
    /// `frontier` is the earliest epoch that may still reach the node or, for a source, the epoch it should be in.
    pub(crate) fn run(
        &mut self,
        node: usize,
        frontier: Option<Epoch>,
        send: impl FnMut(Epoch, Outgoing),
    ) -> Result<(Epoch, Wake), Error> {
        let (plan, worker) = (&self.plan, self.worker);
        let Some(host) = &mut self.hosts[node] else { return Ok((Epoch::default(), Wake::Never)) };
        let pace_before = self.paces.get(&(node, worker)).copied();
        if pace_before.is_some() {
            let together = self.paces.iter().filter(|(it, _)| plan.keeps_pace(node, it.0));
            host.task.keep_pace_with(together.map(|(_, &pace)| pace).fold(EventTime::MAX, EventTime::min));
        }
        let accepted = |lane: Lane| {
            let port = plan.nodes[node].inputs[lane.input];
            self.controls.push((lane.worker, Control::Credit { node: port.node, port: port.index, worker }));
        };
        let turn = guarded(|| host.run(frontier, accepted, send));
        let wake = turn.map_err(|error| error.in_operator(&plan.nodes[node].id))?;
        if let Some(watermark) = host.task.pace().filter(|&pace| Some(pace) != pace_before) {
            self.paces.insert((node, worker), watermark);
            self.controls.extend((0..plan.workers).map(|to| (to, Control::Pace { node, worker, watermark })));
        }
        Ok((host.epoch(), wake))
    }

    /// By id, for the nodes that run here.
    pub(crate) fn counts(&self) -> Vec<(String, Counts)> {
        let hosted = self.plan.nodes.iter().zip(&self.hosts);
        hosted.filter_map(|(node, host)| Some((node.id.clone(), host.as_ref()?.task.counts()))).collect()
    }
}
