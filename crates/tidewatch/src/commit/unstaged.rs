//! An output file that the workers append to themselves, in a job whose lines are a fixed set.
//!
//! A checkpoint's mark is the file's length when the last worker ends the epoch. Until then the others keep their next
//! lines in memory, so all that follows the mark is from later epochs. After a crash `unstaged_restore` reads those
//! lines, and the job leaves them out when they come again.
//!
//! If the set may stop being fixed, or lines can't be appended, the workers stage from then on. The commit thread takes
//! the file over once a completed checkpoint says that they write it no more.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::awaited::AwaitedLines;
use super::queue::{CommitQueue, OpenTarget};
use super::unstaged_restore::{remove_first_lines_hint, write_first_lines_hint};
use crate::api::connector::{ENDING_BYTES, FilePublisher};
use crate::checkpoint::{OutputState, UnstagedPhase, UnstagedState};
use crate::error::{Cause, Result, Transient, broken_invariant};
use crate::state::storage::Files;
use crate::util::display::count_in_words;
use crate::util::repeatability::Repeatability;
use crate::util::threads::{lock, lock_unless_busy};

pub(super) struct UnstagedFile {
    settings: String,
    repeatability: Arc<Repeatability>,
    awaited: Mutex<AwaitedLines>,
    is_awaiting: AtomicBool,
    must_stage: AtomicBool,
    is_handed_over: AtomicBool,
    /// Held while a worker writes. Lock it before the queue's target.
    progress: Mutex<Progress>,
}

struct Progress {
    phase: UnstagedPhase,
    /// How many epochs every worker has ended in this attempt, and how many workers have ended the next.
    epochs: u32,
    ended_workers: usize,
    /// The mark after the file's last whole line, and the bytes before it.
    mark: u64,
    tail: Vec<u8>,
    /// The line that follows `mark`, as far as it goes.
    torn: Vec<u8>,
    synced_mark: u64,
    /// Why a write failed. The other workers then fail with that too, and not because the file's length is odd.
    failure: Option<String>,
}

/// What has become of a worker's lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Appended {
    Written,
    /// Another worker is writing, or has yet to end the last epoch.
    NotYet,
    MustStage,
}

impl UnstagedFile {
    /// The file must have been synced up to the output's mark.
    pub(super) fn new(
        UnstagedState { settings, phase, .. }: UnstagedState,
        output: &OutputState,
        awaited: AwaitedLines,
        must_stage: bool,
        repeatability: &Arc<Repeatability>,
    ) -> Self {
        let (torn, is_awaiting) = (awaited.torn.clone(), awaited.count() > 0);
        if is_awaiting {
            repeatability.begin_awaiting();
        }
        Self {
            settings,
            repeatability: Arc::clone(repeatability),
            awaited: Mutex::new(awaited),
            is_awaiting: is_awaiting.into(),
            // Nothing can be appended to a torn line, and the one that completes it may be far off.
            must_stage: (must_stage || !torn.is_empty()).into(),
            is_handed_over: false.into(),
            progress: Mutex::new(Progress {
                phase,
                epochs: 0,
                ended_workers: 0,
                mark: output.committed,
                tail: output.tail.to_vec(),
                torn,
                synced_mark: output.committed,
                failure: None,
            }),
        }
    }

    pub(super) fn is_awaiting(&self) -> bool {
        self.is_awaiting.load(SeqCst)
    }

    pub(super) fn must_stage(&self) -> bool {
        self.must_stage.load(SeqCst) || self.repeatability.is_given_up()
    }

    pub(super) fn is_handed_over(&self) -> bool {
        self.is_handed_over.load(SeqCst)
    }

    /// Removes the awaited lines from `bytes`, where lines start at `from` and end at `ends`. Returns how many are left
    /// and, if one has been taken out because it completes the torn line, what it adds to that.
    pub(super) fn leave_out_awaited(
        &self,
        bytes: &mut Vec<u8>,
        mut from: usize,
        ends: &[usize],
        epoch: u32,
    ) -> (usize, Option<Vec<u8>>) {
        let (mut awaited, mut kept_to, mut kept, mut completion) = (lock(&self.awaited), from, 0, None);
        for &end in ends {
            let range = std::mem::replace(&mut from, end)..end;
            let line = &bytes[range.clone()];
            if awaited.take(line, epoch) {
                continue;
            }
            if !awaited.torn.is_empty() && line.starts_with(&awaited.torn) && are_plain_lines(line, 1) {
                completion = Some(line[std::mem::take(&mut awaited.torn).len()..].to_vec());
                continue;
            }
            bytes.copy_within(range.clone(), kept_to);
            (kept_to, kept) = (kept_to + range.len(), kept + 1);
        }
        bytes.truncate(kept_to);
        if awaited.count() == 0 && self.is_awaiting.swap(false, SeqCst) {
            self.repeatability.end_awaiting();
        }
        (kept, completion)
    }

    /// Appends `count` lines of a worker's `epoch`.
    pub(super) fn append(
        &self,
        queue: &CommitQueue,
        lines: &[u8],
        count: usize,
        epoch: u32,
        may_wait: bool,
        files: &Files,
    ) -> Result<Appended> {
        let Some(mut progress) = lock_unless_busy(&self.progress, may_wait) else {
            return Ok(Appended::NotYet);
        };
        if epoch > progress.epochs && !self.must_stage() {
            return Ok(Appended::NotYet);
        }
        if self.must_stage() || !are_plain_lines(lines, count) {
            self.must_stage.store(true, SeqCst);
            return Ok(Appended::MustStage);
        }
        progress.write(queue, lines, files).map(|()| Appended::Written)
    }

    /// Called by each of the `workers`, once it has appended or staged the epoch's lines. The last sets the mark.
    pub(super) fn end_epoch(
        &self,
        queue: &CommitQueue,
        completion: Option<Vec<u8>>,
        workers: usize,
        files: &Files,
    ) -> Result<()> {
        let progress = &mut *lock(&self.progress);
        completion.map_or(Ok(()), |rest| progress.write(queue, &rest, files))?;
        progress.ended_workers += 1;
        if progress.ended_workers < workers {
            return Ok(());
        }
        (progress.epochs, progress.ended_workers) = (progress.epochs + 1, 0);
        if progress.phase == UnstagedPhase::Writing {
            progress.failure.as_deref().map_or(Ok(()), Err)?;
            let target = &mut *queue.target()?;
            let length = queue.with_output(|output| output.start.offset_of(target.reached));
            let file = file_of(target)?;
            if file.length()? != length {
                return Err(restart_if_rotated(file).unwrap_or_else(|| file.changed_error()));
            }
            queue.with_output(|output| {
                output.committed = progress.mark;
                output.set_tail(&progress.tail);
            });
            if self.must_stage() && progress.torn.is_empty() {
                progress.phase = UnstagedPhase::Staging;
            }
        }
        Ok(())
    }

    /// Syncs the file up to the mark, and returns what the checkpoint stores. `None` once nothing is left to know.
    pub(super) fn snapshot(&self, queue: &CommitQueue, files: &Files) -> Result<Option<UnstagedState>> {
        let (phase, epochs, sync) = {
            let (mut progress, mark) = (lock(&self.progress), queue.with_output(|output| output.committed));
            let has_grown =
                std::mem::replace(&mut progress.synced_mark, mark) < mark && !self.is_handed_over();
            let sync = has_grown.then(|| file_of(&mut *queue.target()?)?.deferred_sync());
            (progress.phase, progress.epochs, sync.transpose()?)
        };
        sync.map_or(Ok(()), |sync| sync())?;
        let awaited = lock(&self.awaited).save(epochs, files)?;
        let is_needed = phase != UnstagedPhase::Staging || awaited.is_some();
        Ok(is_needed.then(|| UnstagedState { settings: self.settings.clone(), phase, awaited }))
    }

    pub(super) fn note_checkpoint_completed(&self) {
        self.is_handed_over.store(lock(&self.progress).phase == UnstagedPhase::Staging, SeqCst);
    }

    /// Called when the workers have ended, before the run's last checkpoint. Fails if the job `is_finished` and lines
    /// have not come again, since others may then have been written in their place.
    pub(super) fn close(&self, is_finished: bool) -> Result<()> {
        if let missing @ 1.. = lock(&self.awaited).count()
            && is_finished
        {
            return Err(format!(
                "its file has {} from before a crash that the job did not produce again. Something else has written \
                 to it, or the job's results have changed. Remove the state and the file, and start afresh",
                count_in_words(missing as u64, "line")
            )
            .into());
        }
        let mut progress = lock(&self.progress);
        if progress.phase == UnstagedPhase::Writing && progress.torn.is_empty() {
            progress.phase = UnstagedPhase::Stopped;
        }
        Ok(())
    }

    pub(super) fn phase(&self) -> UnstagedPhase {
        lock(&self.progress).phase
    }
}

impl Progress {
    /// `bytes` are whole lines, or the rest of the torn one.
    fn write(&mut self, queue: &CommitQueue, bytes: &[u8], files: &Files) -> Result<()> {
        self.failure.as_deref().map_or(Ok(()), Err)?;
        let (target, start) = (&mut *queue.target()?, queue.with_output(|output| output.start));
        let is_first = self.tail.is_empty();
        if is_first && self.torn.is_empty() {
            let first = &bytes[..bytes.len().min(ENDING_BYTES)];
            let mark = target.reached + first.len() as u64;
            write_first_lines_hint(&target.client, &start, (mark, first), true, files)?;
        }
        if let Err(cause) = target.client.publish(start.offset_of(target.reached), bytes) {
            // A file that has had no line is also blank when the disk is full.
            let (offset, file) = (start.offset_of(target.reached), file_of(target)?);
            let restart = restart_if_rotated(file).filter(|_| file.length().is_ok_and(|it| it < offset));
            if is_first && file.length().is_ok_and(|it| it == offset) {
                remove_first_lines_hint(&target.client, files);
            }
            self.failure = restart.is_none().then(|| cause.to_string());
            return Err(restart.unwrap_or(cause));
        }
        target.reached += bytes.len() as u64;
        self.mark = target.reached;
        self.tail.append(&mut self.torn);
        extend_tail(&mut self.tail, bytes);
        if is_first {
            target.client.publisher.sync().inspect_err(|cause| self.failure = Some(cause.to_string()))?;
            write_first_lines_hint(&target.client, &start, (self.mark, &self.tail), false, files)?;
        }
        Ok(())
    }
}

/// Keeps the last bytes of a file that gets `more`.
pub(super) fn extend_tail(tail: &mut Vec<u8>, more: &[u8]) {
    tail.extend_from_slice(&more[more.len().saturating_sub(ENDING_BYTES)..]);
    tail.drain(..tail.len().saturating_sub(ENDING_BYTES));
}

/// Whether a restore would find these `count` lines again. It splits at line breaks, and takes a NUL for lost data.
fn are_plain_lines(lines: &[u8], count: usize) -> bool {
    memchr::memchr_iter(b'\n', lines).count() == count && memchr::memchr(0, lines).is_none()
}

fn file_of(target: &mut OpenTarget) -> Result<&mut FilePublisher> {
    target.client.publisher.as_file().ok_or_else(|| broken_invariant("an unstaged output is not a file"))
}

/// The lines since the checkpoint are in the old file, which only a restore reads.
fn restart_if_rotated(file: &FilePublisher) -> Option<Cause> {
    file.is_blank()
        .ok()?
        .then(|| Transient::new("its file has been rotated, which needs a restart and no action").into())
}
