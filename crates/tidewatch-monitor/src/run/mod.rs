//! A monitor from its options to its summary.

mod forecast;
mod idle;
mod job;
mod monitor;

pub use forecast::{Forecast, forecast};
pub use job::{Prepared, Streams};
pub use monitor::Monitor;
