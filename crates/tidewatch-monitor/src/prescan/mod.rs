//! The prescan: a quick pass over a finite input before any outcome is decided.
//!
//! [`scan()`] cuts the input into blocks, and finds each block's earliest and latest time without classifying its records.
//! Read in order of their earliest time, the blocks give an exact watermark, so no record is late whatever order the
//! file is in. [`validate()`] then parses as few blocks as it can, to check that the options fit and to find where the
//! clock stops.
//!
//! May import: `error`, `event`, `spec`, `watch`, `input`, `decode`, `infer`.

mod catalog;
mod clock_stop;
mod mismatch;
mod scan;
mod span;
mod validate;

use std::thread;

pub(crate) use catalog::{Catalog, Input};
pub(crate) use clock_stop::ClockStopFinder;
pub use clock_stop::{ClockStop, StopReason};
pub(crate) use scan::scan;
pub(crate) use validate::validate;

use crate::error::Result;

/// Runs `work` on each thread, the calling one included. Returns all the results, or the first error.
fn on_threads<T: Send>(threads: usize, work: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
    thread::scope(|scope| {
        // The threads take their work from a shared queue, so it still gets done if some can't be started.
        let helpers: Vec<_> =
            (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, &work)).collect();
        let own = work();
        let theirs =
            helpers.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        [own].into_iter().chain(theirs).collect()
    })
}
