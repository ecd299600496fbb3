//! One life of a job, on one thread: the dice pick which task runs, and which message arrives, next.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::dice::Dice;
use crate::clock::{Clock, ManualClock};
use crate::error::{Error, Result};
use crate::report::Report;
use crate::supervise::{Press, Settings, Supervisor};
use crate::task::{Batch, Command, Control, Crew, Outgoing, Plan, Role, Signal, Wake};
use crate::time::Epoch;

/// Each keeps its order, and nothing else is promised.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Channel {
    Data { node: usize, to: usize, input: usize, from: usize },
    Control { from: usize, to: usize },
    Commands { to: usize },
    Signals { from: usize },
}

enum Message {
    Data(Epoch, Batch),
    Control(Control),
    Command(Command),
    Signal(Signal),
}

#[derive(Clone, Copy)]
struct TaskView {
    epoch: Epoch,
    wake: Wake,
    /// As it was at its last turn.
    frontier: Option<Epoch>,
}

pub(super) struct Process<'a> {
    plan: Arc<Plan>,
    clock: Arc<ManualClock>,
    pub(super) supervisor: Supervisor<'a>,
    press: Press,
    crews: Vec<Crew>,
    /// By node and worker.
    tasks: Vec<Vec<TaskView>>,
    channels: BTreeMap<Channel, VecDeque<Message>>,
    age: Duration,
    /// A node that gets few turns, as a slow sink or function would.
    sluggish: usize,
    /// For showing that the simulator notices: output is published as soon as it is staged.
    #[cfg(test)]
    pub(super) publishes_early: bool,
}

impl<'a> Process<'a> {
    pub(super) fn start(
        plan: Plan,
        settings: &'a Settings,
        clock: &Arc<ManualClock>,
        dice: &mut Dice,
    ) -> Result<Self, Error> {
        let plan = Arc::new(plan);
        let supervisor = Supervisor::new(&plan, settings, clock.clone())?;
        let crews = (0..plan.workers).map(|worker| Crew::open(Arc::clone(&supervisor.launch), worker));
        let task = TaskView { epoch: supervisor.launch.first_epoch, wake: Wake::Now, frontier: None };
        Ok(Self {
            crews: crews.collect::<Result<_, _>>()?,
            tasks: plan.widths.iter().map(|&width| vec![task; width]).collect(),
            channels: BTreeMap::new(),
            clock: Arc::clone(clock),
            press: supervisor.press(),
            age: Duration::ZERO,
            sluggish: dice.below(2 * plan.nodes.len() + 1),
            #[cfg(test)]
            publishes_early: false,
            supervisor,
            plan,
        })
    }

    /// Does one thing. Returns whether the run is ready to be closed.
    pub(super) fn step(&mut self, dice: &mut Dice) -> Result<bool, Error> {
        match dice.below(16) {
            0 => {
                let passed = Duration::from_millis(dice.pick(&[1, 1, 10, 100]));
                self.age += passed;
                self.clock.set(self.clock.now() + passed);
                let command = self.supervisor.tick(self.age);
                self.command(command);
            }
            1 if self.supervisor.has_started() && dice.one_in(2) => {
                let whole_queue = dice.one_in(2);
                self.press.publish_some(|| whole_queue)?;
            }
            2..9 if !self.channels.is_empty() => self.deliver(dice)?,
            _ => self.run_a_task(dice)?,
        }
        Ok(self.supervisor.is_over() && !self.supervisor.has_unpublished_output())
    }

    pub(super) fn close(self) -> Result<Report, Error> {
        self.supervisor.close()
    }

    fn send(&mut self, channel: Channel, message: Message) {
        self.channels.entry(channel).or_default().push_back(message);
    }

    fn command(&mut self, command: Option<Command>) {
        for (command, to) in command
            .into_iter()
            .flat_map(|it| std::iter::repeat(it).zip(0..self.plan.workers))
            .collect::<Vec<_>>()
        {
            self.send(Channel::Commands { to }, Message::Command(command));
        }
    }

    fn deliver(&mut self, dice: &mut Dice) -> Result<(), Error> {
        let nth = dice.below(self.channels.len());
        let Some((&channel, queue)) = self.channels.iter_mut().nth(nth) else { return Ok(()) };
        let message = queue.pop_front();
        if queue.is_empty() {
            self.channels.remove(&channel);
        }
        let mut wake = |node: usize, worker: usize| {
            self.tasks[node].get_mut(worker).into_iter().for_each(|it| it.wake = Wake::Now)
        };
        match (channel, message) {
            (Channel::Data { node, to, input, from }, Some(Message::Data(epoch, batch))) => {
                self.crews[to].deliver(node, input, from, epoch, batch)?;
                wake(node, to);
            }
            (Channel::Control { to, .. }, Some(Message::Control(control))) => {
                self.crews[to].on_control(control, |node| wake(node, to))
            }
            (Channel::Commands { to }, Some(Message::Command(command))) => {
                self.crews[to].on_command(command);
                (0..self.plan.nodes.len()).for_each(|node| wake(node, to));
            }
            (_, Some(Message::Signal(signal))) => {
                #[cfg(test)]
                if self.publishes_early {
                    self.publish_before_commit(&signal)?;
                }
                let command = self.supervisor.on_signal(signal, self.age)?;
                self.command(command);
            }
            _ => {}
        }
        Ok(())
    }

    #[cfg(test)]
    fn publish_before_commit(&self, signal: &Signal) -> Result<()> {
        let Signal::EpochEnded(cuts) = signal else { return Ok(()) };
        let launch = &self.supervisor.launch;
        while self.press.publish_some(|| true)? {}
        for cut in cuts {
            let Some(outlet) = launch.outlets.get(&self.plan.nodes[cut.node].id) else { continue };
            for file in cut.part.iter().flat_map(|part| part.files()) {
                outlet.publish_ahead(&launch.space.files.read_whole(file)?)?;
            }
        }
        Ok(())
    }

    /// What timely's progress tracking would say: the earliest epoch of a sender, or of a batch on its way.
    fn frontier(&self, node: usize, worker: usize) -> Option<Epoch> {
        let inputs = &self.plan.nodes[node].inputs;
        let lanes = self.plan.lanes(node, worker).into_iter().map(|lane| {
            let channel = Channel::Data { node, to: worker, input: lane.input, from: lane.worker };
            match self.channels.get(&channel).and_then(VecDeque::front) {
                Some(Message::Data(epoch, _)) => *epoch,
                _ => self.tasks[inputs[lane.input].node][lane.worker].epoch,
            }
        });
        lanes.min()
    }

    /// Only a task that the runtime would wake gets a turn, so a lost wake-up shows as a job that never ends.
    fn run_a_task(&mut self, dice: &mut Dice) -> Result<(), Error> {
        let (count, first) = (self.plan.nodes.len() * self.plan.workers, dice.next() as usize >> 1);
        let tasks =
            (first..first + count).map(|task| (task % count / self.plan.workers, task % self.plan.workers));
        let passed_over = (!dice.one_in(12)).then_some(self.sluggish);
        let mut candidates =
            tasks.filter(|&(node, worker)| worker < self.tasks[node].len() && Some(node) != passed_over);
        let due = candidates.find_map(|(node, worker)| {
            let (task, frontier) = (self.tasks[node][worker], self.frontier(node, worker));
            let is_due =
                task.wake == Wake::Now || matches!(task.wake, Wake::At(at) if at <= self.clock.now());
            (is_due || task.frontier != frontier).then_some((node, worker, frontier))
        });
        let Some((node, from, frontier)) = due else { return Ok(()) };
        let mut sent = Vec::new();
        let (epoch, wake) =
            self.crews[from].run(node, frontier, |epoch, outgoing| sent.push((epoch, outgoing)))?;
        self.tasks[node][from] = TaskView { epoch, wake, frontier };
        for (epoch, Outgoing { port, to, batch }) in sent {
            let reader = self.plan.nodes.iter().enumerate().find_map(|(reader, it)| {
                Some((reader, it.inputs.iter().position(|input| (input.node, input.index) == (node, port))?))
            });
            let (node, input) = reader.ok_or_else(|| Error::new("a port has no reader"))?;
            debug_assert!(to == from || self.plan.nodes[node].role == Role::Keyed);
            self.send(Channel::Data { node, to, input, from }, Message::Data(epoch, batch));
        }
        for (to, control) in std::mem::take(&mut self.crews[from].controls) {
            self.send(Channel::Control { from, to }, Message::Control(control));
        }
        for signal in std::mem::take(&mut self.crews[from].signals) {
            self.send(Channel::Signals { from }, Message::Signal(signal));
        }
        Ok(())
    }
}
