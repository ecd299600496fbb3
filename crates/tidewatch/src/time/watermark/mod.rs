//! Watermarks: made for each partition, merged across inputs, and used to pace partitions.

mod lead;
mod live;
mod strategy;
mod valve;

pub(crate) use lead::Lead;
pub(crate) use live::{ClockStep, LiveClock, LiveSettings, LiveState, Others, Progress, StepDetector};
pub use strategy::{Stall, WatermarkGenerator, Watermarks};
pub(crate) use valve::Valve;
