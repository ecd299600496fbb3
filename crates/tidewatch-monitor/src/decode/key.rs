//! Checks that a field's text can serve as a key.

use tidewatch_formats::text::quote;

const LONGEST_KEY: usize = 64 << 10;

const SPREADSHEET_ERRORS: [&str; 8] =
    ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!", "#NULL!", "#SPILL!"];

#[derive(Clone, Copy)]
pub(super) enum KeyDefect {
    TooLong,
    /// Such as `1.77236E+12`: a spreadsheet has rounded many keys to that one.
    Rounded,
    SpreadsheetError,
}

#[inline(always)]
pub(super) fn is_valid(key: &str) -> bool {
    !key.is_empty() && defect(key).is_none()
}

#[inline(always)]
pub(super) fn defect(key: &str) -> Option<KeyDefect> {
    match key.as_bytes() {
        _ if key.len() > LONGEST_KEY => Some(KeyDefect::TooLong),
        [b'#', ..] => SPREADSHEET_ERRORS.contains(&key).then_some(KeyDefect::SpreadsheetError),
        [_, b'.' | b',', ..] | [_, b'E' | b'e', b'+', ..] | [b'-', ..] => {
            is_scientific(key).then_some(KeyDefect::Rounded)
        }
        _ => None,
    }
}

/// Whether it is a number in scientific notation. Text with neither a point nor a sign, such as `1e15`, is more likely
/// hexadecimal.
#[inline(never)]
pub(crate) fn is_scientific(key: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let Some((number, exponent)) = key.trim_start_matches('-').split_once(['E', 'e']) else { return false };
    match (number.split_once(['.', ',']), exponent.strip_prefix('+')) {
        (Some((whole, rest)), signed) => [whole, rest, signed.unwrap_or(exponent)].into_iter().all(is_digits),
        (None, signed) => is_digits(number) && signed.is_some_and(is_digits),
    }
}

impl KeyDefect {
    pub(super) fn explain(self, key: &str, field: &str) -> String {
        match self {
            Self::TooLong => {
                format!("its key in {field} is longer than the limit of {} KiB", LONGEST_KEY >> 10)
            }
            Self::Rounded => format!(
                "its key {} in {field} is in scientific notation, which has probably lost digits: export that column as text",
                quote(key)
            ),
            Self::SpreadsheetError => format!("its key in {field} is a spreadsheet's error, {key}"),
        }
    }
}
