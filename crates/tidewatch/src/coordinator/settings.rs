//! The settings that the job builder gives to a run.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use super::budget::default_memory_bytes;
use super::restarts::Restarts;
use super::stop::Stop;
use crate::checkpoint::{Checkpoints, Manifest};
use crate::notice::Notifier;
use crate::util::tuning::Tuning;
use crate::worker::KeyQueries;

pub(crate) struct Settings {
    pub(crate) checkpoints: Option<Checkpoints>,
    /// How many workers this process may run.
    pub(crate) threads: usize,
    pub(crate) epoch_length: Duration,
    pub(crate) memory_bytes: Option<usize>,
    /// Whether the job stops when its keys' index outgrows the memory. Off in the simulator, whose budgets are tiny.
    pub(crate) limits_keys: bool,
    pub(crate) tuning: Option<Tuning>,
    pub(crate) restarts: Restarts,
    pub(crate) stop: Stop,
    pub(crate) notify: Notifier,
    pub(crate) is_observed: bool,
    pub(crate) key_queries: Arc<KeyQueries>,
    /// The run's id: random, and the same in all its attempts.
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
            key_queries: Arc::default(),
            notify: Notifier::default(),
        }
    }
}

impl Settings {
    /// The checkpoint to restore.
    pub(crate) fn latest(&self) -> Option<&Manifest> {
        self.checkpoints.as_ref()?.latest.as_ref()
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.memory_bytes.unwrap_or_else(default_memory_bytes)
    }
}

pub(crate) fn random_id() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}
