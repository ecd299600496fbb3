//! All the tasks of one worker, and the small messages by which it keeps in step with the others.

use std::sync::Arc;

use super::alignment::WatermarkAlignment;
use super::batch::{Batch, Outgoing};
use super::context::{JobContext, TaskContext};
use super::mailbox::{Query, QueryAnswer};
use super::messages::{CheckpointAck, WorkerCommand, WorkerMessage, WorkerSignal};
use super::plan::InputChannel;
use super::runner::{Orders, TaskRunner, Wake};
use super::task::Task;
use super::waker::TaskWaker;
use crate::error::{Error, Result, guarded};
use crate::metrics::TaskMetrics;
use crate::time::Epoch;
use crate::topology::Worker;

pub(crate) struct WorkerScheduler {
    job: Arc<JobContext>,
    worker: usize,
    /// `None` for a node that doesn't run on this worker.
    hosts: Vec<Option<TaskRunner>>,
    /// For each node.
    bells: Vec<Arc<TaskWaker>>,
    alignment: WatermarkAlignment,
    orders: Orders,
    /// Of the tasks that have ended the epoch.
    cuts: Vec<CheckpointAck>,
    finished: bool,
    /// The most tenths of its memory that any task's index has been said to take.
    index_tenths: usize,
    /// Waiting to be sent, each to a worker.
    pub(crate) controls: Vec<(usize, WorkerMessage)>,
    /// Waiting to be sent to the supervisor.
    pub(crate) signals: Vec<WorkerSignal>,
}

impl WorkerScheduler {
    /// Opens the tasks. None runs until [`WorkerCommand::Start`].
    pub(crate) fn open(job: Arc<JobContext>, worker: usize) -> Result<Self, Error> {
        let (plan, mut hosts) = (&job.plan, Vec::new());
        let bells: Vec<_> = plan.nodes.iter().map(|_| TaskWaker::for_this_thread()).collect();
        let mailbox = job.mailboxes.get(worker);
        mailbox.inspect(|mailbox| _ = mailbox.thread.set(std::thread::current()));
        for (index, node) in plan.nodes.iter().enumerate() {
            let open = || {
                let lanes = plan.lanes(index, worker);
                let context = TaskContext {
                    worker: Worker { index: worker, count: plan.workers },
                    width: plan.widths[index],
                    waker: Arc::clone(&bells[index]).into(),
                    lanes: &lanes,
                    sides: &node.sides,
                    clock: &job.clock,
                    encode_exchanges: plan.encode_exchanges,
                    layout: plan.layout,
                    roster: plan.rosters.get(&node.id).map(Vec::as_slice),
                    space: &job.space,
                    checkpointing: job.checkpointing,
                    parts: job.parts.get(&node.id).map_or(&[], Vec::as_slice),
                    may_drop: job.may_drop,
                    queue: job.queues.get(&node.id),
                    notify: &job.notify,
                    probe: mailbox.map(|mailbox| &mailbox.probe),
                };
                let task = guarded(|| (node.open)(&context)).map_err(|error| error.in_operator(&node.id))?;
                Ok::<_, Error>(TaskRunner::new(task, worker, lanes, job.first_epoch))
            };
            hosts.push((worker < plan.widths[index]).then(open).transpose()?);
        }
        // A process may have a thread that the job has no use for.
        let signals = Vec::from_iter((worker < plan.workers).then_some(WorkerSignal::Opened));
        let mut scheduler = Self {
            orders: Orders { epoch: job.first_epoch, hurry: false, halt: true },
            alignment: WatermarkAlignment::new(plan),
            job,
            worker,
            hosts,
            bells,
            cuts: Vec::new(),
            finished: false,
            index_tenths: 0,
            controls: Vec::new(),
            signals,
        };
        scheduler.post_readings();
        Ok(scheduler)
    }

    /// Answers an observer, if one has asked anything.
    pub(crate) fn answer_questions(&mut self) {
        let mailbox = self.job.mailboxes.get(self.worker).filter(|mailbox| mailbox.probe.is_wanted());
        let Some(questions) = mailbox.map(|mailbox| mailbox.take_questions()) else { return };
        self.post_readings();
        for (query, reply) in questions {
            // A failure is the asker's, and the asker may have given up.
            _ = reply.send(guarded(|| self.answer(&query)).map_err(Into::into));
        }
    }

    pub(crate) fn post_readings(&mut self) {
        let Some(mailbox) = self.job.mailboxes.get(self.worker) else { return };
        for (node, host) in
            self.hosts.iter_mut().enumerate().filter_map(|(node, it)| Some((node, it.as_mut()?)))
        {
            mailbox.post(node, TaskMetrics { counts: host.task.counts(), ..host.task.reading() });
        }
    }

    fn answer(&mut self, query: &Query) -> Result<QueryAnswer> {
        let mut answer = QueryAnswer { worker: self.worker, ..QueryAnswer::default() };
        for (node, host) in self.hosts.iter_mut().enumerate() {
            match (query, host.as_mut().and_then(|host| host.task.with_keys())) {
                (Query::Keys(hashes), Some(keys)) => answer.sightings.push((node, keys.look_up(hashes)?)),
                (Query::Samples, Some(keys)) => answer.samples.extend(keys.samples()?.map(|it| (node, it))),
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
        host.deliver(InputChannel { input, worker: from }, epoch, batch)
    }

    /// The nodes that another thread has woken since this was last asked.
    pub(crate) fn woken(&self) -> impl Iterator<Item = usize> {
        self.bells.iter().enumerate().filter(|(_, bell)| bell.has_rung()).map(|(node, _)| node)
    }

    pub(crate) fn awaits_calls(&self) -> bool {
        self.hosts.iter().flatten().any(|host| host.task.awaits_calls())
    }

    /// Every node needs a turn after this.
    pub(crate) fn on_command(&mut self, command: WorkerCommand) {
        match command {
            WorkerCommand::Start => self.orders.halt = false,
            WorkerCommand::Begin { epoch, halt } => self.orders = Orders { epoch, hurry: false, halt },
            WorkerCommand::Unalign => self.orders.hurry = true,
        }
    }

    /// Applies a control message, and calls `wake` with each node that it may let run.
    pub(crate) fn on_control(&mut self, control: WorkerMessage, mut wake: impl FnMut(usize)) {
        match control {
            WorkerMessage::Credit { node, port, worker } => {
                if let Some(host) = &mut self.hosts[node] {
                    let was_blocked = !host.credits.may_send();
                    host.credits.refund(port, worker);
                    if was_blocked {
                        wake(node);
                    }
                }
            }
            // This worker's own entry is set as it changes; its message may be older than that.
            WorkerMessage::SourceProgress { node, worker, standing } => {
                if worker != self.worker {
                    self.alignment.note(node, worker, *standing);
                }
                self.alignment.sources_on(self.worker).for_each(wake);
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
        let (plan, worker, orders) = (&self.job.plan, self.worker, self.orders);
        let Some(host) = &mut self.hosts[node] else { return Ok((Epoch(u64::MAX), Wake::OnMessage)) };
        if let Some(guidance) = self.alignment.guidance(plan, node) {
            host.task.go_by(guidance);
        }
        let refund = |lane: InputChannel| {
            let port = plan.nodes[node].inputs[lane.input];
            self.controls
                .push((lane.worker, WorkerMessage::Credit { node: port.node, port: port.index, worker }));
        };
        let ended = |task: &mut dyn Task, epoch| {
            task.end_epoch(epoch)?;
            let part = if self.job.checkpointing { task.snapshot()? } else { None };
            self.cuts.push(CheckpointAck { node, worker, counts: task.counts(), part });
            Ok(())
        };
        // A worker ends no epoch before it is told to, so that it knows whether to halt in the next.
        let frontier = frontier.map_or(orders.epoch, |frontier| frontier.min(orders.epoch));
        let mailbox = self.job.mailboxes.get(worker).inspect(|mailbox| mailbox.begin_turn(node));
        let is_wanted = || mailbox.is_some_and(|mailbox| mailbox.probe.is_wanted());
        let turn = guarded(|| host.run(frontier, orders, is_wanted, refund, ended, send));
        mailbox.inspect(|mailbox| mailbox.end_turn(!host.credits.may_send()));
        let wake = turn.map_err(|error| error.in_operator(&plan.nodes[node].id))?;
        if let Some(standing) =
            host.task.standing().filter(|&standing| self.alignment.note(node, worker, standing))
        {
            self.controls.extend((0..plan.workers).map(|to| {
                (to, WorkerMessage::SourceProgress { node, worker, standing: Box::new(standing) })
            }));
        }
        let (epoch, tenths) =
            (host.epoch(), host.task.index_bytes() / (self.job.space.memory_bytes / 10).max(1));
        if tenths > self.index_tenths {
            self.index_tenths = tenths;
            self.signals.push(WorkerSignal::IndexGrew { node, tenths });
        }
        self.signal_progress();
        Ok((epoch, wake))
    }

    fn signal_progress(&mut self) {
        if !self.finished && self.hosts.iter().flatten().all(TaskRunner::is_finished) {
            self.finished = true;
            self.signals.push(WorkerSignal::Finished);
        }
        if self.cuts.len() == self.hosts.iter().flatten().count() {
            self.signals.push(WorkerSignal::EpochEnded(std::mem::take(&mut self.cuts)));
        }
    }
}
