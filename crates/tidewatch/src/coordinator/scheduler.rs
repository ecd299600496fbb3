//! Decides when an epoch ends, and whether it is the last. One ends at a time.

use std::time::Duration;

use crate::time::Epoch;
use crate::worker::WorkerCommand;

/// An epoch that takes longer than this to end is hurried, which makes its checkpoint larger.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Finished,
    Stopped,
}

struct Closing {
    since: Duration,
    ended_workers: usize,
    hurried: bool,
    ending: Option<Ending>,
}

pub(super) struct CheckpointScheduler {
    workers: usize,
    interval: Duration,
    /// With no checkpoints, nothing waits for an epoch's end but a stop.
    checkpointing: bool,
    epoch: Epoch,
    closing: Option<Closing>,
    began: Duration,
    /// When the last epoch's commit was seen to be over.
    resting_since: Option<Duration>,
    finished_workers: usize,
}

impl CheckpointScheduler {
    pub(super) fn new(workers: usize, epoch: Epoch, interval: Duration, checkpointing: bool) -> Self {
        Self {
            workers,
            interval,
            checkpointing,
            epoch,
            closing: None,
            began: Duration::ZERO,
            resting_since: None,
            finished_workers: 0,
        }
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub(super) fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    pub(super) fn rest_from(&mut self, now: Duration) {
        (self.began, self.resting_since) = (now, Some(now));
    }

    pub(super) fn note_finished_worker(&mut self) {
        self.finished_workers += 1;
    }

    /// `Some` once every worker has ended the epoch, with whether that ends the run.
    pub(super) fn note_ended_epoch(&mut self) -> Option<Option<Ending>> {
        self.closing.as_mut()?.ended_workers += 1;
        self.closing.take_if(|closing| closing.ended_workers == self.workers).map(|closing| closing.ending)
    }

    /// `pressing` asks for an epoch's end before its time.
    pub(super) fn tick(&mut self, now: Duration, stop: bool, pressing: bool) -> Option<WorkerCommand> {
        if let Some(closing) = &mut self.closing {
            let overdue = self.checkpointing && now >= closing.since + PATIENCE;
            return ((stop || overdue) && !std::mem::replace(&mut closing.hurried, true))
                .then_some(WorkerCommand::Unalign);
        }
        // However slow checkpoints are, the job gets some time between them.
        let rested = now >= self.resting_since.get_or_insert(now).saturating_add(self.interval / 4);
        let ending = match () {
            () if self.finished_workers == self.workers => Some(Ending::Finished),
            () if stop => Some(Ending::Stopped),
            () if pressing || rested && now >= self.began.saturating_add(self.interval) => None,
            () => return None,
        };
        self.epoch.0 += 1;
        (self.began, self.resting_since) = (now, None);
        self.closing = Some(Closing { since: now, ended_workers: 0, hurried: false, ending });
        Some(WorkerCommand::Begin { epoch: self.epoch, halt: ending.is_some() })
    }
}
