//! Event time and processing time, and the two mechanisms built on them. A *watermark* says that no earlier record is
//! still expected; a *timer* fires when the watermark, or the wall clock, reaches its instant.
//!
//! `timer` and `watermark` are data structures with no threads and no I/O. The caller passes them the time, which it
//! reads from a [`WallClock`], so the simulator runs the same code as a real job.
//!
//! May import: `util`.

mod clock;
mod instant;
#[cfg(any(test, feature = "testing"))]
mod manual_clock;

pub mod rfc3339;

pub(crate) mod element;
pub(crate) mod elements;

pub(crate) mod timer;
pub(crate) mod watermark;

pub(crate) use clock::{SystemClock, WallClock};
pub use instant::{Epoch, EventTime, ProcessingTime, TimeDomain, TimerTime};
pub(crate) use instant::{sealed, whole_millis};
#[cfg(any(test, feature = "testing"))]
pub(crate) use manual_clock::ManualClock;
