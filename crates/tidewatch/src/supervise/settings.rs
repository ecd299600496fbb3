//! How a job is to be run.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use sysinfo::{MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

use super::Restarts;
use crate::checkpoint::{Checkpoints, Manifest};
use crate::report::{Notify, notify_by_default};
use crate::tuning::Tuning;

pub(crate) struct Settings {
    pub(crate) checkpoints: Option<Checkpoints>,
    /// The workers that this process may run.
    pub(crate) threads: usize,
    pub(crate) epoch_length: Duration,
    pub(crate) memory_bytes: Option<usize>,
    /// Whether the job stops when its keys' index outgrows the memory. The simulator's tiny budgets could hold none.
    pub(crate) limits_keys: bool,
    pub(crate) tuning: Option<Tuning>,
    pub(crate) restarts: Restarts,
    pub(crate) stop: Stop,
    pub(crate) notify: Notify,
    pub(crate) is_observed: bool,
    /// Random, and the same through restarts.
    pub(crate) run: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            checkpoints: None,
            threads: 1,
            epoch_length: Duration::from_secs(1),
            memory_bytes: None,
            limits_keys: true,
            tuning: None,
            restarts: Restarts::default(),
            stop: Stop::default(),
            run: random_id(),
            is_observed: false,
            notify: Arc::new(notify_by_default),
        }
    }
}

impl Settings {
    /// The checkpoint to go on from.
    pub(crate) fn latest(&self) -> Option<&Manifest> {
        self.checkpoints.as_ref()?.latest.as_ref()
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.memory_bytes.unwrap_or_else(default_memory_bytes)
    }
}

/// Half of the machine's or the container's memory, which leaves the rest to the page cache.
pub(crate) fn default_memory_bytes() -> usize {
    memory_limit().and_then(|limit| usize::try_from(limit / 2).ok()).unwrap_or(512 << 20)
}

/// A fifth of the budget is left for batches and buffers.
pub(crate) fn state_share(budget_bytes: usize) -> usize {
    budget_bytes / 5 * 4
}

pub(crate) fn random_id() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

fn memory_limit() -> Option<u64> {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let (mut system, pid) = (System::new_with_specifics(ram).ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let containers =
        system.process(pid).and_then(Process::cgroup_limits).into_iter().chain(system.cgroup_limits());
    containers
        .map(|limits| limits.total_memory)
        .chain([system.total_memory()])
        .filter(|&bytes| bytes > 0)
        .min()
}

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

    /// Whether it has been requested.
    pub fn is_requested(&self) -> bool {
        self.0.load(Relaxed)
    }
}
