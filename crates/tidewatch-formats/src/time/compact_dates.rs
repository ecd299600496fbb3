//! Recognises numbers that would be misread as Unix times of the 1970s, such as `202603011000`.

use std::ops::Range;

const DAYS_1990_TO_2099: Range<i64> = 32_874..73_051;
const MINUTES_1990_TO_2099: Range<i64> = 199_001_010_000..209_912_312_360;

/// Advice for the user if all these times, read as Unix milliseconds, look like dates of another form.
#[inline]
pub fn compact_date_hint(times: &[i64]) -> Option<String> {
    let fractional = times.iter().find(|&millis| millis % 1000 != 0);
    match (fractional, times.first()) {
        (Some(millis), _) if times.iter().all(|millis| DAYS_1990_TO_2099.contains(&(millis / 1000))) => {
            Some(format!(
                "times such as {:.3} look like a spreadsheet's day numbers: format the column as dates and export it again, \
             or give --time-format %s if they are seconds",
                *millis as f64 / 1000.0
            ))
        }
        (_, Some(number)) if times.iter().all(|it| MINUTES_1990_TO_2099.contains(it) && it % 100 < 60) => {
            Some(format!(
                "times such as {number} look like dates with no seconds: give --time-format %Y%m%d%H%M, \
             or --time-format %s if they are Unix times"
            ))
        }
        (_, Some(number)) if times.iter().all(|&it| spells_a_short_date(it)) => Some(format!(
            "times such as {number} look like dates with a two-digit year: give --time-format %y%m%d%H%M%S, \
             or --time-format %s if they are Unix times"
        )),
        _ => None,
    }
}

/// Such as `260301100000`.
fn spells_a_short_date(number: i64) -> bool {
    let pairs = [10..100, 1..13, 1..32, 0..24, 0..60, 0..60].into_iter().rev();
    number < 1_000_000_000_000
        && pairs.zip(0..).all(|(range, place)| range.contains(&(number / 100_i64.pow(place) % 100)))
}
