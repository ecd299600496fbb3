//! How the output spells an instant.

use std::fmt;

use tidewatch::EventTime;

const DAY_MS: u64 = 86_400_000;
const YEAR_0_MS: i64 = -62_167_219_200_000;
const YEAR_10000_MS: i64 = 253_402_300_800_000;

/// An instant in UTC with milliseconds, such as `2026-03-01T10:30:00.000Z`, kept within the years 0 to 9999.
///
/// Nearly every output line has three or four, so they are put together in registers, eight bytes at a time.
pub struct UtcText([u64; 3]);

impl UtcText {
    /// Spells an instant.
    #[inline]
    pub fn of(time: EventTime) -> Self {
        let since_year_0 = time.unix_millis().clamp(YEAR_0_MS, YEAR_10000_MS - 1).abs_diff(YEAR_0_MS);
        let (year, month, day) = date((since_year_0 / DAY_MS) as u32);
        let of_day = (since_year_0 % DAY_MS) as u32;
        let (seconds, millis) = (of_day / 1000, of_day % 1000);
        let word = |template: &[u8; 8], [a, b, c]: [(u32, u32); 3]| {
            let digits = |(at, pair): (u32, u32)| u64::from((pair / 10) | (pair % 10) << 8) << (8 * at);
            u64::from_le_bytes(*template) + digits(a) + digits(b) + digits(c)
        };
        Self([
            word(b"0000-00-", [(0, year / 100), (2, year % 100), (5, month)]),
            word(b"00T00:00", [(0, day), (3, seconds / 3600), (6, seconds / 60 % 60)]),
            word(b":00.000Z", [(1, seconds % 60), (4, millis / 10), (5, millis % 10)]),
        ])
    }

    #[inline]
    pub(crate) fn push_to(&self, out: &mut Vec<u8>) {
        self.0.iter().for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
    }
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
        f.pad(&String::from_utf8_lossy(self.0.map(u64::to_le_bytes).as_flattened()))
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
