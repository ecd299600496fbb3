//! All the tasks of one worker, and the small messages by which it keeps in step with the others.

use std::sync::Arc;

use super::bell::Bell;
use super::host::{Host, Orders};
use super::plan::Lane;
use super::signal::{Command, Control, NodeCut, Signal};
use super::station::{Answer, Question};
use super::tempo::Tempo;
use super::{Batch, Launch, Outgoing, Setup, Task, Wake};
use crate::error::{Error, Result, guarded};
use crate::reading::Reading;
use crate::time::Epoch;
use crate::worker::Worker;

pub(crate) struct Crew {
    launch: Arc<Launch>,
    worker: usize,
    /// `None` for a node that doesn't run on this worker.
    hosts: Vec<Option<Host>>,
    /// For each node.
    bells: Vec<Arc<Bell>>,
    tempo: Tempo,
    orders: Orders,
    /// Of the tasks that have ended the epoch.
    cuts: Vec<NodeCut>,
    finished: bool,
    /// The most tenths of its memory that any task's index has been said to take.
    index_tenths: usize,
    /// Waiting to be sent, each to a worker.
    pub(crate) controls: Vec<(usize, Control)>,
    /// Waiting to be sent to the supervisor.
    pub(crate) signals: Vec<Signal>,
}

impl Crew {
    /// Opens the tasks. None runs until [`Command::Start`].
    pub(crate) fn open(launch: Arc<Launch>, worker: usize) -> Result<Self, Error> {
        let (plan, mut hosts) = (&launch.plan, Vec::new());
        let bells: Vec<_> = plan.nodes.iter().map(|_| Bell::for_this_thread()).collect();
        let station = launch.stations.get(worker);
        station.inspect(|station| _ = station.thread.set(std::thread::current()));
        for (index, node) in plan.nodes.iter().enumerate() {
            let open = || {
                let lanes = plan.lanes(index, worker);
                let setup = Setup {
                    worker: Worker { index: worker, count: plan.workers },
                    width: plan.widths[index],
                    waker: Arc::clone(&bells[index]).into(),
                    lanes: &lanes,
                    sides: &node.sides,
                    clock: &launch.clock,
                    encode_exchanges: plan.encode_exchanges,
                    layout: plan.layout,
                    roster: plan.rosters.get(&node.id).map(Vec::as_slice),
                    space: &launch.space,
                    checkpointing: launch.checkpointing,
                    parts: launch.parts.get(&node.id).map_or(&[], Vec::as_slice),
                    may_drop: launch.may_drop,
                    outlet: launch.outlets.get(&node.id),
                    notify: &launch.notify,
                    pulse: station.map(|station| &station.pulse),
                };
                let task = guarded(|| (node.open)(&setup)).map_err(|error| error.in_operator(&node.id))?;
                Ok::<_, Error>(Host::new(task, worker, lanes, launch.first_epoch))
            };
            hosts.push((worker < plan.widths[index]).then(open).transpose()?);
        }
        // A process may have a thread that the job has no use for.
        let signals = Vec::from_iter((worker < plan.workers).then_some(Signal::Opened));
        let mut crew = Self {
            orders: Orders { epoch: launch.first_epoch, hurry: false, halt: true },
            tempo: Tempo::new(plan),
            launch,
            worker,
            hosts,
            bells,
            cuts: Vec::new(),
            finished: false,
            index_tenths: 0,
            controls: Vec::new(),
            signals,
        };
        crew.post_readings();
        Ok(crew)
    }

    /// Answers an observer, if one has asked anything.
    pub(crate) fn answer_questions(&mut self) {
        let station = self.launch.stations.get(self.worker).filter(|station| station.pulse.is_wanted());
        let Some(questions) = station.map(|station| station.take_questions()) else { return };
        self.post_readings();
        for (question, reply) in questions {
            // A failure is the asker's, and the asker may have given up.
            _ = reply.send(guarded(|| self.answer(&question)).map_err(Into::into));
        }
    }

    pub(crate) fn post_readings(&mut self) {
        let Some(station) = self.launch.stations.get(self.worker) else { return };
        for (node, host) in
            self.hosts.iter_mut().enumerate().filter_map(|(node, it)| Some((node, it.as_mut()?)))
        {
            station.post(node, Reading { counts: host.task.counts(), ..host.task.reading() });
        }
    }

    fn answer(&mut self, question: &Question) -> Result<Answer> {
        let mut answer = Answer { worker: self.worker, ..Answer::default() };
        for (node, host) in self.hosts.iter_mut().enumerate() {
            match (question, host.as_mut().and_then(|host| host.task.with_keys())) {
                (Question::Keys(hashes), Some(keys)) => answer.sightings.push((node, keys.look_up(hashes)?)),
                (Question::Samples, Some(keys)) => {
                    answer.samples.extend(keys.samples()?.map(|it| (node, it)))
                }
                _ => {}
            }
        }
        Ok(answer)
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

    /// The nodes that another thread has woken since this was last asked.
    pub(crate) fn woken(&self) -> impl Iterator<Item = usize> {
        self.bells.iter().enumerate().filter(|(_, bell)| bell.has_rung()).map(|(node, _)| node)
    }

    pub(crate) fn awaits_calls(&self) -> bool {
        self.hosts.iter().flatten().any(|host| host.task.awaits_calls())
    }

    /// Every node needs a turn after this.
    pub(crate) fn on_command(&mut self, command: Command) {
        match command {
            Command::Start => self.orders.halt = false,
            Command::Begin { epoch, halt } => self.orders = Orders { epoch, hurry: false, halt },
            Command::Hurry => self.orders.hurry = true,
        }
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
            Control::Standing { node, worker, standing } => {
                if worker != self.worker {
                    self.tempo.note(node, worker, *standing);
                }
                self.tempo.sources_on(self.worker).for_each(wake);
            }
        }
    }

    /// Gives a node a turn. Returns the epoch that it is then in, and when it wants another.
    ///
    /// `frontier` is the earliest epoch that may still reach the node; `None` if it has no senders.
    pub(crate) fn run(
        &mut self,
        node: usize,
        frontier: Option<Epoch>,
        send: impl FnMut(Epoch, Outgoing),
    ) -> Result<(Epoch, Wake), Error> {
        let (plan, worker, orders) = (&self.launch.plan, self.worker, self.orders);
        let Some(host) = &mut self.hosts[node] else { return Ok((Epoch(u64::MAX), Wake::OnMessage)) };
        if let Some(guidance) = self.tempo.guidance(plan, node) {
            host.task.go_by(guidance);
        }
        let refund = |lane: Lane| {
            let port = plan.nodes[node].inputs[lane.input];
            self.controls.push((lane.worker, Control::Credit { node: port.node, port: port.index, worker }));
        };
        let ended = |task: &mut dyn Task, epoch| {
            task.end_epoch(epoch)?;
            let part = if self.launch.checkpointing { task.snapshot()? } else { None };
            self.cuts.push(NodeCut { node, worker, counts: task.counts(), part });
            Ok(())
        };
        // A worker ends no epoch before it is told to, so that it knows whether to halt in the next.
        let frontier = frontier.map_or(orders.epoch, |frontier| frontier.min(orders.epoch));
        let station = self.launch.stations.get(worker).inspect(|station| station.begin_turn(node));
        let is_wanted = || station.is_some_and(|station| station.pulse.is_wanted());
        let turn = guarded(|| host.run(frontier, orders, is_wanted, refund, ended, send));
        station.inspect(|station| station.end_turn(!host.credits.may_send()));
        let wake = turn.map_err(|error| error.in_operator(&plan.nodes[node].id))?;
        if let Some(standing) =
            host.task.standing().filter(|&standing| self.tempo.note(node, worker, standing))
        {
            self.controls.extend(
                (0..plan.workers)
                    .map(|to| (to, Control::Standing { node, worker, standing: Box::new(standing) })),
            );
        }
        let (epoch, tenths) =
            (host.epoch(), host.task.index_bytes() / (self.launch.space.memory_bytes / 10).max(1));
        if tenths > self.index_tenths {
            self.index_tenths = tenths;
            self.signals.push(Signal::IndexGrew { node, tenths });
        }
        self.signal_progress();
        Ok((epoch, wake))
    }

    fn signal_progress(&mut self) {
        if !self.finished && self.hosts.iter().flatten().all(Host::is_finished) {
            self.finished = true;
            self.signals.push(Signal::Finished);
        }
        if self.cuts.len() == self.hosts.iter().flatten().count() {
            self.signals.push(Signal::EpochEnded(std::mem::take(&mut self.cuts)));
        }
    }
}
