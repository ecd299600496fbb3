//! A monitor from its options to its summary.

mod idle;
mod job;
mod monitor;

pub use job::{Streams, Surveyed};
pub use monitor::Monitor;
