//! What is learnt about a finite input before any outcome is decided.
//!
//! A quick pass notes each block's earliest and latest time. That gives an exact watermark, whatever order the
//! records are in. Then as few blocks as possible are parsed in full, latest first, to find where the clock stops
//! and to check that the options fit.

mod catalog;
mod clock_stop;
mod compounds;
mod due_days;
mod mismatch;
mod scan;
mod span;
mod threads;
mod validate;

pub(crate) use catalog::{Block, Catalog, Input, Part};
pub(crate) use clock_stop::ClockStopFinder;
pub use clock_stop::{ClockStop, StopReason};
pub(crate) use compounds::{CompoundCheck, check_conditions};
pub(crate) use due_days::{DueDayCheck, detect_due_days};
pub(crate) use mismatch::{check_table, not_in_table};
pub(crate) use scan::scan;
pub(crate) use validate::validate;
