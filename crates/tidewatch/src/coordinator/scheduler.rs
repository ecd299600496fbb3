//! Decides when an epoch ends, which triggers a checkpoint, and whether it is the last. Only one is pending at a time.

use std::time::Duration;

use crate::time::Epoch;
use crate::worker::{CheckpointNeed, JobContext, WorkerCommand};

/// A checkpoint that is pending for longer becomes unaligned: tasks store their in-flight input, which makes it larger.
const ALIGNMENT_TIMEOUT: Duration = Duration::from_millis(500);
/// Each checkpoint calls for a pause this many times as long, so that early ones take at most a fifth of the time.
const PAUSE_FACTOR: u32 = 4;
/// This much of those pauses may be put off, so that one slow checkpoint among quick ones delays no output.
const MOST_PAUSE_OWED: Duration = Duration::from_secs(1);
/// Output brings about at most this many checkpoints in one interval.
const MOST_PER_INTERVAL: u32 = 10;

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
    /// The pause that the checkpoints so far call for, as of `paused_since`.
    pause_owed: Duration,
    finished_workers: usize,
    /// What waits for the current epoch to end.
    need: Option<CheckpointNeed>,
    /// The latest epoch for whose end anything has waited.
    awaited: Option<Epoch>,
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

    pub(super) fn note_need(&mut self, epoch: Epoch, need: CheckpointNeed) {
        self.need = self.need.max(Some(need).filter(|_| epoch == self.epoch));
        self.awaited = self.awaited.max(Some(epoch));
    }

    /// Whether anything waits for the checkpoint that is completing, so that it must be written even if the job is idle.
    pub(super) fn is_awaited(&self) -> bool {
        self.awaited.is_some_and(|epoch| epoch.0 + 1 >= self.epoch.0)
    }

    /// When the next checkpoint is due. `None` while one is pending.
    pub(super) fn due_at(&self) -> Option<Duration> {
        let paused_since = self.paused_since?;
        // However slow checkpoints are, the job gets a quarter of the interval between them.
        let regular =
            self.began.saturating_add(self.interval).max(paused_since.saturating_add(self.interval / 4));
        let after_pause = paused_since + self.pause_owed.saturating_sub(MOST_PAUSE_OWED);
        let early = self.need.map(|need| match need {
            CheckpointNeed::Output => {
                after_pause.max(self.began.saturating_add(self.interval / MOST_PER_INTERVAL))
            }
            CheckpointNeed::Input => after_pause,
        });
        Some(regular.min(early.unwrap_or(regular)))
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
        if self.paused_since.is_none() {
            self.pause_owed += now.saturating_sub(self.began) * PAUSE_FACTOR;
        }
        let paused_since = *self.paused_since.get_or_insert(now);
        let end = match () {
            () if self.finished_workers == self.workers => Some(JobEnd::Finished),
            () if stop => Some(JobEnd::Stopped),
            () if is_urgent || self.due_at().is_some_and(|at| now >= at) => None,
            () => return None,
        };
        self.epoch.0 += 1;
        // Regular checkpoints can take more than their share, and that is not held against later ones.
        self.pause_owed =
            self.pause_owed.saturating_sub(now.saturating_sub(paused_since)).min(MOST_PAUSE_OWED);
        (self.began, self.paused_since, self.need) = (now, None, None);
        self.pending = Some(PendingCheckpoint { since: now, acked_workers: 0, is_unaligned: false, end });
        Some(WorkerCommand::Begin { epoch: self.epoch, halt: end.is_some() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many checkpoints begin in ten seconds, if each takes `took_ms` and `need` is signalled in every epoch.
    fn checkpoints(took_ms: u64, need: Option<CheckpointNeed>) -> u64 {
        let interval = Duration::from_secs(1);
        let mut scheduler = CheckpointScheduler { workers: 1, interval, ..CheckpointScheduler::default() };
        scheduler.start(Duration::ZERO);
        let mut done_at = None;
        for now_ms in 1..=10_000 {
            if done_at == Some(now_ms) {
                scheduler.note_ack();
            }
            need.inspect(|&need| scheduler.note_need(scheduler.epoch, need));
            if scheduler.tick(Duration::from_millis(now_ms), false, false).is_some() {
                done_at = Some(now_ms + took_ms);
            }
        }
        scheduler.epoch.0
    }

    #[test]
    fn a_need_brings_checkpoints_forward_within_a_fifth_of_the_time() {
        let needs = [None, Some(CheckpointNeed::Output), Some(CheckpointNeed::Input)];
        // The second of pauses that may be put off is worth 200 ms of checkpoints.
        assert_eq!(needs.map(|need| checkpoints(2, need)), [10, 100, 1100]);
        assert_eq!(needs.map(|need| checkpoints(50, need)), [10, 44, 44]);
        assert_eq!(needs.map(|need| checkpoints(400, need)), [10, 10, 10]);
    }

    #[test]
    fn a_need_of_an_epoch_that_is_ending_is_met_already() {
        let mut scheduler = CheckpointScheduler {
            epoch: Epoch(3),
            interval: Duration::MAX,
            ..CheckpointScheduler::default()
        };
        scheduler.start(Duration::ZERO);
        scheduler.note_need(Epoch(2), CheckpointNeed::Input);
        assert_eq!(scheduler.due_at(), Some(Duration::MAX));
    }
}
