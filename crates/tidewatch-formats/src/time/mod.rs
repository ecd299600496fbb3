//! Times and durations as people write them.
//!
//! A [`TimeParser`] reads Unix times, the usual date spellings, and a `strftime` format. Two things can't be read from
//! one value: the order in `01/03/2026`, and the year of `Mar 1 09:00`. A first pass collects those errors in a
//! [`DateOrderDetector`] and [`YearlessDays`], and gives the parser what they infer. A [`TimeReader`] gives the parser's
//! results much faster for a run of similar values.
//!
//! May import: `error`, `simd`, `text`.

mod calendar;
mod compact_dates;
mod date_order;
mod duration;
mod number;
mod parser;
mod reader;
mod utc_text;
mod year;

pub(crate) use calendar::are_date_and_time;
pub use calendar::{MONTHS, WEEKDAYS};
pub use compact_dates::compact_date_hint;
pub use date_order::{DateOrder, DateOrderDetector, UnorderedDate};
pub use duration::{is_in_days, parse_duration};
pub use parser::{Due, LocalTime, ParsedTime, TimeError, TimeParser, is_null, is_placeholder, is_zero};
pub use reader::{TimeReader, Timestamp};
pub use utc_text::UtcText;
pub use year::{MonthDay, YearWindow, YearlessDays};
