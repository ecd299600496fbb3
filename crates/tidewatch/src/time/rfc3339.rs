//! Event times as RFC 3339 text, such as `2026-03-01T10:30:00Z`.
//!
//! [`EventTime`] has `parse` and [`to_rfc3339`](EventTime::to_rfc3339). For a field of a record, name this module:
//!
//! ```
//! use tidewatch::EventTime;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Order {
//!     #[serde(with = "tidewatch::rfc3339")]
//!     placed: EventTime,
//! }
//!
//! let order: Order = serde_json::from_str(r#"{"placed":"2026-03-01T11:30:00+01:00"}"#)?;
//! assert_eq!(order.placed.to_rfc3339()?, "2026-03-01T10:30:00Z");
//! # Ok::<(), tidewatch::Cause>(())
//! ```

use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serializer, de, ser};

use super::EventTime;
use crate::error::Error;
use crate::util::display::shortened;

/// Reads RFC 3339, and rounds down to a millisecond. A time with no offset is refused, since its zone is unknown.
impl FromStr for EventTime {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let time: Timestamp = text.parse().map_err(|_| {
            let text = shortened(text.to_owned(), 60);
            Error::new(format!(
                "{text:?} is not an RFC 3339 time with an offset, such as 2026-03-01T10:30:00Z"
            ))
        })?;
        Ok(Self::from_unix_millis(time.as_nanosecond().div_euclid(1_000_000) as i64))
    }
}

impl EventTime {
    /// The time in UTC, such as `2026-03-01T10:30:00.25Z`.
    ///
    /// # Errors
    /// If it is outside the years 0 to 9999, as [`MIN`](Self::MIN) is.
    pub fn to_rfc3339(self) -> Result<String, Error> {
        let text = Timestamp::from_millisecond(self.unix_millis()).ok().map(|time| time.to_string());
        text.filter(|text| !text.starts_with('-'))
            .ok_or_else(|| Error::new(format!("{self} has no form in RFC 3339")))
    }
}

/// Writes a field, for `#[serde(with = "tidewatch::rfc3339")]`.
///
/// # Errors
/// As for [`EventTime::to_rfc3339`].
pub fn serialize<S: Serializer>(time: &EventTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&time.to_rfc3339().map_err(ser::Error::custom)?)
}

/// Reads a field, for `#[serde(with = "tidewatch::rfc3339")]`.
///
/// # Errors
/// If it is not RFC 3339 text with an offset.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<EventTime, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_with_an_offset_is_read_and_any_other_is_refused() {
        let read = |text: &str| text.parse().map(EventTime::unix_millis).ok();
        assert_eq!(read("1970-01-01T01:00:00.0019+01:00"), Some(1));
        assert_eq!(read("1969-12-31 23:59:59.9999z"), Some(-1));
        assert_eq!(["1970-01-01T00:00:00", "1970-01-01", "", "0"].map(read), [None; 4]);
    }

    #[test]
    fn a_time_outside_its_years_has_no_text() {
        let written = [1_250, -70_000_000_000_000, i64::MAX]
            .map(|it| EventTime::from_unix_millis(it).to_rfc3339().ok());
        assert_eq!(written, [Some("1970-01-01T00:00:01.25Z".to_owned()), None, None]);
    }
}
