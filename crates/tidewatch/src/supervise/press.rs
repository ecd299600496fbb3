//! Publishes committed output. It is apart from the supervisor because it may block for long.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::checkpoint::{Outlet, StateFolder};
use crate::error::{Error, Result, guarded};
use crate::task::Launch;

#[derive(Clone)]
pub(crate) struct Press {
    pub(crate) launch: Arc<Launch>,
    pub(super) folder: Option<StateFolder>,
    /// Set once publishing is given up for this run.
    pub(super) halted: Arc<AtomicBool>,
}

impl Press {
    /// Those whose targets this process writes.
    pub(super) fn outlets(&self) -> impl Iterator<Item = (&str, &Outlet)> {
        self.launch.outlets.iter().filter(|(_, it)| it.has_target()).map(|(sink, it)| (sink.as_str(), &**it))
    }

    pub(crate) fn sinks(&self) -> impl Iterator<Item = &str> {
        self.outlets().map(|(sink, _)| sink)
    }

    pub(crate) fn has_unpublished_output(&self) -> bool {
        self.outlets().any(|(_, outlet)| outlet.has_work())
    }

    /// Why a target ends the job, if one does. The job stops at a checkpoint first, which keeps what the target refused.
    pub(super) fn failure(&self) -> Option<Error> {
        self.outlets().find_map(|(id, outlet)| Some(Error::new(outlet.failure()?.to_owned()).in_operator(id)))
    }

    /// Tells of output that is left. If the targets are `complete`, it syncs them, which makes a file that got nothing.
    pub(super) fn close(&self, complete: bool) -> Result<(), Error> {
        for (id, outlet) in self.outlets() {
            if complete && outlet.failure().is_none() {
                guarded(|| outlet.finish(self.launch.checkpointing))
                    .map_err(|error| error.in_operator(id))?;
            } else if let bytes @ 1.. = outlet.waiting_bytes() {
                (self.launch.notify)(&format!(
                    "`{id}` has not taken all its output. The last {bytes} bytes wait in the state, and the next run sends them."
                ));
            }
        }
        Ok(())
    }

    /// Returns whether there was anything to publish.
    pub(crate) fn publish_for(&self, sink: &str, go_on: impl Fn() -> bool) -> Result<bool, Error> {
        let (Some(folder), Some(outlet)) = (&self.folder, self.launch.outlets.get(sink)) else {
            return Ok(false);
        };
        guarded(|| outlet.publish_some(folder, go_on)).map_err(|error| error.in_operator(sink))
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
