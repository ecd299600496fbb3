//! Formats instants for output.

use std::fmt;

use tidewatch::EventTime;

const DAY_MS: u64 = 86_400_000;
const YEAR_0_MS: i64 = -62_167_219_200_000;
const YEAR_10000_MS: i64 = 253_402_300_800_000;

/// An instant in UTC with milliseconds, such as `2026-03-01T10:30:00.000Z`, kept within the years 0 to 9999.
///
/// Nearly every output line has three or four, so they are put together in registers, eight bytes at a time.
#[derive(Clone, Copy)]
pub struct UtcText {
    since_year_0_ms: u64,
    words: [u64; 3],
}

impl UtcText {
    /// Formats an instant.
    #[inline]
    pub fn of(time: EventTime) -> Self {
        Self::near(time, None)
    }

    /// Formats an instant, reusing the date of `known` if it is the same. One line's times are mostly on one day.
    #[inline(always)]
    pub fn near(time: EventTime, known: Option<Self>) -> Self {
        let since_year_0_ms = time.unix_millis().clamp(YEAR_0_MS, YEAR_10000_MS - 1).abs_diff(YEAR_0_MS);
        let days = since_year_0_ms / DAY_MS;
        let (year_and_month, day) = match known {
            Some(known) if known.since_year_0_ms == since_year_0_ms => return known,
            Some(known) if known.since_year_0_ms / DAY_MS == days => {
                (known.words[0], known.words[1] & 0xFFFF)
            }
            _ => date_words(days as u32),
        };
        let of_day = (since_year_0_ms % DAY_MS) as u32;
        let (minutes, of_minute) = (of_day / 60_000, of_day % 60_000);
        let hour_and_minute = word(b"\0\0T00:00") | two_digits(minutes / 60, 3) | two_digits(minutes % 60, 6);
        let seconds = two_digits(of_minute / 1000, 1)
            | two_digits(of_minute % 1000 / 10, 4)
            | two_digits(of_minute % 10, 5);
        Self { since_year_0_ms, words: [year_and_month, day | hour_and_minute, word(b":00.000Z") | seconds] }
    }

    /// Appends the 24 bytes of text.
    #[inline]
    pub fn push_to(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.words.map(u64::to_le_bytes).as_flattened());
    }
}

const fn word(template: &[u8; 8]) -> u64 {
    u64::from_le_bytes(*template)
}

/// A number below 100 as two digits' values, `at` bytes into a word.
#[inline(always)]
fn two_digits(number: u32, at: u32) -> u64 {
    u64::from((number / 10) | (number % 10) << 8) << (8 * at)
}

fn date_words(days_since_year_0: u32) -> (u64, u64) {
    let (year, month, day) = date(days_since_year_0);
    let year_and_month = two_digits(year / 100, 0) | two_digits(year % 100, 2) | two_digits(month, 5);
    (word(b"0000-00-") | year_and_month, word(b"00\0\0\0\0\0\0") | two_digits(day, 0))
}

/// The year, month and day. The calendar repeats every 400 years, and is regular if years begin in March.
#[inline]
fn date(days_since_year_0: u32) -> (u32, u32, u32) {
    const DAYS_IN_400_YEARS: u32 = 146_097;
    let quarter_days = 4 * (days_since_year_0 + DAYS_IN_400_YEARS - 60) + 3;
    let (century, in_century) = (quarter_days / DAYS_IN_400_YEARS, (quarter_days % DAYS_IN_400_YEARS) | 3);
    let (year, since_march) = (century * 100 + in_century / 1461, in_century % 1461 / 4);
    let (month, day) = ((5 * since_march + 2) / 153, (5 * since_march + 2) % 153 / 5 + 1);
    if month < 10 { (year - 400, month + 3, day) } else { (year - 399, month - 9, day) }
}

impl fmt::Display for UtcText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(self.words.map(u64::to_le_bytes).as_flattened()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_jiff_and_clamps_the_extremes() {
        let text = |millis| UtcText::of(EventTime::from_unix_millis(millis)).to_string();
        for millis in (-4_000_000_000_000..14_000_000_000_000).step_by(86_399_989) {
            assert_eq!(text(millis), format!("{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap()));
        }
        assert_eq!(text(i64::MIN), "0000-01-01T00:00:00.000Z");
        assert_eq!(text(i64::MAX), "9999-12-31T23:59:59.999Z");
    }
}
