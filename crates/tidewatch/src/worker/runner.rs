//! Runs one task within its epoch and its credits.
//!
//! A checkpoint needs every task to finish its epoch, which a slow sink or a storm of timers could delay for hours. So
//! the supervisor may call for a *hurry*: tasks then take all of the epoch's batches, credit or not, and keyed ones
//! set them aside unhandled. The credits for those batches are kept back until the task has caught up, so however
//! many checkpoints pass, no more is in flight than usual.

use super::batch::{Batch, Outbox, Outgoing};
use super::credits::Credits;
use super::epoch_aligner::EpochAligner;
use super::plan::InputChannel;
use super::task::{Task, TaskStep};
use crate::error::{Error, Result};
use crate::time::{Epoch, ProcessingTime};

/// Steps in one turn, so that a task with no output to be held back by can't keep the worker to itself.
const STEPS_A_TURN: usize = 8;

/// When a task wants its next turn. A batch, a credit, a command or a moved frontier always earns one too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wake {
    Now,
    At(ProcessingTime),
    OnMessage,
}

/// What the supervisor has asked of a worker.
#[derive(Clone, Copy)]
pub(super) struct Orders {
    /// The epochs before this one are to end.
    pub(super) epoch: Epoch,
    pub(super) hurry: bool,
    /// Nothing is to be done in that epoch.
    pub(super) halt: bool,
}

pub(super) struct TaskRunner {
    pub(super) task: Box<dyn Task>,
    pub(super) credits: Credits,
    lanes: Vec<InputChannel>,
    inbox: EpochAligner<(usize, Batch)>,
    outbox: Outbox,
    last_step: TaskStep,
    /// The senders of batches whose credits have not gone back.
    owed: Vec<InputChannel>,
}

impl TaskRunner {
    pub(super) fn new(task: Box<dyn Task>, worker: usize, lanes: Vec<InputChannel>, epoch: Epoch) -> Self {
        Self {
            task,
            credits: Credits::default(),
            inbox: EpochAligner::new(epoch),
            outbox: Outbox::new(worker),
            // A restored task may have work before any batch comes. A source can end an epoch at any time.
            last_step: if lanes.is_empty() {
                TaskStep::Ready { again_at: None }
            } else {
                TaskStep::Unfinished
            },
            lanes,
            owed: Vec::new(),
        }
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.inbox.epoch()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.last_step == TaskStep::Finished
    }

    pub(super) fn deliver(&mut self, lane: InputChannel, epoch: Epoch, batch: Batch) -> Result<(), Error> {
        let lane =
            self.lanes.binary_search(&lane).map_err(|_| Error::new("a batch came from an unknown sender"))?;
        self.inbox.push(epoch, (lane, batch));
        Ok(())
    }

    /// Gives the task a turn. `refund` is told whose credit is to go back, and `ended` of each epoch's end.
    /// It ends early if the worker `is_wanted` elsewhere.
    pub(super) fn run(
        &mut self,
        frontier: Epoch,
        orders: Orders,
        is_wanted: impl Fn() -> bool,
        mut refund: impl FnMut(InputChannel),
        mut ended: impl FnMut(&mut dyn Task, Epoch) -> Result<(), Error>,
        mut send: impl FnMut(Epoch, Outgoing),
    ) -> Result<Wake, Error> {
        for turn in 0..STEPS_A_TURN {
            // Epochs end even without credit: a blocked task must not hold up those after it.
            if self.last_step != TaskStep::Unfinished
                && let Some(epoch) = self.inbox.end_epoch(frontier)
            {
                ended(&mut *self.task, epoch)?;
            }
            let behind = self.inbox.epoch() < orders.epoch;
            let hurry = behind && orders.hurry;
            let (takes_batch, without_one) = match self.last_step {
                _ if orders.halt && !behind => return Ok(Wake::OnMessage),
                // A finished task gets batches only after a restore, and they only repeat marks.
                TaskStep::Finished => (true, Some(Wake::OnMessage)),
                _ if !hurry && !self.credits.may_send() => return Ok(Wake::OnMessage),
                TaskStep::Unfinished => (false, None),
                _ if hurry => (true, Some(Wake::OnMessage)),
                TaskStep::Paused { again_at } => (false, (turn > 0).then_some(Wake::At(again_at))),
                TaskStep::Ready { again_at } => {
                    self.owed.drain(..).for_each(&mut refund);
                    (true, (turn > 0).then_some(again_at.map_or(Wake::OnMessage, Wake::At)))
                }
            };
            match (takes_batch.then(|| self.inbox.pop()).flatten(), without_one) {
                (Some((lane, _)), _) if self.is_finished() => {
                    refund(self.lanes[lane]);
                    continue;
                }
                (Some((lane, batch)), _) => {
                    self.task.accept(lane, batch)?;
                    if hurry { self.owed.push(self.lanes[lane]) } else { refund(self.lanes[lane]) }
                }
                (None, Some(wake)) => return Ok(wake),
                (None, None) => {}
            }
            self.last_step = if hurry {
                self.task.step_unaligned(&mut self.outbox)
            } else {
                self.task.step(&mut self.outbox)
            }?;
            for outgoing in self.outbox.batches.drain(..) {
                self.credits.spend(outgoing.port, outgoing.to);
                send(self.inbox.epoch(), outgoing);
            }
            if self.is_finished() {
                self.owed.drain(..).for_each(&mut refund);
            }
            if is_wanted() {
                break;
            }
        }
        Ok(Wake::Now)
    }
}
