//! What is learnt about a finite input before any outcome is decided.
//!
//! A quick pass notes each block's earliest and latest time. That gives an exact watermark, whatever order the
//! records are in. Then as few blocks as possible are parsed in full, latest first, to find where the clock stops
//! and to check that the options fit.

mod catalog;
mod compounds;
mod due_days;
mod examine;
mod leaders;
mod misfit;
mod scan;
mod span;
mod threads;

pub(crate) use catalog::{Block, Catalog, Input, Part};
pub(crate) use compounds::{Compounds, check_conditions};
pub(crate) use due_days::{DueDays, settle_due_days};
pub(crate) use examine::examine;
pub(crate) use leaders::Leaders;
pub(crate) use misfit::{check_table, not_in_table};
pub(crate) use scan::scan;
