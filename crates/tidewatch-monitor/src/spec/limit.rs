//! A duration that may be counted in working hours.

use std::str::FromStr;
use std::time::Duration;

use tidewatch_formats::time::{is_in_days, parse_duration};

/// A limit, or the time left of one.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub(crate) length: Duration,
    /// Whether it was written in days or weeks, whose length in working hours would be a guess.
    pub(crate) is_in_days: bool,
}

impl Limit {
    /// Why a limit in days is refused. It follows the option's name or the value.
    pub(crate) const AMBIGUOUS_DAYS: &str =
        "is in days, which with --hours could mean working days or 24 hours each: write it in hours";
}

impl From<Duration> for Limit {
    fn from(length: Duration) -> Self {
        Self { length, is_in_days: false }
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self { length: parse_duration(text)?, is_in_days: is_in_days(text) })
    }
}
