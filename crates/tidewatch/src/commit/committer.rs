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

    pub(crate) fn sinks(&self) -> impl Iterator<Item = &str> {
        self.queues().map(|(sink, _)| sink)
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
                guarded(|| queue.finish(self.folder.is_some())).map_err(|error| error.in_operator(id))?;
            } else if let bytes @ 1.. = queue.waiting_bytes() {
                self.notify.send(format!(
                    "`{id}` has not taken all its output. The last {bytes} bytes wait in the state, and the next run sends them."
                ));
            }
        }
        Ok(())
    }

    /// Returns whether there was anything to publish.
    pub(crate) fn publish_for(&self, sink: &str, go_on: impl Fn() -> bool) -> Result<bool, Error> {
        let (Some(folder), Some(queue)) = (&self.folder, self.queues.get(sink)) else {
            return Ok(false);
        };
        guarded(|| queue.publish_some(folder, go_on)).map_err(|error| error.in_operator(sink))
    }

    /// The same, for each sink in turn.
    pub(crate) fn publish_some(&self, go_on: impl Fn() -> bool) -> Result<bool, Error> {
        self.sinks().try_fold(false, |any, sink| Ok(self.publish_for(sink, &go_on)? | any))
    }

    /// Ends every publisher's pauses.
    pub(crate) fn halt(&self) {
        self.halted.store(true, Relaxed);
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.halted.load(Relaxed)
    }
}
