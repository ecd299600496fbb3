//! Formats instants for output.

use std::cell::Cell;
use std::fmt;

use tidewatch::EventTime;

const DAY_MS: u64 = 86_400_000;
const YEAR_0_MS: i64 = -62_167_219_200_000;
const YEAR_10000_MS: i64 = 253_402_300_800_000;

/// An instant in UTC with milliseconds, such as `2026-03-01T10:30:00.000Z`, kept within the years 0 to 9999.
///
/// Nearly every output line has three or four, so they are put together from tables, eight bytes at a time.
#[derive(Clone, Copy)]
pub struct UtcText {
    /// When its day began.
    day_unix_ms: i64,
    words: [u64; 3],
}

/// A table whose entry for each `number` is `entry`.
macro_rules! table {
    (|$number:ident| $entry:expr) => {{
        let (mut table, mut $number) = ([0; _], 0);
        while ($number as usize) < table.len() {
            table[$number as usize] = $entry;
            $number += 1;
        }
        table
    }};
}

/// By the minute of the day, the second, and the millisecond: their text, at its place in its word.
static MINUTES: [u64; 1440] = table!(|n| word(b"\0\0T00:00") | two_digits(n / 60, 3) | two_digits(n % 60, 6));
static SECONDS: [u32; 60] = table!(|n| (word(b":00.\0\0\0\0") | two_digits(n, 1)) as u32);
static MILLIS: [u32; 1000] =
    table!(|n| (word(b"000Z\0\0\0\0") | two_digits(n / 10, 0) | two_digits(n % 10, 1)) as u32);

thread_local! {
    /// The last date that was worked out. Lines come roughly in order of time, so the next is mostly on that day.
    static LAST_DAY: Cell<UtcText> = const { Cell::new(UtcText::start_of_day(0)) };
}

impl UtcText {
    /// Formats an instant.
    #[inline(always)]
    pub fn of(time: EventTime) -> Self {
        LAST_DAY.get().on_same_day(time).unwrap_or_else(|| {
            let text = Self::of_any_day(time);
            LAST_DAY.set(text);
            text
        })
    }

    /// Formats an instant, reusing the date of `known` if it is the same. One line's times are mostly on one day.
    #[inline(always)]
    pub fn near(time: EventTime, known: Self) -> Self {
        known.on_same_day(time).unwrap_or_else(|| Self::of_any_day(time))
    }

    #[inline(always)]
    fn on_same_day(self, time: EventTime) -> Option<Self> {
        let of_day = time.unix_millis().wrapping_sub(self.day_unix_ms) as u64;
        (of_day < DAY_MS).then(|| self.at(of_day as u32))
    }

    #[inline(never)]
    fn of_any_day(time: EventTime) -> Self {
        let ms = time.unix_millis().clamp(YEAR_0_MS, YEAR_10000_MS - 1).abs_diff(YEAR_0_MS);
        Self::start_of_day((ms / DAY_MS) as u32).at((ms % DAY_MS) as u32)
    }

    /// Only the date is filled in.
    const fn start_of_day(days_since_year_0: u32) -> Self {
        let (year, month, day) = date(days_since_year_0);
        let year_and_month = two_digits(year / 100, 0) | two_digits(year % 100, 2) | two_digits(month, 5);
        Self {
            day_unix_ms: YEAR_0_MS + days_since_year_0 as i64 * DAY_MS as i64,
            words: [word(b"0000-00-") | year_and_month, word(b"00\0\0\0\0\0\0") | two_digits(day, 0), 0],
        }
    }

    /// Another time on the same day.
    #[inline(always)]
    fn at(self, of_day_ms: u32) -> Self {
        let (minute, of_minute) = (of_day_ms as usize / 60_000, of_day_ms as usize % 60_000);
        let second = u64::from(SECONDS[of_minute / 1000]) | u64::from(MILLIS[of_minute % 1000]) << 32;
        Self { words: [self.words[0], self.words[1] & 0xFFFF | MINUTES[minute], second], ..self }
    }

    /// The text.
    #[inline(always)]
    pub fn bytes(&self) -> [u8; 24] {
        let mut bytes = [0; 24];
        bytes.copy_from_slice(self.words.map(u64::to_le_bytes).as_flattened());
        bytes
    }
}

const fn word(template: &[u8; 8]) -> u64 {
    u64::from_le_bytes(*template)
}

/// A number below 100 as two digits' values, `at` bytes into a word.
const fn two_digits(number: u32, at: u32) -> u64 {
    (((number / 10) | (number % 10) << 8) as u64) << (8 * at)
}

/// The year, month and day. The calendar repeats every 400 years, and is regular if years begin in March.
const fn date(days_since_year_0: u32) -> (u32, u32, u32) {
    const DAYS_IN_400_YEARS: u32 = 146_097;
    let quarter_days = 4 * (days_since_year_0 + DAYS_IN_400_YEARS - 60) + 3;
    let (century, in_century) = (quarter_days / DAYS_IN_400_YEARS, (quarter_days % DAYS_IN_400_YEARS) | 3);
    let (year, since_march) = (century * 100 + in_century / 1461, in_century % 1461 / 4);
    let (month, day) = ((5 * since_march + 2) / 153, (5 * since_march + 2) % 153 / 5 + 1);
    if month < 10 { (year - 400, month + 3, day) } else { (year - 399, month - 9, day) }
}

impl fmt::Display for UtcText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&self.bytes()))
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
        let (known, at) = (UtcText::of(EventTime::from_unix_millis(0)), EventTime::from_unix_millis);
        for millis in
            (-100_000_000..100_000_000).step_by(997).chain([-1, 86_399_999, 86_400_000, i64::MIN, i64::MAX])
        {
            assert_eq!(UtcText::near(at(millis), known).bytes(), UtcText::of_any_day(at(millis)).bytes());
        }
        assert_eq!(text(i64::MIN), "0000-01-01T00:00:00.000Z");
        assert_eq!(text(i64::MAX), "9999-12-31T23:59:59.999Z");
    }
}
