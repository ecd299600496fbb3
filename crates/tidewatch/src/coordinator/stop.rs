//! Ending a job before its input does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Asks a job to stop, from any thread. Clones ask the same job.
///
/// The job takes a last checkpoint, if it has checkpoints, and fires no timers that were not due. Its
/// [`Report`](crate::Report) then says that it was stopped.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// A stop that has not been requested.
    pub fn new() -> Self {
        Self::default()
    }

    /// A stop that SIGINT or SIGTERM requests. A second such signal ends the process at once.
    ///
    /// This takes over both signals for the rest of the process's life.
    ///
    /// # Errors
    /// If the handlers can't be installed.
    pub fn on_signals() -> std::io::Result<Self> {
        let stop = Self::new();
        for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&stop.0))?;
            signal_hook::flag::register(signal, Arc::clone(&stop.0))?;
        }
        Ok(stop)
    }

    /// Asks the job to stop, and returns at once.
    pub fn request(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether the stop has been requested.
    pub fn is_requested(&self) -> bool {
        self.0.load(Relaxed)
    }
}
