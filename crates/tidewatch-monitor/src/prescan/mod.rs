//! The prescan: a quick pass over a finite input before any outcome is decided.
//!
//! [`scan()`] cuts the input into blocks, and finds each block's earliest and latest time without parsing its records.
//! Read in order of their earliest time, the blocks give an exact watermark, so no record is late whatever order the
//! file is in. [`validate()`] then parses as few blocks as it can, to check that the options fit and to find where the
//! clock stops.
//!
//! May import: `error`, `event`, `watch`, `input`, `decode`, `infer`.

mod catalog;
mod clock_stop;
mod mismatch;
mod scan;
mod span;
mod threads;
mod validate;

pub(crate) use catalog::{Catalog, Input};
pub(crate) use clock_stop::ClockStopFinder;
pub use clock_stop::{ClockStop, StopReason};
pub(crate) use scan::scan;
pub(crate) use validate::validate;
