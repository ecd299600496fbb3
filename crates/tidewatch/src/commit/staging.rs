//! The first phase of a commit: a worker writes its output to files, which the next checkpoint names.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::queue::CommitQueue;
use crate::error::Result;
use crate::state::storage::{FileRef, Files, StoreContext, frame};

const LARGEST_FILE_BYTES: usize = 4 << 20;
/// Room at the buffer's start for the file's header and its frame's head, so that the output is not copied.
const HEAD_BYTES: usize = Files::HEADER_BYTES + frame::OVERHEAD;

/// One worker's output for one sink, in the current epoch.
pub(crate) struct StagingBuffer {
    /// The sink appends its encoded records here.
    pub(crate) bytes: Vec<u8>,
    queue: Arc<CommitQueue>,
    /// `None` in a job with no checkpoints, whose output is committed at once.
    storage: Option<StoreContext>,
    files: Vec<FileRef>,
    file_bytes: u64,
}

impl StagingBuffer {
    pub(crate) fn new(queue: Arc<CommitQueue>, storage: Option<StoreContext>) -> Self {
        let bytes = [Files::header(), vec![0; frame::OVERHEAD]].concat();
        Self { bytes, queue, storage, files: Vec::new(), file_bytes: 0 }
    }

    /// Whether the target is so far behind that the job must wait for it.
    pub(crate) fn is_backlogged(&self) -> bool {
        self.storage.as_ref().is_some_and(|storage| self.queue.is_full(storage.tuning.unpublished_bytes))
    }

    pub(crate) fn flush_if_due(&mut self) -> Result<()> {
        let is_due =
            |storage: &StoreContext| self.bytes.len() >= storage.tuning.file_bytes.min(LARGEST_FILE_BYTES);
        if self.storage.as_ref().is_none_or(is_due) { self.flush() } else { Ok(()) }
    }

    /// Returns the files that were staged in this epoch, for the checkpoint.
    pub(crate) fn end_epoch(&mut self) -> Result<Vec<FileRef>> {
        self.flush()?;
        self.queue.staged_bytes.fetch_sub(std::mem::take(&mut self.file_bytes), Relaxed);
        Ok(std::mem::take(&mut self.files))
    }

    fn flush(&mut self) -> Result<()> {
        let length = (self.bytes.len() - HEAD_BYTES) as u64;
        match &self.storage {
            _ if length == 0 => {}
            None => self.queue.commit_now(&self.bytes[HEAD_BYTES..])?,
            Some(storage) => {
                frame::seal(&mut self.bytes[Files::HEADER_BYTES..])?;
                self.files.push(storage.files.put("output", &self.bytes)?);
                self.file_bytes += length;
                self.queue.staged_bytes.fetch_add(length, Relaxed);
            }
        }
        self.bytes.truncate(HEAD_BYTES);
        Ok(())
    }
}
