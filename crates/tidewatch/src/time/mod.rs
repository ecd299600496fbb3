//! Time.

mod clock;
mod instant;

pub(crate) mod timer;
pub(crate) mod watermark;

pub(crate) use clock::{Clock, ManualClock, SystemClock};
pub use instant::{Epoch, EventTime, ProcessingTime, TimeDomain, TimerTime};
pub(crate) use instant::{sealed, whole_millis};
