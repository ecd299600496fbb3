//! Times written as one number: Unix times, and dates with no separators.

use jiff::civil::{Date, Time};

const POWERS_OF_TEN: [u64; 8] = [10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

pub(super) enum Number {
    UnixMillis(i64),
    Compact(Date, Option<Time>),
}

/// `None` if the text is not a plain decimal number, or is too long for a time.
#[inline(always)]
pub(super) fn read(text: &[u8]) -> Option<Number> {
    let (negative, text) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
    let (mut whole, mut digits) = (0_u64, 0);
    if let Some(first_eight) = text.first_chunk().and_then(eight_digits) {
        (whole, digits) = (first_eight, 8);
        // Up to 16 digits, the last eight bytes hold the rest. Those that were read already are turned into zeros.
        if let (Some(&last), 9..=16) = (text.last_chunk(), text.len()) {
            let unread = u64::MAX << (8 * (16 - text.len()));
            let last = u64::from_le_bytes(last) & unread | u64::from_le_bytes(*b"00000000") & !unread;
            if let Some(rest) = eight_digits(&last.to_le_bytes()) {
                (whole, digits) = (whole * POWERS_OF_TEN[text.len() - 9] + rest, text.len());
            }
        }
    }
    while let Some(digit @ b'0'..=b'9') = text.get(digits) {
        whole = whole.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        digits += 1;
    }
    let fraction_ms = match &text[digits..] {
        [] => 0,
        [b'.' | b',', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => leading_millis(fraction),
        _ => return None,
    };
    if !negative && let Some(compact) = compact(whole, digits, fraction_ms) {
        return Some(compact);
    }
    let millis = match digits {
        1..=11 => whole * 1000 + u64::from(fraction_ms),
        12..=14 => whole,
        15..=17 => whole / 1000,
        18..=19 => whole / 1_000_000,
        _ => return None,
    } as i64;
    Some(Number::UnixMillis(if negative { -millis } else { millis }))
}

/// Rewrites `1.7723592001E9` as `1772359200.1`, but only if every digit of the whole part is there.
pub(super) fn without_exponent(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E'])?;
    let (first, rest) = mantissa.split_once('.')?;
    let (whole, fraction) = rest.split_at_checked(exponent.parse().ok()?)?;
    Some(format!("{first}{whole}.{fraction}")).filter(|plain| read(plain.as_bytes()).is_some())
}

/// Parses eight digits at once within a word, by joining neighbours: ones into pairs, pairs into fours, fours into one.
#[inline]
fn eight_digits(bytes: &[u8; 8]) -> Option<u64> {
    let ones = u64::from_le_bytes(*bytes) ^ u64::from_le_bytes(*b"00000000");
    if (ones.wrapping_add(u64::from_le_bytes([0x80 - 10; 8])) | ones) & u64::from_le_bytes([0x80; 8]) != 0 {
        return None;
    }
    let pairs = (ones * 10 + (ones >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    Some((fours & 0xFFFF) * 10_000 + (fours >> 32))
}

/// The whole milliseconds in the digits after a decimal point.
pub(super) fn leading_millis(fraction: &[u8]) -> u32 {
    fraction.iter().zip([100, 10, 1]).map(|(digit, weight)| u32::from(digit - b'0') * weight).sum()
}

#[inline]
fn compact(number: u64, digits: usize, fraction_ms: u32) -> Option<Number> {
    let (date, clock) = match digits {
        8 => (number, None),
        14 => (number / 1_000_000, Some((number % 1_000_000, fraction_ms))),
        17 => (number / 1_000_000_000, Some((number / 1000 % 1_000_000, (number % 1000) as u32))),
        _ => return None,
    };
    let date = (1990..=2099).contains(&(date / 10_000)).then(|| compact_date(date as u32))??;
    let time = clock.map(|(clock, millis)| {
        let [hour, minute, second] = [clock / 10_000, clock / 100 % 100, clock % 100].map(|part| part as i8);
        Time::new(hour, minute, second, millis as i32 * 1_000_000)
    });
    Some(Number::Compact(date, time.transpose().ok()?))
}

/// The date that eight digits spell.
pub(super) fn compact_date(digits: u32) -> Option<Date> {
    Date::new((digits / 10_000) as i16, (digits / 100 % 100) as i8, (digits % 100) as i8).ok()
}
