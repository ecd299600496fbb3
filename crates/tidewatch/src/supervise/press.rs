//! Publishes committed output. It is apart from the supervisor because it may block for long.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::checkpoint::StateFolder;
use crate::error::{Error, Result, guarded};
use crate::task::Launch;

#[derive(Clone)]
pub(crate) struct Press {
    pub(super) launch: Arc<Launch>,
    pub(super) folder: Option<StateFolder>,
    pub(super) halted: Arc<AtomicBool>,
}

impl Press {
    pub(crate) fn sinks(&self) -> impl Iterator<Item = &str> {
        self.launch.outlets.keys().map(String::as_str)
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
