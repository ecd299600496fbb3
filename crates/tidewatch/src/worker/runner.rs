//! Runs one task, within its epoch and its credits.
//!
//! A checkpoint needs every task to finish its epoch, which a slow sink or a storm of timers could delay for hours. So
//! the coordinator may make the checkpoint *unaligned*: tasks then accept all of the epoch's batches, credit or not,
//! and keyed ones store them unhandled, as in-flight data. The credits for those batches are withheld until the task
//! has caught up. However many checkpoints pass, no more is in flight than usual.

use super::batch::{Batch, Outbox, Outgoing};
use super::credits::Credits;
use super::epoch_aligner::EpochAligner;
use super::plan::InputChannel;
use super::task::{Task, TaskStep};
use crate::error::{Error, Result};
use crate::time::{Epoch, ProcessingTime};

/// Bounds a task's turn, so that one with no output, and thus no backpressure, can't keep the worker to itself.
const STEPS_PER_TURN: usize = 8;

/// When a task wants its next turn. A batch, a credit, a command or a moved frontier always earns one too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wake {
    Now,
    At(ProcessingTime),
    OnMessage,
}

/// What the coordinator's commands so far come to.
#[derive(Clone, Copy)]
pub(super) struct Directives {
    /// The epochs before this one are to end.
    pub(super) epoch: Epoch,
    pub(super) unaligned: bool,
    /// Whether tasks are to do nothing once they have reached `epoch`.
    pub(super) halt: bool,
}

/// One task with its queued input, its credits and the outcome of its last step.
pub(super) struct TaskRunner {
    pub(super) task: Box<dyn Task>,
    pub(super) credits: Credits,
    channels: Vec<InputChannel>,
    aligner: EpochAligner<(usize, Batch)>,
    outbox: Outbox,
    last_step: TaskStep,
    /// The channels whose credits are withheld because of an unaligned checkpoint.
    withheld: Vec<InputChannel>,
}

impl TaskRunner {
    pub(super) fn new(task: Box<dyn Task>, worker: usize, channels: Vec<InputChannel>, epoch: Epoch) -> Self {
        // A restored task may have work before any batch comes. A source can end an epoch at any time.
        let is_source = channels.is_empty();
        Self {
            task,
            credits: Credits::default(),
            aligner: EpochAligner::new(epoch),
            outbox: Outbox::new(worker),
            last_step: if is_source { TaskStep::Ready { again_at: None } } else { TaskStep::Unfinished },
            channels,
            withheld: Vec::new(),
        }
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.aligner.epoch()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.last_step == TaskStep::Finished
    }

    pub(super) fn deliver(&mut self, channel: InputChannel, epoch: Epoch, batch: Batch) -> Result<()> {
        let unknown = |_| "a batch came from an unknown sender";
        self.aligner.push(epoch, (self.channels.binary_search(&channel).map_err(unknown)?, batch));
        Ok(())
    }

    /// Gives the task a turn of a few steps, or fewer if they are long or an observer `is_waiting`. `refund` is called with each channel
    /// whose credit goes back, and `ended` at each epoch's end.
    pub(super) fn run(
        &mut self,
        frontier: Epoch,
        directives: Directives,
        is_waiting: impl Fn() -> bool,
        mut refund: impl FnMut(InputChannel),
        mut ended: impl FnMut(&mut dyn Task, Epoch) -> Result<(), Error>,
        mut send: impl FnMut(Epoch, Outgoing),
    ) -> Result<Wake, Error> {
        for turn in 0..STEPS_PER_TURN {
            // Epochs end even without credit: a blocked task must not hold up those after it.
            if self.last_step != TaskStep::Unfinished
                && let Some(epoch) = self.aligner.end_epoch(frontier)
            {
                ended(&mut *self.task, epoch)?;
            }
            let behind = self.aligner.epoch() < directives.epoch;
            let unaligned = behind && directives.unaligned;
            let (takes_batch, without_one) = match self.last_step {
                _ if directives.halt && !behind => return Ok(Wake::OnMessage),
                // A finished task gets batches only after a restore, and those only repeat markers.
                TaskStep::Finished => (true, Some(Wake::OnMessage)),
                _ if !unaligned && !self.credits.may_send() => return Ok(Wake::OnMessage),
                TaskStep::Unfinished => (false, None),
                _ if unaligned => (true, Some(Wake::OnMessage)),
                TaskStep::Paused { again_at } => (false, (turn > 0).then_some(Wake::At(again_at))),
                TaskStep::Ready { again_at } => {
                    self.withheld.drain(..).for_each(&mut refund);
                    (true, (turn > 0).then_some(again_at.map_or(Wake::OnMessage, Wake::At)))
                }
            };
            match (takes_batch.then(|| self.aligner.pop()).flatten(), without_one) {
                (Some((channel, _)), _) if self.is_finished() => {
                    refund(self.channels[channel]);
                    continue;
                }
                (Some((channel, batch)), _) => {
                    self.task.accept(channel, batch)?;
                    if unaligned {
                        self.withheld.push(self.channels[channel])
                    } else {
                        refund(self.channels[channel])
                    }
                }
                (None, Some(wake)) => return Ok(wake),
                (None, None) => {}
            }
            let (task, outbox) = (&mut self.task, &mut self.outbox);
            self.last_step = if unaligned { task.step_unaligned(outbox) } else { task.step(outbox) }?;
            for outgoing in self.outbox.batches.drain(..) {
                self.credits.spend(outgoing.port, outgoing.to);
                send(self.aligner.epoch(), outgoing);
            }
            if self.is_finished() {
                self.withheld.drain(..).for_each(&mut refund);
            }
            if is_waiting() || self.task.is_maintaining() {
                break;
            }
        }
        Ok(Wake::Now)
    }
}
