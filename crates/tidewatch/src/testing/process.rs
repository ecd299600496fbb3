//! Runs one attempt at a job on a single thread. The caller chooses which task runs, and which message arrives, next.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::coordinator::{Coordinator, Stop};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::metrics::TaskMetrics;
use crate::time::{Epoch, EventTime, ManualClock, ProcessingTime, WallClock};
use crate::util::tuning::Tuning;
use crate::worker::{
    Batch, InputChannel, KeyQuery, Outgoing, Plan, Wake, WorkerCommand, WorkerMessage, WorkerScheduler,
    WorkerSignal,
};

/// Longer than a job waits between checkpoints, or before it makes one unaligned.
const LONG_ENOUGH: Duration = Duration::from_secs(60);

/// A route for messages. Each channel keeps its order, and nothing is promised between channels.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Channel {
    Data { node: usize, to: usize, from: InputChannel },
    WorkerMessage { from: usize, to: usize },
    Commands { to: usize },
    Signals { from: usize },
}

enum Message {
    Data(Epoch, Batch),
    WorkerMessage(WorkerMessage),
    WorkerCommand(WorkerCommand),
    WorkerSignal(WorkerSignal),
}

/// What timely would know of a task: its epoch, and when to schedule it.
#[derive(Clone, Copy)]
struct TaskView {
    epoch: Epoch,
    wake: Wake,
    /// The frontier at the task's last turn.
    frontier: Option<Epoch>,
}

/// A job's coordinator, workers and committer, joined by queues in place of threads.
pub(super) struct Process {
    pub(super) plan: Arc<Plan>,
    pub(super) clock: Arc<ManualClock>,
    pub(super) coordinator: Coordinator,
    schedulers: Vec<WorkerScheduler>,
    /// By node and worker.
    tasks: Vec<Vec<TaskView>>,
    channels: BTreeMap<Channel, VecDeque<Message>>,
    age: Duration,
    pub(super) stop: Stop,
    /// Sees each signal before the coordinator does, and may change it.
    pub(super) intercept: fn(&Self, &mut WorkerSignal) -> Result<()>,
}

impl Process {
    /// Opens the job with its notices silenced, and with no limit on memory unless it has set one.
    pub(super) fn start(job: Job, tuning: Option<Tuning>, clock: &Arc<ManualClock>) -> Result<Self, Error> {
        let (plan, mut settings) = job.with_notices(|_| {}).into_plan()?;
        settings.memory_bytes.get_or_insert(usize::MAX);
        (settings.tuning, settings.limits_keys) = (tuning, false);
        let (plan, stop) = (Arc::new(plan), settings.stop.clone());
        let coordinator = Coordinator::new(&plan, &Arc::new(settings), clock.clone())?;
        let schedulers =
            (0..plan.workers).map(|worker| WorkerScheduler::open(Arc::clone(&coordinator.job), worker));
        let task = TaskView { epoch: coordinator.job.first_epoch, wake: Wake::Now, frontier: None };
        Ok(Self {
            schedulers: schedulers.collect::<Result<_, _>>()?,
            tasks: plan.widths.iter().map(|&width| vec![task; width]).collect(),
            channels: BTreeMap::new(),
            clock: Arc::clone(clock),
            age: Duration::ZERO,
            intercept: |_, _| Ok(()),
            stop,
            coordinator,
            plan,
        })
    }

    /// Lets the coordinator see that time has passed.
    pub(super) fn tick(&mut self, passed: Duration) {
        self.age += passed;
        let command = self.coordinator.tick(self.age);
        self.command(command);
    }

    /// Gives every task a turn, and goes on until there is nothing to do.
    pub(super) fn settle(&mut self) -> Result<(), Error> {
        self.tasks.iter_mut().flatten().for_each(|task| task.wake = Wake::Now);
        loop {
            while self.busy_channels() > 0 {
                self.deliver(0)?;
            }
            if !self.run_a_task(0, None)? {
                return Ok(());
            }
        }
    }

    /// Takes a checkpoint of an idle job, by letting as much time pass as that needs.
    pub(super) fn checkpoint(&mut self) -> Result<(), Error> {
        let before = self.coordinator.manifest.number;
        self.coordinator.is_checkpoint_requested = true;
        while self.coordinator.manifest.number == before && !self.coordinator.is_over() {
            self.tick(LONG_ENOUGH);
            self.settle()?;
        }
        Ok(())
    }

    /// Commits all the output that is in a completed checkpoint.
    pub(super) fn commit_output(&self) -> Result<(), Error> {
        while self.commit_some(true)? {}
        Ok(())
    }

    /// Commits one round of each sink's output, or only its first call, in place of the commit threads. Returns
    /// whether there was any.
    pub(super) fn commit_some(&self, whole_round: bool) -> Result<bool, Error> {
        let committer = &self.coordinator.committer;
        committer
            .queues()
            .try_fold(false, |any, (sink, _)| Ok(committer.commit_for(sink, || whole_round)? | any))
    }

    /// Has the key's worker answer a query at once.
    pub(super) fn ask(&mut self, query: KeyQuery) {
        self.coordinator.job.key_queries.ask(query);
        self.schedulers.iter_mut().for_each(WorkerScheduler::answer_key_queries);
    }

    /// The lowest watermark among a node's tasks or partitions, once all have one.
    pub(super) fn watermark(&mut self, node: usize) -> Option<EventTime> {
        let tasks = self.schedulers.iter_mut().filter_map(|scheduler| scheduler.metrics_of(node));
        let of_task =
            |task: TaskMetrics| task.partitions.iter().map(|it| it.watermark).min().unwrap_or(task.watermark);
        tasks.map(of_task).min().flatten()
    }

    pub(super) fn awaits_calls(&self) -> bool {
        self.schedulers.iter().any(WorkerScheduler::awaits_calls)
    }

    pub(super) fn busy_channels(&self) -> usize {
        self.channels.len()
    }

    fn send(&mut self, channel: Channel, message: Message) {
        self.channels.entry(channel).or_default().push_back(message);
    }

    fn command(&mut self, command: Option<WorkerCommand>) {
        let Some(command) = command else { return };
        for to in 0..self.plan.workers {
            self.send(Channel::Commands { to }, Message::WorkerCommand(command));
        }
    }

    /// Delivers the next message of one of the busy channels.
    pub(super) fn deliver(&mut self, nth: usize) -> Result<(), Error> {
        let Some((&channel, queue)) = self.channels.iter_mut().nth(nth) else { return Ok(()) };
        let message = queue.pop_front();
        if queue.is_empty() {
            self.channels.remove(&channel);
        }
        let mut wake = |node: usize, worker: usize| {
            self.tasks[node].get_mut(worker).into_iter().for_each(|it| it.wake = Wake::Now)
        };
        match (channel, message) {
            (Channel::Data { node, to, from }, Some(Message::Data(epoch, batch))) => {
                self.schedulers[to].deliver(node, from, epoch, batch)?;
                wake(node, to);
            }
            (Channel::WorkerMessage { to, .. }, Some(Message::WorkerMessage(control))) => {
                self.schedulers[to].on_message(control, |node| wake(node, to))
            }
            (Channel::Commands { to }, Some(Message::WorkerCommand(command))) => {
                self.schedulers[to].on_command(command);
                (0..self.plan.nodes.len()).for_each(|node| wake(node, to));
            }
            (_, Some(Message::WorkerSignal(mut signal))) => {
                (self.intercept)(self, &mut signal)?;
                let command = self.coordinator.on_signal(signal, self.age)?;
                self.command(command);
            }
            _ => {}
        }
        Ok(())
    }

    /// What timely's progress tracking would say: the earliest epoch of a sender, or of a batch on its way.
    fn frontier(&self, node: usize, worker: usize) -> Option<Epoch> {
        let inputs = &self.plan.nodes[node].inputs;
        let earliest = |from: InputChannel| match self
            .channels
            .get(&Channel::Data { node, to: worker, from })
            .and_then(VecDeque::front)
        {
            Some(Message::Data(epoch, _)) => *epoch,
            _ => self.tasks[inputs[from.input].node][from.worker].epoch,
        };
        self.plan.channels(node, worker).into_iter().map(earliest).min()
    }

    /// Runs the first task that is due, counting round from `first`. Returns whether there was one.
    ///
    /// Only a task that a worker thread would wake gets a turn, so a lost wake-up shows as a job that never ends.
    pub(super) fn run_a_task(&mut self, first: usize, passed_over: Option<usize>) -> Result<bool, Error> {
        for (worker, scheduler) in self.schedulers.iter().enumerate() {
            scheduler.woken().for_each(|node| self.tasks[node][worker].wake = Wake::Now);
        }
        // At the very end of time, a task that wants a turn a little later would always be due.
        let now = self.clock.now().min(ProcessingTime::MAX - Duration::from_millis(1));
        let (workers, count) = (self.plan.workers, self.plan.nodes.len() * self.plan.workers);
        let tasks = (first..first + count).map(|task| (task % count / workers, task % workers));
        let mut candidates =
            tasks.filter(|&(node, worker)| worker < self.tasks[node].len() && Some(node) != passed_over);
        let due = candidates.find_map(|(node, worker)| {
            let (task, frontier) = (self.tasks[node][worker], self.frontier(node, worker));
            let is_due = task.wake == Wake::Now || matches!(task.wake, Wake::At(at) if at <= now);
            (is_due || task.frontier != frontier).then_some((node, worker, frontier))
        });
        let Some((node, from, frontier)) = due else { return Ok(false) };
        let mut sent = Vec::new();
        let (epoch, wake) =
            self.schedulers[from].run(node, frontier, |epoch, outgoing| sent.push((epoch, outgoing)))?;
        self.tasks[node][from] = TaskView { epoch, wake, frontier };
        for (epoch, Outgoing { port, to, batch }) in sent {
            let reader = self.plan.nodes.iter().enumerate().find_map(|(reader, it)| {
                Some((reader, it.inputs.iter().position(|input| (input.node, input.index) == (node, port))?))
            });
            let (node, input) = reader.ok_or_else(|| Error::new("a port has no reader"))?;
            debug_assert!(to == from || self.plan.is_exchanged(self.plan.nodes[node].inputs[input]));
            let from = InputChannel { input, worker: from };
            self.send(Channel::Data { node, to, from }, Message::Data(epoch, batch));
        }
        for (to, control) in std::mem::take(&mut self.schedulers[from].messages) {
            self.send(Channel::WorkerMessage { from, to }, Message::WorkerMessage(control));
        }
        for signal in std::mem::take(&mut self.schedulers[from].signals) {
            self.send(Channel::Signals { from }, Message::WorkerSignal(signal));
        }
        Ok(true)
    }
}
