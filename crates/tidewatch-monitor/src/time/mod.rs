//! Times and durations as people write them.

mod calendar;
mod date_order;
mod disguise;
mod duration;
mod number;
mod reader;
mod steps;
mod utc_text;
mod year;

pub(crate) use calendar::are_date_and_clock;
pub(crate) use date_order::{DateEvidence, DateOrder};
pub(crate) use disguise::disguise;
pub use duration::parse_duration;
pub(crate) use reader::{LocalTime, Stamp, TimeError, TimeReader, is_empty, is_placeholder, is_zero};
pub(crate) use steps::Step;
pub use utc_text::UtcText;
pub(crate) use year::{DaysSeen, YearWindow};
