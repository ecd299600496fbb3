//! Watermarks. `strategy` generates them for each partition, `live` does so for sources that never end, `valve` merges
//! those of several inputs, and `drift` measures how far a partition is ahead, for watermark alignment.

mod drift;
mod live;
mod strategy;
mod valve;

pub(crate) use drift::DriftCounter;
pub(crate) use live::{
    ClockStep, CombinedProgress, LiveClock, LiveProgress, LiveSettings, LiveState, StepDetector,
};
pub use strategy::{Stall, WatermarkGenerator, Watermarks};
pub(crate) use valve::Valve;
