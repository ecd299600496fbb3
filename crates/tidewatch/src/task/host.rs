//! Runs one task within its epoch and its credits.

use super::credits::Credits;
use super::inbox::Inbox;
use super::plan::Lane;
use super::{Batch, Outbox, Outgoing, Step, Task};
use crate::error::{Error, Result};
use crate::time::{Epoch, ProcessingTime};

/// Steps in one turn, so that a task with no output to be held back by can't keep the worker to itself.
const STEPS_A_TURN: usize = 8;

/// When a task wants its next turn. A batch, a credit or a moved frontier always earns one too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wake {
    Now,
    At(ProcessingTime),
    OnMessage,
    Never,
}

pub(super) struct Host {
    pub(super) task: Box<dyn Task>,
    pub(super) credits: Credits,
    lanes: Vec<Lane>,
    inbox: Inbox<(usize, Batch)>,
    outbox: Outbox,
    last_step: Step,
}

impl Host {
    pub(super) fn new(task: Box<dyn Task>, worker: usize, lanes: Vec<Lane>) -> Self {
        Self {
            task,
            credits: Credits::default(),
            lanes,
            inbox: Inbox::new(),
            outbox: Outbox::new(worker),
            last_step: Step::Ready { again_at: None },
        }
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.inbox.epoch()
    }

    pub(super) fn deliver(&mut self, lane: Lane, epoch: Epoch, batch: Batch) -> Result<(), Error> {
        let lane =
            self.lanes.binary_search(&lane).map_err(|_| Error::new("a batch came from an unknown sender"))?;
        self.inbox.push(epoch, (lane, batch));
        Ok(())
    }

    /// Gives the task a turn. `accepted` is told whose batch it took, so that the credit can go back.
    pub(super) fn run(
        &mut self,
        frontier: Option<Epoch>,
        mut accepted: impl FnMut(Lane),
        mut send: impl FnMut(Epoch, Outgoing),
    ) -> Result<Wake, Error> {
        for turn in 0..STEPS_A_TURN {
            // Epochs end even without credit: a blocked task must not hold up those after it.
            while matches!(self.last_step, Step::Ready { .. })
                && let Some(ended) = self.inbox.end_epoch(frontier)
            {
                self.task.end_epoch(ended)?;
            }
            match self.last_step {
                Step::Finished => return Ok(Wake::Never),
                _ if !self.credits.may_send() => return Ok(Wake::OnMessage),
                Step::Unfinished => {}
                Step::Ready { again_at } => match self.inbox.pop() {
                    Some((lane, batch)) => {
                        self.task.accept(lane, batch)?;
                        accepted(self.lanes[lane]);
                    }
                    None if turn > 0 => return Ok(again_at.map_or(Wake::OnMessage, Wake::At)),
                    None => {}
                },
            }
            self.last_step = self.task.step(&mut self.outbox)?;
            for outgoing in self.outbox.batches.drain(..) {
                self.credits.spend(outgoing.port, outgoing.to);
                send(self.inbox.epoch(), outgoing);
            }
        }
        Ok(Wake::Now)
    }
}
