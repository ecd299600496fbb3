//! One exactly-once sink's queue of committed output, as the job's threads share it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use super::publisher::RetryingPublisher;
use super::refusals::RefusalTracker;
use super::restore::{RestoreMode, reconcile};
use crate::api::connector::Writing;
use crate::checkpoint::{OutputState, staged_bytes};
use crate::error::{Error, Result};
use crate::notice::Notice;
use crate::state::storage::{FileRef, Files};
use crate::util::threads::lock;

/// Each worker stages a file in each epoch, and a transaction for each would limit how many there can be.
const BYTES_A_CALL: u64 = 4 << 20;
/// A target with no mark gets a whole call again after a crash.
const BYTES_A_CALL_WITHOUT_MARK: u64 = 128 << 10;

/// Every manifest names them all, and a long outage adds one each second.
const MOST_WAITING_FILES: usize = 20_000;

/// By the id of an exactly-once sink.
pub(crate) type CommitQueues = BTreeMap<String, Arc<CommitQueue>>;

pub(crate) struct CommitQueue {
    /// `None` if another process publishes, and this only keeps track.
    target: Option<Mutex<OpenTarget>>,
    /// Apart from the target, so that a checkpoint never waits for a slow one.
    output: Mutex<OutputState>,
    waiting_bytes: AtomicU64,
    writing: Arc<Writing>,
    /// Staged by this process in this epoch.
    pub(crate) staged_bytes: AtomicU64,
    /// Records that the target has refused in this process.
    refusals: Arc<AtomicU64>,
    /// From a start with records set aside until it has looked for a request to resend them.
    pub(super) has_unread_requests: AtomicBool,
    /// Why the job must end at its next checkpoint.
    failure: OnceLock<Notice>,
}

pub(super) struct OpenTarget {
    pub(super) client: RetryingPublisher,
    /// The target has everything before this mark, though perhaps not durably.
    pub(super) reached: u64,
    pub(super) has_mark: bool,
    /// Small files are joined up to this size.
    pub(super) bytes_a_call: u64,
    pub(super) refusals: RefusalTracker,
    /// When the target was last seen to have everything.
    pub(super) confirmed: Instant,
    /// When a request to resend records was last looked for.
    pub(super) requests_polled: Instant,
}

impl OpenTarget {
    /// Whether the job has checkpoints, in which dead letters can be kept.
    pub(super) fn has_state(&self) -> bool {
        self.client.context.has_checkpoints
    }
}

impl CommitQueue {
    /// Matches the target with what the checkpoint knows of it. A refusal writes nothing.
    pub(crate) fn open(
        mut client: RetryingPublisher,
        stored: Option<&OutputState>,
        files: &Files,
        mode: RestoreMode,
    ) -> Result<Self, Error> {
        let mut output = reconcile(&mut client, stored, files, mode)?;
        let mark = client.publisher.mark()?;
        client.publisher.take_over()?;
        output.id = Some(client.context.output_id.clone());
        output.file.clone_from(&client.factory.file);
        let (writing, refusals) = (client.writing(), Arc::clone(&client.factory.refusals));
        let reached = mark.and_then(|length| output.start.mark_at(length)).unwrap_or(output.delivered);
        let target = OpenTarget {
            client,
            reached: reached.max(output.committed),
            has_mark: mark.is_some(),
            bytes_a_call: mark.map_or(BYTES_A_CALL_WITHOUT_MARK, |_| BYTES_A_CALL),
            refusals: RefusalTracker::default(),
            confirmed: Instant::now(),
            requests_polled: Instant::now(),
        };
        let has_unread_requests = AtomicBool::new(!output.refused.is_empty());
        let target = Some(Mutex::new(target));
        Ok(Self { writing, refusals, has_unread_requests, target, ..Self::mirroring(output) })
    }

    /// For a target that another process writes.
    pub(crate) fn mirroring(output: OutputState) -> Self {
        Self {
            writing: Arc::default(),
            target: None,
            waiting_bytes: AtomicU64::new(output.waiting_bytes()),
            staged_bytes: AtomicU64::new(0),
            output: Mutex::new(output),
            refusals: Arc::default(),
            has_unread_requests: AtomicBool::new(false),
            failure: OnceLock::new(),
        }
    }

    pub(crate) fn has_target(&self) -> bool {
        self.target.is_some()
    }

    pub(super) fn target(&self) -> Result<MutexGuard<'_, OpenTarget>> {
        Ok(lock(self.target.as_ref().ok_or("another process writes its target")?))
    }

    /// Reads or changes the output under its lock.
    pub(super) fn with_output<T>(&self, access: impl FnOnce(&mut OutputState) -> T) -> T {
        let mut output = lock(&self.output);
        let before = output.committed;
        let result = access(&mut output);
        if output.committed != before {
            self.waiting_bytes.store(output.waiting_bytes(), Relaxed);
        }
        result
    }

    /// For a mirror of process 0's, which knows all.
    pub(crate) fn mirror(&self, theirs: &OutputState) {
        lock(&self.output).clone_from(theirs);
        self.waiting_bytes.store(theirs.waiting_bytes(), Relaxed);
    }

    /// For a process that writes its own file: takes in the files that process 0 has committed since.
    pub(crate) fn enqueue_from(&self, theirs: &OutputState) {
        let mut output = lock(&self.output);
        output.extend_from(theirs);
        self.waiting_bytes.store(output.waiting_bytes(), Relaxed);
    }

    /// For process 0's mirror of such a file: takes in how far its process has got, which may not know of the last commit.
    pub(super) fn note_committed(&self, mut theirs: OutputState) {
        let mut output = lock(&self.output);
        theirs.extend_from(&output);
        self.waiting_bytes.store(theirs.waiting_bytes(), Relaxed);
        *output = theirs;
    }

    pub(crate) fn output(&self) -> OutputState {
        lock(&self.output).clone()
    }

    /// For the next manifest, which must name the files that this may write.
    pub(super) fn snapshot(&self, files: &Files) -> Result<OutputState> {
        let mut output = lock(&self.output);
        output.save_refusals(files)?;
        // A file's output is retained only briefly, and its thread reads that without the lock.
        if output.file.is_none() {
            output.merge_retained(files)?;
        }
        Ok(output.clone())
    }

    /// The mark up to which the target has taken the output, and the mark after all that is committed.
    pub(super) fn progress(&self) -> (u64, u64) {
        self.with_output(|output| {
            (output.committed.max(output.delivered), output.committed + self.waiting_bytes())
        })
    }

    /// Whether the job has to wait for this outlet before it ends.
    pub(super) fn has_work(&self) -> bool {
        self.failure().is_none() && (self.waiting_bytes() > 0 || self.has_unread_requests.load(Relaxed))
    }

    /// How many records the target has refused in this process, and how many are set aside in the state.
    pub(crate) fn refused_records(&self) -> (u64, u64) {
        (self.refusals.load(Relaxed), lock(&self.output).dead_letters())
    }

    pub(super) fn failure(&self) -> Option<&Notice> {
        self.failure.get()
    }

    pub(super) fn fail(&self, why: Notice) {
        _ = self.failure.set(why);
    }

    /// Committed and not yet published.
    pub(crate) fn waiting_bytes(&self) -> u64 {
        self.waiting_bytes.load(Relaxed)
    }

    /// For how long a write has been under way, and what the sink has said of it.
    pub(crate) fn writing(&self) -> (Duration, Option<String>) {
        self.writing.so_far()
    }

    /// Whether the job must wait for the target.
    pub(super) fn is_full(&self, most_bytes: u64) -> bool {
        self.waiting_bytes() > most_bytes || lock(&self.output).waiting.len() > MOST_WAITING_FILES
    }

    /// Adds files that a durable checkpoint names.
    pub(crate) fn enqueue(&self, files: &[FileRef]) {
        let mut output = lock(&self.output);
        self.waiting_bytes.fetch_add(files.iter().map(staged_bytes).sum(), Relaxed);
        output.waiting.extend(files.iter().cloned());
    }
}

impl OutputState {
    /// Adds the waiting files that `other`, a view of the same output, has after this one's end.
    fn extend_from(&mut self, other: &Self) {
        let end = self.end();
        self.waiting
            .extend(other.staged_files().filter(|(mark, _)| *mark >= end).map(|(_, file)| file.clone()));
    }
}
