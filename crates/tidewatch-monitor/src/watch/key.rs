//! Which text can serve as a key, and how several fields make one.

use compact_str::CompactString;
use tidewatch_formats::text::quote;
use tidewatch_formats::{Computation, FieldId, Row, Value};

use super::Selection;

const LONGEST_KEY: usize = 64 << 10;

const SPREADSHEET_ERRORS: [&str; 8] =
    ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!", "#NULL!", "#SPILL!"];

/// A key of several fields, such as `tenant/order`. It is missing if any part is.
pub(super) struct JoinedKey(pub(super) Vec<FieldId>);

impl Computation for JoinedKey {
    fn value<'a>(&'a self, row: Row<'a>) -> Value<'a> {
        let mut key = CompactString::default();
        for &field in &self.0 {
            let Some(part) = key_in(row, field) else { return Value::Missing };
            if !key.is_empty() {
                key.push('/');
            }
            match part.bytes().any(|byte| byte == b'/' || byte == b'\\') {
                true => key.push_str(&part.replace('\\', r"\\").replace('/', r"\/")),
                false => key.push_str(part),
            }
        }
        Value::Text(row.store(&key))
    }
}

#[inline(always)]
fn key_in(row: Row<'_>, field: FieldId) -> Option<&str> {
    match row.get(field) {
        Value::Text(key) if is_valid(key) => Some(key),
        _ => None,
    }
}

impl Selection {
    /// `None` if the record has no valid key. For the series with no key it is empty.
    #[inline(always)]
    pub(crate) fn key_of<'a>(&self, row: Row<'a>) -> Option<&'a str> {
        let Some(field) = self.key else { return Some("") };
        key_in(row, field)
    }

    /// Why [`Self::key_of`] gives no key.
    pub(crate) fn why_no_key(&self, row: Row) -> String {
        let lacking_part = self.key_parts.iter().copied().find(|&part| key_in(row, part).is_none());
        let field = lacking_part.or(self.key).unwrap_or_default();
        let name = quote(&self.fields[field].name);
        match row.get(field) {
            Value::Nested => format!("{name} holds an object or an array: name a field inside it as the key"),
            Value::Text(key) if let Some(defect) = defect(key) => defect.explain(key, &name),
            Value::Invalid(reason) => format!("it has no key in {name}: {reason}"),
            _ if self.message_key == Some(field) => {
                "the message has no key: name a field with --key".to_owned()
            }
            _ => format!("it has no key in {name}"),
        }
    }
}

#[derive(Clone, Copy)]
enum KeyDefect {
    TooLong,
    /// Such as `1.77236E+12`: a spreadsheet has rounded many keys to that one.
    Rounded,
    SpreadsheetError,
}

#[inline(always)]
fn is_valid(key: &str) -> bool {
    !key.is_empty() && defect(key).is_none()
}

#[inline(always)]
fn defect(key: &str) -> Option<KeyDefect> {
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
    fn explain(self, key: &str, field: &str) -> String {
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
