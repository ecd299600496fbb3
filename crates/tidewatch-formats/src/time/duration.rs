//! Durations such as `1h30m`.
//!
//! jiff's parser is not used: it reads a time of day, `10:30:00`, as a duration, and refuses `1.5d`.

use std::time::Duration;

const HOW: &str = "write a duration with its unit, such as 500ms, 30s, 30m, 1h30m, 1.5h or 7d";

/// Reads a duration such as `500ms`, `1h30m`, `1.5h` or `7 days`, to the millisecond.
///
/// # Errors
/// With advice, for anything else. A bare number is refused, because its unit would be a guess.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let (mut rest, mut total_ms) = (text.trim(), 0_u64);
    loop {
        let (number, after) = split_while(rest, |c| c.is_ascii_digit() || c == '.');
        let (unit, after) = split_while(after.trim_start(), |c| c.is_ascii_alphabetic());
        let part_ms = unit_ms(unit).and_then(|unit_ms| scale(number, unit_ms)).ok_or(HOW)?;
        total_ms = total_ms.checked_add(part_ms).ok_or(HOW)?;
        rest = after.trim_start();
        if rest.is_empty() {
            return Ok(Duration::from_millis(total_ms));
        }
    }
}

/// Whether a duration has days or weeks among its units.
pub fn is_in_days(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit_ms(unit) >= unit_ms("d"))
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn unit_ms(unit: &str) -> Option<u64> {
    // To many people a capital M is a month.
    Some(match (unit != "M").then(|| unit.to_ascii_lowercase())?.as_str() {
        "ms" | "millisecond" | "milliseconds" => 1,
        "s" | "sec" | "secs" | "second" | "seconds" => 1_000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => 86_400_000,
        "w" | "week" | "weeks" => 604_800_000,
        _ => return None,
    })
}

/// Multiplies in integers, because 1.1 hours in floating point would be a millisecond off.
fn scale(number: &str, unit_ms: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(unit_ms.into())? / divisor).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_add_up_exactly() {
        let cases = [
            ("500ms", 500),
            ("0s", 0),
            ("1h30m", 5_400_000),
            ("1.1h", 3_960_000),
            (" 1 day 1 S", 86_401_000),
        ];
        for (text, millis) in cases {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn anything_unclear_is_refused() {
        for text in ["", "30", "m", "-5m", "1h30", "1M", "1.2.3s", "10:30:00", "99999999999999999999d", "5é"]
        {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
