//! How the output spells an instant.

use std::fmt;

use jiff::SignedDuration;
use tidewatch::EventTime;

use super::UNIX_EPOCH;

const DAY_MS: i64 = 86_400_000;
const YEAR_0_MS: i64 = -62_167_219_200_000;
const YEAR_10000_MS: i64 = 253_402_300_800_000;

/// An instant in UTC with milliseconds, such as `2026-03-01T10:30:00.000Z`, kept within the years 0 to 9999.
pub struct UtcText([u8; 24]);

impl UtcText {
    /// Spells an instant.
    #[inline]
    pub fn of(time: EventTime) -> Self {
        let millis = time.unix_millis().clamp(YEAR_0_MS, YEAR_10000_MS - 1);
        let date =
            UNIX_EPOCH.date().saturating_add(SignedDuration::from_hours(millis.div_euclid(DAY_MS) * 24));
        let (year, of_day) = (date.year() as u32, millis.rem_euclid(DAY_MS) as u32);
        let seconds = of_day / 1000;
        let mut text = *b"0000-00-00T00:00:00.000Z";
        let mut put = |at: usize, pair: u32| {
            text[at] += (pair / 10) as u8;
            text[at + 1] += (pair % 10) as u8;
        };
        put(0, year / 100);
        put(2, year % 100);
        put(5, date.month() as u32);
        put(8, date.day() as u32);
        put(11, seconds / 3600);
        put(14, seconds / 60 % 60);
        put(17, seconds % 60);
        put(20, of_day % 1000 / 10);
        text[22] += (of_day % 10) as u8;
        Self(text)
    }

    pub(crate) fn as_bytes(&self) -> &[u8; 24] {
        &self.0
    }
}

impl fmt::Display for UtcText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_jiff_and_clamps_the_extremes() {
        let text = |millis| UtcText::of(EventTime::from_unix_millis(millis)).to_string();
        for millis in (-4_000_000_000_000..8_000_000_000_000).step_by(999_999_937) {
            assert_eq!(text(millis), format!("{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap()));
        }
        assert_eq!(text(i64::MIN), "0000-01-01T00:00:00.000Z");
        assert_eq!(text(i64::MAX), "9999-12-31T23:59:59.999Z");
    }
}
