//! A worker's buffer for an exactly-once sink. Its output goes to files, which the next checkpoint names: the first
//! phase of a commit. With no checkpoints, or an unstaged file, it goes to the target instead.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::queue::CommitQueue;
use super::unstaged::{Appended, UnstagedFile};
use crate::error::Result;
use crate::state::storage::{FileRef, Files, StoreContext, frame};
use crate::util::threads::lock;

const LARGEST_FILE_BYTES: usize = 4 << 20;
/// Unstaged lines are written in pieces that are still in the processor's cache.
const WRITE_BYTES: usize = 256 << 10;
/// A worker goes on while another writes the target, until it has this much.
const WAIT_FROM_BYTES: usize = 2 << 20;
/// Staged output stays in memory up to this many times the size of a state's file.
const RECENT_FILES: usize = 4;
/// What an unstaged line counts for towards an early checkpoint. That bounds the lines to await after a crash.
const UNSTAGED_LINE_BYTES: u64 = 128;
/// Room at the buffer's start for the file's header and its frame's head, so that the output is not copied.
pub(super) const HEAD_BYTES: usize = Files::HEADER_BYTES + frame::OVERHEAD;

/// One worker's output for one sink, in the current epoch.
pub(crate) struct StagingBuffer {
    bytes: Vec<u8>,
    /// How many records `bytes` has, without those that were added since the last `flush_if_due`.
    records: usize,
    /// Where those that were added begin.
    added_from: usize,
    added: usize,
    /// Where each of them ends, while some may be awaited.
    ends: Option<Vec<usize>>,
    /// The rest of a torn line, which is written when the epoch ends.
    completion: Option<Vec<u8>>,
    queue: Arc<CommitQueue>,
    /// `None` in a job with no checkpoints, whose output is committed at once.
    storage: Option<StoreContext>,
    /// How many workers have a buffer for this sink.
    workers: usize,
    /// How many epochs this worker has ended in this attempt.
    epoch: u32,
    files: Vec<FileRef>,
    /// This worker's share of the queue's `staged_bytes`.
    epoch_bytes: u64,
}

impl StagingBuffer {
    pub(crate) fn new(queue: Arc<CommitQueue>, storage: Option<StoreContext>, workers: usize) -> Self {
        Self {
            bytes: [Files::header(), vec![0; frame::OVERHEAD]].concat(),
            records: 0,
            added_from: HEAD_BYTES,
            added: 0,
            ends: queue.unstaged.as_ref().is_some_and(UnstagedFile::is_awaiting).then(Vec::new),
            completion: None,
            queue,
            storage,
            workers,
            epoch: 0,
            files: Vec::new(),
            epoch_bytes: 0,
        }
    }

    /// Adds the record that `encode` appends. A call of `flush_if_due` must follow a batch of them.
    #[inline(always)]
    pub(crate) fn add(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        encode(&mut self.bytes)?;
        self.added += 1;
        if let Some(ends) = &mut self.ends {
            ends.push(self.bytes.len());
        }
        Ok(())
    }

    /// Whether the job must wait: for a target that is far behind, or for another worker to end its epoch.
    pub(crate) fn is_backlogged(&self) -> bool {
        self.storage.as_ref().is_some_and(|StoreContext { tuning, .. }| {
            self.queue.is_full(tuning.unpublished_bytes)
                || self.bytes.len() > tuning.file_bytes.max(HEAD_BYTES) && self.unstaged().is_some()
        })
    }

    /// Whether it has output that is to be committed at once, and that another worker was in the way of.
    pub(crate) fn is_delayed(&self) -> bool {
        self.storage.is_none() && self.bytes.len() > HEAD_BYTES
    }

    /// Whether it has output that an early checkpoint would bring to the target sooner.
    pub(crate) fn awaits_checkpoint(&self) -> bool {
        let has_output = self.bytes.len() > HEAD_BYTES || !self.files.is_empty();
        has_output && self.storage.is_some() && self.unstaged().is_none() && self.queue.keeps_up(self.workers)
    }

    pub(crate) fn flush_if_due(&mut self) -> Result<()> {
        self.admit_added();
        let most_bytes = if self.unstaged().is_some() { WRITE_BYTES } else { LARGEST_FILE_BYTES };
        let file_bytes = self.storage.as_ref().map(|storage| storage.tuning.file_bytes);
        if file_bytes.is_none_or(|bytes| self.bytes.len() >= bytes.min(most_bytes)) {
            self.flush(self.bytes.len() >= file_bytes.unwrap_or(usize::MAX).min(WAIT_FROM_BYTES))?;
        }
        Ok(())
    }

    /// In a job with no checkpoints: commits what is delayed.
    pub(crate) fn flush_delayed(&mut self) -> Result<()> {
        if self.is_delayed() { self.flush(true) } else { Ok(()) }
    }

    /// Returns the files that were staged in this epoch, for the checkpoint.
    pub(crate) fn end_epoch(&mut self) -> Result<Vec<FileRef>> {
        self.admit_added();
        // Every worker has ended the epoch before this one, so nothing is held back.
        self.flush(true)?;
        if let Some((file, storage)) = self.queue.unstaged.as_ref().zip(self.storage.as_ref()) {
            file.end_epoch(&self.queue, self.completion.take(), self.workers, &storage.files)?;
        }
        self.epoch += 1;
        self.queue.staged_bytes.fetch_sub(std::mem::take(&mut self.epoch_bytes), Relaxed);
        Ok(std::mem::take(&mut self.files))
    }

    /// The file, for as long as this worker may append to it.
    fn unstaged(&self) -> Option<&UnstagedFile> {
        self.queue.unstaged.as_ref().filter(|file| !file.must_stage())
    }

    /// Counts the records that were added, but for those that the file has from before a crash.
    fn admit_added(&mut self) {
        let mut added = std::mem::take(&mut self.added);
        if let Some((file, ends)) = self.queue.unstaged.as_ref().zip(self.ends.as_mut()) {
            let completion;
            (added, completion) = file.leave_out_awaited(&mut self.bytes, self.added_from, ends, self.epoch);
            self.completion = self.completion.take().or(completion);
            ends.clear();
            self.ends.take_if(|_| !file.is_awaiting());
        }
        (self.records, self.added_from) = (self.records + added, self.bytes.len());
    }

    /// Empties the buffer, unless another worker is in the way. It waits for one that is writing if it `may_wait`.
    #[inline(never)]
    fn flush(&mut self, may_wait: bool) -> Result<()> {
        let output = &self.bytes[HEAD_BYTES..];
        if output.is_empty() {
            return Ok(());
        }
        let appended = match (&self.storage, self.unstaged()) {
            (None, _) if self.queue.commit_now(output, may_wait)? => Appended::Written,
            (None, _) => Appended::NotYet,
            (Some(storage), Some(file)) => {
                file.append(&self.queue, output, self.records, self.epoch, may_wait, &storage.files)?
            }
            (Some(_), None) => Appended::MustStage,
        };
        let counted = match (appended, &self.storage) {
            (Appended::NotYet, _) => return Ok(()),
            (_, None) => 0,
            (Appended::Written, Some(_)) => self.records as u64 * UNSTAGED_LINE_BYTES,
            (Appended::MustStage, Some(StoreContext { files, tuning, .. })) => {
                let length = output.len() as u64;
                frame::seal(&mut self.bytes[Files::HEADER_BYTES..])?;
                let file = files.put("output", &self.bytes)?;
                if self.queue.has_target() {
                    lock(&self.queue.recent).keep(
                        &file.name,
                        &mut self.bytes,
                        RECENT_FILES * tuning.file_bytes,
                    );
                }
                self.files.push(file);
                self.bytes.clear();
                self.bytes.extend(Files::header());
                length
            }
        };
        self.epoch_bytes += counted;
        self.queue.staged_bytes.fetch_add(counted, Relaxed);
        self.bytes.resize(HEAD_BYTES, 0);
        (self.records, self.added_from) = (0, HEAD_BYTES);
        Ok(())
    }
}
