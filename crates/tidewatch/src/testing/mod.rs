//! Tests with no threads, and with a clock and watermarks that move only when told to. It needs the feature `testing`,
//! which is on by default.
//!
//! | To test | Use |
//! |---|---|
//! | One [`ProcessFunction`](crate::ProcessFunction) | [`Harness`] |
//! | One [`KeyedProcessFunction`](crate::KeyedProcessFunction), looking at its state and timers | [`KeyedHarness`] |
//! | Any function or job, step by step and through restarts | [`JobHarness`] |
//! | A job under random crashes and a failing disk | [`Simulation`] |
//! | A timeout rule under producers that stall, lag and have wrong clocks | [`LiveSimulation`] |
//!
//! A harness drives the same operator that a job does. Keyed records also pass through the codec, so a type that
//! can't be serialized fails here.
//!
//! ```
//! use std::time::Duration;
//! use tidewatch::testing::KeyedHarness;
//! use tidewatch::{Context, EventTime, KeyedProcessFunction, Result, Timer};
//!
//! struct Reminder;
//!
//! impl KeyedProcessFunction for Reminder {
//!     type Key = String;
//!     type In = ();
//!     type Out = String;
//!     type State = ();
//!
//!     fn process_element(&self, _: (), _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
//!         cx.register_timer(cx.timestamp() + Duration::from_secs(1));
//!         Ok(())
//!     }
//!
//!     fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
//!         cx.collect(cx.key().clone());
//!         Ok(())
//!     }
//! }
//!
//! let at = EventTime::from_unix_millis;
//! let mut harness = KeyedHarness::new(Reminder)?;
//! harness.process("a".to_owned(), at(0), ())?;
//! harness.advance_watermark(at(999))?;
//! assert_eq!(harness.take_output(), []);
//! harness.advance_watermark(at(1000))?;
//! assert_eq!(harness.take_output(), [(at(1000), "a".to_owned())]);
//! # Ok::<(), tidewatch::Error>(())
//! ```

// May import: `job`, `coordinator`, `worker`, `metrics`, `checkpoint`, `operator`, `api`, `state`, `time`, `codec`, `util`. No other module imports this one.

mod connectors;
mod disk;
mod driver;
#[cfg(test)]
mod inbox_log_tests;
mod job;
mod keyed;
mod process;
mod rng;
mod simulation;
mod unkeyed;

pub use connectors::{Input, Output};
pub use job::JobHarness;
pub use keyed::KeyedHarness;
pub use simulation::{
    CaseEvent, Divergence, LiveLimits, LiveSimulation, LiveStats, Simulation, SimulationStats, World,
};
pub use unkeyed::Harness;

use crate::api::function::SideOutput;

/// A side output handle for a function under test, which has no job to get one from.
///
/// Handles with the same name are the same output.
pub const fn side_output<T>(name: &'static str) -> SideOutput<T> {
    SideOutput::new(name)
}

/// The same as [`side_output`], for a function whose handle comes from [`Job::side_output_named`](crate::Job::side_output_named).
pub fn side_output_named<T>(name: &str) -> SideOutput<T, std::sync::Arc<str>> {
    SideOutput::new(name.into())
}
