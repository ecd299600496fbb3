//! Times and durations as people write them.

mod calendar;
mod compact_dates;
mod date_order;
mod duration;
mod number;
mod reader;
mod utc_text;
mod year;

pub use calendar::are_date_and_clock;
pub use compact_dates::compact_date_hint;
pub use date_order::{DateOrder, DateOrderDetector};
pub use duration::parse_duration;
pub use reader::{LocalTime, ParsedTime, TimeError, TimeParser, is_null, is_placeholder, is_zero};
pub use utc_text::UtcText;
pub use year::{YearWindow, YearlessDays};
