//! Compares the user's text, and quotes it for messages and JSON.

use std::cmp::Ordering;

use crate::simd::{Vector, all, any, last_bytes, needs_escape};

const MAX_QUOTED_CHARS: usize = 60;
const MAX_LISTED_ITEMS: usize = 40;

/// A name or value that matches text whatever its letter case and surrounding spaces.
#[derive(Clone, Debug)]
pub struct Caseless {
    written: String,
    lowercase: String,
    ascii: bool,
    /// For ASCII text that fits a vector: its lower case, and the bits in which upper case differs.
    short: Option<(Vector, Vector)>,
}

impl Caseless {
    /// Prepares `text` for many comparisons.
    pub fn new(text: &str) -> Self {
        let text = trim(text);
        let case_bits = Vec::from_iter(text.bytes().map(|it| u8::from(it.is_ascii_alphabetic()) << 5));
        let short = last_bytes(text.to_ascii_lowercase().as_bytes()).zip(last_bytes(&case_bits));
        let short = short.filter(|_| text.is_ascii() && text.len() <= 16);
        Self { written: text.to_owned(), lowercase: lowercase(text).collect(), ascii: text.is_ascii(), short }
    }

    /// Whether `text` is the same, but for letter case and surrounding spaces.
    #[inline(always)]
    pub fn matches(&self, text: &str) -> bool {
        match self.short {
            Some((lowercase, case_bits)) if is_trimmed(text.as_bytes()) => {
                text.len() == self.lowercase.len()
                    && last_bytes(text.as_bytes()).is_some_and(|it| all((it | case_bits).simd_eq(lowercase)))
            }
            _ => self.matches_any(text),
        }
    }

    #[inline(never)]
    fn matches_any(&self, text: &str) -> bool {
        // Fixed-width exports pad with NULs.
        let text = trim(text.trim_end_matches('\0'));
        if self.ascii {
            text.eq_ignore_ascii_case(&self.lowercase)
        } else {
            text == self.written || lowercase(text).eq(self.lowercase.chars())
        }
    }
}

/// Orders text alphabetically by code point, whatever its letter case and surrounding spaces.
pub fn cmp_caseless(left: &str, right: &str) -> Ordering {
    let [left, right] = [left, right].map(|text| trim(text.trim_end_matches('\0')));
    if left.is_ascii() && right.is_ascii() {
        let lower = |byte: u8| byte.to_ascii_lowercase();
        left.bytes().map(lower).cmp(right.bytes().map(lower))
    } else {
        lowercase(left).cmp(lowercase(right))
    }
}

/// Goes through upper case first, so that `ß` and `SS`, or the two forms of sigma, come out alike.
fn lowercase(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// `str::trim`, without decoding characters in the usual case that there is nothing to remove.
#[inline(always)]
pub fn trim(text: &str) -> &str {
    if is_trimmed(text.as_bytes()) { text } else { trim_any(text) }
}

#[inline(never)]
fn trim_any(text: &str) -> &str {
    text.trim()
}

/// Whether the text begins and ends with visible ASCII.
#[inline(always)]
pub(crate) fn is_trimmed(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_graphic) && text.last().is_some_and(u8::is_ascii_graphic)
}

/// Reads `true`, `yes`, their first letters or `1`, and their opposites, in any letter case.
#[inline]
pub fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_any(["true", "yes", "t", "y", "1"]) {
        Some(true)
    } else {
        is_any(["false", "no", "f", "n", "0"]).then_some(false)
    }
}

/// Puts the user's text in backquotes for a message, truncated if it is long.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((cut, _)) => format!("`{}…`", &text[..cut]),
        None => format!("`{text}`"),
    }
}

/// Joins items with commas for a message, truncated if there are many.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(MAX_LISTED_ITEMS).collect::<Vec<_>>().join(", ");
    match items.count() {
        _ if shown.is_empty() => "none".to_owned(),
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Passes `text` to `push` as a JSON string, in pieces. It allocates only if something needs escaping.
#[inline(always)]
pub fn json_string(text: &str, mut push: impl FnMut(&str)) {
    if !any(text.as_bytes(), needs_escape) {
        push("\"");
        push(text);
        push("\"");
    } else {
        push(&serde_json::Value::from(text).to_string());
    }
}

/// Appends `text` to UTF-8 as a JSON string.
pub(crate) fn write_json_string(out: &mut Vec<u8>, text: &str) {
    json_string(text, |piece| out.extend_from_slice(piece.as_bytes()));
}

/// Appends `text` as a JSON string.
#[inline]
pub fn push_json_string(out: &mut String, text: &str) {
    json_string(text, |piece| out.push_str(piece));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_text_matches_only_if_every_byte_does() {
        for wanted in (1..=17).map(|length| &"aB3_@z[k9-Qw.e{Ty"[..length]) {
            for (at, byte) in (0..wanted.len()).flat_map(|at| (0..128).map(move |byte| (at, byte))) {
                let mut text = wanted.to_uppercase().into_bytes();
                text[at] = byte;
                let text = String::from_utf8(text).unwrap();
                assert_eq!(
                    Caseless::new(wanted).matches(&text),
                    text.eq_ignore_ascii_case(wanted),
                    "{text:?}"
                );
            }
        }
    }
}
