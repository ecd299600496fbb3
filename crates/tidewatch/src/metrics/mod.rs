//! Metrics.

mod partition;
mod probe;
mod sampler;
mod task;
pub(crate) mod view;

pub use partition::{PartitionState, PartitionStatus};
pub(crate) use probe::CallbackProbe;
pub use sampler::Note;
pub(crate) use sampler::{EventSampler, Topic};
pub(crate) use task::{KeyInspector, KeyLookup, KeyedMetrics, MOST_SHOWN, TaskMetrics};
