//! What a task records about itself, for `observe` to gather and show.
//!
//! A worker can't be read from outside while it runs, so each task copies its figures into a `TaskMetrics` between
//! steps. The exception is the `CallbackProbe`, which uses atomics so that a stuck callback can still be named. `view`
//! turns stored keys and records into JSON, for a running job and for a checkpoint alike.
//!
//! May import: `state`, `time`, `codec`, `util`.

mod hot_keys;
mod partition;
mod probe;
mod renewals;
mod sampler;
mod task;
pub(crate) mod view;

pub use hot_keys::HotKey;
pub(crate) use hot_keys::{HotKeySampler, KeyCounts};
pub use partition::{PartitionState, PartitionStatus};
pub(crate) use probe::CallbackProbe;
pub use renewals::EndlessTimer;
pub(crate) use renewals::RenewalWatch;
pub use sampler::Note;
pub(crate) use sampler::{EventKind, EventSampler, key_text};
pub(crate) use task::{KeyInspector, KeyLookup, KeyedMetrics, MAX_SHOWN, TaskMetrics};
