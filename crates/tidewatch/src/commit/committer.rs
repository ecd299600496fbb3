//! Publishes committed output. It is apart from the supervisor because it may block for long.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::queue::{CommitQueue, CommitQueues};
use crate::checkpoint::StateFolder;
use crate::error::{Error, Result, guarded};
use crate::notice::Notifier;

#[derive(Clone)]
pub(crate) struct SinkCommitter {
    pub(crate) queues: CommitQueues,
    /// `None` in a job with no checkpoints.
    pub(crate) folder: Option<StateFolder>,
    pub(crate) notify: Notifier,
    /// Set once publishing is given up for this run.
    pub(crate) halted: Arc<AtomicBool>,
}

impl SinkCommitter {
    /// Those whose targets this process writes.
    pub(crate) fn queues(&self) -> impl Iterator<Item = (&str, &CommitQueue)> {
        self.queues.iter().filter(|(_, it)| it.has_target()).map(|(sink, it)| (sink.as_str(), &**it))
    }

    pub(crate) fn has_unpublished_output(&self) -> bool {
        self.queues().any(|(_, queue)| queue.has_work())
    }

    /// Why a target ends the job, if one does. The job stops at a checkpoint first, which keeps what the target refused.
    pub(crate) fn failure(&self) -> Option<Error> {
        self.queues().find_map(|(id, queue)| Some(Error::new(queue.failure()?.to_error()).in_operator(id)))
    }

    /// Tells of output that is left. If the targets are `complete`, it syncs them, which makes a file that got nothing.
    pub(crate) fn close(&self, complete: bool) -> Result<(), Error> {
        for (id, queue) in self.queues() {
            if complete && queue.failure().is_none() {
                guarded(|| queue.finish()).map_err(|error| error.in_operator(id))?;
            } else if let bytes @ 1.. = queue.waiting_bytes() {
                self.notify.send(format!(
                    "`{id}` has not taken all its output. The last {bytes} bytes wait in the state, and the next run sends them."
                ));
            }
        }
        Ok(())
    }

    /// Returns whether there was anything to publish.
    pub(super) fn commit_for(&self, sink: &str, may_continue: impl Fn() -> bool) -> Result<bool, Error> {
        let Some((folder, queue)) = self.folder.as_ref().zip(self.queues.get(sink)) else { return Ok(false) };
        guarded(|| queue.commit_some(folder, may_continue)).map_err(|error| error.in_operator(sink))
    }

    /// The same, for each sink in turn.
    pub(crate) fn publish_some(&self, may_continue: impl Fn() -> bool) -> Result<bool, Error> {
        self.queues().try_fold(false, |any, (sink, _)| Ok(self.commit_for(sink, &may_continue)? | any))
    }

    /// Ends every publisher's pauses.
    pub(super) fn halt(&self) {
        self.halted.store(true, Relaxed);
    }

    pub(super) fn is_halted(&self) -> bool {
        self.halted.load(Relaxed)
    }
}
