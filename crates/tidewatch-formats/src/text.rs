//! Compares the user's text, and quotes it for messages and JSON.

const MAX_QUOTED_CHARS: usize = 60;
const MAX_LISTED_ITEMS: usize = 40;

/// A name or value that matches text whatever its letter case and surrounding spaces.
#[derive(Clone, Debug)]
pub struct Caseless {
    written: String,
    lowercase: String,
    ascii: bool,
}

impl Caseless {
    /// Prepares `text` for many comparisons.
    pub fn new(text: &str) -> Self {
        let text = trim(text);
        Self { written: text.to_owned(), lowercase: lowercase(text).collect(), ascii: text.is_ascii() }
    }

    /// Whether `text` is the same, but for letter case and surrounding spaces.
    #[inline(always)]
    pub fn matches(&self, text: &str) -> bool {
        // Fixed-width exports pad with NULs.
        let text = trim(if text.ends_with('\0') { text.trim_end_matches('\0') } else { text });
        (!self.ascii || text.len() == self.lowercase.len())
            && (text == self.written || self.matches_trimmed(text))
    }

    #[inline(never)]
    fn matches_trimmed(&self, text: &str) -> bool {
        if self.ascii {
            text.eq_ignore_ascii_case(&self.lowercase)
        } else {
            lowercase(text).eq(self.lowercase.chars())
        }
    }
}

/// Goes through upper case first, so that `ß` and `SS`, or the two forms of sigma, come out alike.
fn lowercase(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// `str::trim`, without decoding characters in the usual case that there is nothing to remove.
#[inline]
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => text.trim(),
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
#[inline]
pub fn json_string(text: &str, mut push: impl FnMut(&str)) {
    // With no early exit, the compiler checks many bytes at a time.
    if text.bytes().fold(true, |plain, byte| plain & (byte >= b' ') & (byte != b'"') & (byte != b'\\')) {
        push("\"");
        push(text);
        push("\"");
    } else {
        push(&serde_json::Value::from(text).to_string());
    }
}

/// Appends `"name":"value",` to a JSON object.
#[inline]
pub(crate) fn push_json_member(out: &mut String, name: &str, value: &str) {
    push_json_string(out, name);
    out.push(':');
    push_json_string(out, value);
    out.push(',');
}

/// Appends `text` as a JSON string.
#[inline]
pub fn push_json_string(out: &mut String, text: &str) {
    json_string(text, |piece| out.push_str(piece));
}
