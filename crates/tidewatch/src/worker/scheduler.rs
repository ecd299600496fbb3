//! Schedules the tasks of one worker, and exchanges the control messages that keep it in step with the others.

use std::sync::Arc;

use super::batch::{Batch, Outgoing};
use super::context::{JobContext, TaskContext};
use super::key_queries::KeyQuery;
use super::mailbox::{Query, QueryAnswer};
use super::messages::{CheckpointAck, CheckpointNeed, WorkerCommand, WorkerMessage, WorkerSignal};
use super::plan::InputChannel;
use super::runner::{Directives, TaskRunner, Wake};
use super::task::Task;
use super::waker::TaskWaker;
use super::watermark_alignment::WatermarkAlignment;
use crate::error::{Error, Result, guarded};
use crate::metrics::{KeyInspector, TaskMetrics};
use crate::time::Epoch;
use crate::topology::Worker;

/// One worker's tasks. Its driver, a thread or the simulator, delivers batches and messages, calls [`run`](Self::run)
/// for the nodes that are awake, and sends what it leaves in `messages` and `signals`.
pub(crate) struct WorkerScheduler {
    job: Arc<JobContext>,
    worker: usize,
    /// `None` for a node that doesn't run on this worker.
    runners: Vec<Option<TaskRunner>>,
    /// One for each node.
    wakers: Vec<Arc<TaskWaker>>,
    alignment: WatermarkAlignment,
    directives: Directives,
    /// From the tasks that have ended the current epoch.
    acks: Vec<CheckpointAck>,
    finished: bool,
    /// The last need for a checkpoint that was signalled, so that each is signalled once.
    awaited: Option<(Epoch, CheckpointNeed)>,
    /// The largest index size reported so far, in tenths of a task's memory.
    index_tenths: usize,
    /// Waiting to be sent, each to the worker with that number.
    pub(crate) messages: Vec<(usize, WorkerMessage)>,
    /// Waiting to be sent to the coordinator.
    pub(crate) signals: Vec<WorkerSignal>,
}

impl WorkerScheduler {
    /// Opens the tasks. None runs until [`WorkerCommand::Start`].
    pub(crate) fn open(job: Arc<JobContext>, worker: usize) -> Result<Self, Error> {
        let (plan, mut runners) = (&job.plan, Vec::new());
        let wakers: Vec<_> = plan.nodes.iter().map(|_| TaskWaker::for_this_thread()).collect();
        let mailbox = job.mailboxes.get(worker);
        mailbox.inspect(|mailbox| _ = mailbox.thread.set(std::thread::current()));
        job.key_queries.serve_on_this_thread(worker);
        for (index, node) in plan.nodes.iter().enumerate() {
            let open = || {
                let channels = plan.channels(index, worker);
                let context = TaskContext {
                    worker: Worker { index: worker, count: plan.workers },
                    width: plan.widths[index],
                    waker: Arc::clone(&wakers[index]).into(),
                    channels: &channels,
                    job: &job,
                    node,
                    parts: job.parts.get(&node.id).map_or(&[], Vec::as_slice),
                    probe: mailbox.map(|mailbox| &mailbox.probe),
                };
                let task = guarded(|| (node.open)(&context)).map_err(|error| error.in_operator(&node.id))?;
                Ok::<_, Error>(TaskRunner::new(task, worker, channels, job.first_epoch))
            };
            runners.push((worker < plan.widths[index]).then(open).transpose()?);
        }
        // A process may have a thread that the job has no use for.
        let signals = Vec::from_iter((worker < plan.workers).then_some(WorkerSignal::Opened));
        let mut scheduler = Self {
            directives: Directives { epoch: job.first_epoch, unaligned: false, halt: true },
            alignment: WatermarkAlignment::new(plan),
            job,
            worker,
            runners,
            wakers,
            acks: Vec::new(),
            finished: false,
            awaited: None,
            index_tenths: 0,
            messages: Vec::new(),
            signals,
        };
        scheduler.publish_metrics();
        Ok(scheduler)
    }

    /// Answers the observer's queries, if there are any.
    pub(crate) fn answer_queries(&mut self) {
        let mailbox = self.job.mailboxes.get(self.worker).filter(|mailbox| mailbox.probe.should_yield());
        let Some(queries) = mailbox.map(|mailbox| mailbox.take_queries()) else { return };
        self.publish_metrics();
        for (query, reply) in queries {
            // A failed query must not fail the job, and the observer may have stopped waiting.
            _ = reply.send(guarded(|| self.answer(&query)).map_err(Into::into));
        }
    }

    /// Answers the program's queries of this worker's keys, but for those that wait for earlier records.
    pub(crate) fn answer_key_queries(&mut self) {
        let (worker, workers, runners) = (self.worker, self.job.plan.workers, &mut self.runners);
        let is_ready = |query: &KeyQuery| {
            query.hash.worker(workers) == worker
                && inspector(runners, query.node).is_some_and(|keys| keys.processed_to() >= query.after)
        };
        for KeyQuery { node, hash, read, .. } in self.job.key_queries.take(is_ready) {
            if let Some(keys) = inspector(runners, node) {
                keys.read(hash, read);
            }
        }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn metrics_of(&mut self, node: usize) -> Option<TaskMetrics> {
        Some(self.runners[node].as_mut()?.task.metrics())
    }

    pub(crate) fn publish_metrics(&mut self) {
        let Some(mailbox) = self.job.mailboxes.get(self.worker) else { return };
        for (node, runner) in self.runners.iter_mut().enumerate() {
            let Some(runner) = runner else { continue };
            mailbox.post(node, TaskMetrics { counts: runner.task.counts(), ..runner.task.metrics() });
        }
    }

    fn answer(&mut self, query: &Query) -> Result<QueryAnswer> {
        let mut answer = QueryAnswer { worker: self.worker, ..QueryAnswer::default() };
        for (node, runner) in self.runners.iter_mut().enumerate() {
            match (query, runner.as_mut().and_then(|runner| runner.task.key_inspector())) {
                (Query::Keys(hashes), Some(keys)) => answer.lookups.push((node, keys.look_up(hashes)?)),
                (Query::Samples, Some(keys)) => answer.samples.extend(keys.samples()?.map(|it| (node, it))),
                _ => {}
            }
        }
        Ok(answer)
    }

    pub(crate) fn deliver(
        &mut self,
        node: usize,
        from: InputChannel,
        epoch: Epoch,
        batch: Batch,
    ) -> Result<()> {
        let runner = self.runners[node].as_mut().ok_or("a batch came to the wrong worker")?;
        runner.deliver(from, epoch, batch)
    }

    /// The nodes that another thread has woken since the last call.
    pub(crate) fn woken(&self) -> impl Iterator<Item = usize> {
        self.wakers.iter().enumerate().filter(|(_, waker)| waker.take_woken()).map(|(node, _)| node)
    }

    #[cfg(feature = "testing")]
    pub(crate) fn awaits_calls(&self) -> bool {
        self.runners.iter().flatten().any(|runner| runner.task.awaits_calls())
    }

    /// Applies a command. The driver must then give every node a turn.
    pub(crate) fn on_command(&mut self, command: WorkerCommand) {
        match command {
            WorkerCommand::Start => self.directives.halt = false,
            WorkerCommand::Begin { epoch, halt } => {
                self.directives = Directives { epoch, unaligned: false, halt }
            }
            WorkerCommand::Unalign => self.directives.unaligned = true,
        }
    }

    /// Applies another worker's message, and calls `wake` with each node that it may let run.
    pub(crate) fn on_message(&mut self, control: WorkerMessage, mut wake: impl FnMut(usize)) {
        match control {
            WorkerMessage::Credit { node, port, worker } => {
                let Some(runner) = &mut self.runners[node] else { return };
                let was_blocked = !runner.credits.may_send();
                runner.credits.refund(port, worker);
                if was_blocked {
                    wake(node);
                }
            }
            // This worker's own progress is recorded at once, so its message to itself may be out of date.
            WorkerMessage::SourceProgress { node, worker, progress } => {
                if worker != self.worker {
                    self.alignment.note(node, worker, *progress);
                }
                self.alignment.sources_on(self.worker).for_each(wake);
            }
        }
    }

    /// Gives a node a turn. Returns the epoch that it is then in, and when it wants another turn. `frontier` is the
    /// earliest epoch that may still reach the node, or `None` for a source.
    pub(crate) fn run(
        &mut self,
        node: usize,
        frontier: Option<Epoch>,
        send: impl FnMut(Epoch, Outgoing),
    ) -> Result<(Epoch, Wake), Error> {
        let (plan, worker, directives) = (&self.job.plan, self.worker, self.directives);
        let Some(runner) = &mut self.runners[node] else { return Ok((Epoch(u64::MAX), Wake::OnMessage)) };
        if let Some(alignment) = self.alignment.alignment_for(plan, node) {
            runner.task.align_to(alignment);
        }
        let refund = |channel: InputChannel| {
            let port = plan.nodes[node].inputs[channel.input];
            self.messages
                .push((channel.worker, WorkerMessage::Credit { node: port.node, port: port.index, worker }));
        };
        let ended = |task: &mut dyn Task, epoch| {
            task.end_epoch(epoch)?;
            let part = if self.job.checkpointing { task.snapshot()? } else { None };
            self.acks.push(CheckpointAck { node, worker, counts: task.counts(), part });
            Ok(())
        };
        // A worker ends no epoch before the coordinator says so, since it must know whether to halt in the next.
        let frontier = frontier.map_or(directives.epoch, |frontier| frontier.min(directives.epoch));
        let mailbox = self.job.mailboxes.get(worker).inspect(|mailbox| mailbox.begin_turn(node));
        let should_yield = || mailbox.is_some_and(|mailbox| mailbox.probe.should_yield());
        let turn = guarded(|| runner.run(frontier, directives, should_yield, refund, ended, send));
        mailbox.inspect(|mailbox| mailbox.end_turn(!runner.credits.may_send()));
        let wake = turn.map_err(|error| error.in_operator(&plan.nodes[node].id))?;
        if let Some(progress) = runner.task.progress()
            && self.alignment.note(node, worker, progress)
        {
            let message = WorkerMessage::SourceProgress { node, worker, progress: Box::new(progress) };
            self.messages.extend((0..plan.workers).map(|to| (to, message.clone())));
        }
        let epoch = runner.epoch();
        let awaited = runner.task.checkpoint_need().map(|need| (epoch, need));
        if let Some((epoch, need)) = awaited.filter(|_| awaited > self.awaited) {
            self.awaited = awaited;
            self.signals.push(WorkerSignal::CheckpointAwaited(epoch, need));
        }
        let tenths = runner.task.index_bytes() / (self.job.storage.memory_bytes / 10).max(1);
        if tenths > self.index_tenths {
            self.index_tenths = tenths;
            self.signals.push(WorkerSignal::IndexGrew { node, tenths });
        }
        self.signal_progress();
        Ok((epoch, wake))
    }

    fn signal_progress(&mut self) {
        if !self.finished && self.runners.iter().flatten().all(TaskRunner::is_finished) {
            self.finished = true;
            self.signals.push(WorkerSignal::Finished);
        }
        if self.acks.len() == self.runners.iter().flatten().count() {
            self.signals.push(WorkerSignal::EpochEnded(std::mem::take(&mut self.acks)));
        }
    }
}

fn inspector(runners: &mut [Option<TaskRunner>], node: usize) -> Option<&mut dyn KeyInspector> {
    runners[node].as_mut()?.task.key_inspector()
}
