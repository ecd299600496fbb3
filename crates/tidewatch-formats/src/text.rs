//! Comparing and showing the user's text.

const LONGEST_QUOTE: usize = 60;
const LONGEST_LIST: usize = 40;

/// A name or value that matches text whatever its letter case and surrounding spaces.
#[derive(Clone, Debug)]
pub struct Caseless {
    written: String,
    lowercase: String,
    ascii: bool,
}

impl Caseless {
    pub fn new(text: &str) -> Self {
        let text = trim(text);
        Self { written: text.to_owned(), lowercase: lowercase(text).collect(), ascii: text.is_ascii() }
    }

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

/// The user's text for a message: in backquotes, and cut if it is long.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((cut, _)) => format!("`{}…`", &text[..cut]),
        None => format!("`{text}`"),
    }
}

/// Items for a message, with commas, and cut if there are many.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(LONGEST_LIST).collect::<Vec<_>>().join(", ");
    match items.count() {
        _ if shown.is_empty() => "none".to_owned(),
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `text` as a JSON string, in pieces.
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

#[inline]
pub fn push_json_string(out: &mut String, text: &str) {
    json_string(text, |piece| out.push_str(piece));
}
