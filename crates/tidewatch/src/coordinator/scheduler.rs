//! Decides when an epoch ends, which triggers a checkpoint, and whether it is the last. Only one is pending at a time.

use std::time::Duration;

use crate::time::Epoch;
use crate::worker::{JobContext, WorkerCommand};

/// A checkpoint that is pending for longer becomes unaligned: tasks store their in-flight input, which makes it larger.
const ALIGNMENT_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum JobEnd {
    Finished,
    Stopped,
}

struct PendingCheckpoint {
    since: Duration,
    acked_workers: usize,
    is_unaligned: bool,
    end: Option<JobEnd>,
}

#[derive(Default)]
pub(super) struct CheckpointScheduler {
    workers: usize,
    interval: Duration,
    /// With no checkpoints only a stop waits for an epoch's end, so only a stop unaligns one.
    checkpointing: bool,
    epoch: Epoch,
    pending: Option<PendingCheckpoint>,
    began: Duration,
    /// When the last checkpoint was first seen to be complete.
    paused_since: Option<Duration>,
    finished_workers: usize,
}

impl CheckpointScheduler {
    pub(super) fn new(job: &JobContext, interval: Duration) -> Self {
        let (workers, checkpointing) = (job.plan.workers, job.checkpointing);
        Self { workers, interval, checkpointing, epoch: job.first_epoch, ..Self::default() }
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub(super) fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    pub(super) fn start(&mut self, now: Duration) {
        (self.began, self.paused_since) = (now, Some(now));
    }

    pub(super) fn note_finished_worker(&mut self) {
        self.finished_workers += 1;
    }

    /// Counts a worker's acknowledgement. Returns `Some` once all have come, with whether this epoch ends the job.
    pub(super) fn note_ack(&mut self) -> Option<Option<JobEnd>> {
        self.pending.as_mut()?.acked_workers += 1;
        self.pending.take_if(|pending| pending.acked_workers == self.workers).map(|pending| pending.end)
    }

    /// The command that is due, if any. `is_urgent` triggers a checkpoint before its interval is over.
    pub(super) fn tick(&mut self, now: Duration, stop: bool, is_urgent: bool) -> Option<WorkerCommand> {
        if let Some(pending) = &mut self.pending {
            let overdue = self.checkpointing && now >= pending.since + ALIGNMENT_TIMEOUT;
            return ((stop || overdue) && !std::mem::replace(&mut pending.is_unaligned, true))
                .then_some(WorkerCommand::Unalign);
        }
        // However slow checkpoints are, the job gets a quarter of the interval between them.
        let has_paused = now >= self.paused_since.get_or_insert(now).saturating_add(self.interval / 4);
        let end = match () {
            () if self.finished_workers == self.workers => Some(JobEnd::Finished),
            () if stop => Some(JobEnd::Stopped),
            () if is_urgent || has_paused && now >= self.began.saturating_add(self.interval) => None,
            () => return None,
        };
        self.epoch.0 += 1;
        (self.began, self.paused_since) = (now, None);
        self.pending = Some(PendingCheckpoint { since: now, acked_workers: 0, is_unaligned: false, end });
        Some(WorkerCommand::Begin { epoch: self.epoch, halt: end.is_some() })
    }
}
