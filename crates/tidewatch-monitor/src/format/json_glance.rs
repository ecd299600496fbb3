//! Finds one top-level field of a JSON object by searching for its name, which is much faster than parsing.

use memchr::memmem::Finder;
use memchr::{memchr, memchr2};

pub(super) struct JsonGlance(Finder<'static>);

impl JsonGlance {
    pub(super) fn new(name: &str) -> Self {
        Self(Finder::new(serde_json::Value::from(name).to_string().as_bytes()).into_owned())
    }

    /// The field's text, if it is certain to be what a full parse of a valid record would give.
    #[inline]
    pub(super) fn find<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        let at = self.0.find(record)?;
        let (before, after) = (&record[..at], &record[at + self.0.needle().len()..]);
        let value = after.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
        // An unescaped quote can't be inside a string, so this is a member's name. It is one of the outer object if
        // no other object opens before it, or none closes after it.
        let is_name = matches!(before.trim_ascii_end().last(), Some(b',' | b'{'));
        let is_outer = || {
            memchr(b'{', &before[1..]).is_none() || memchr(b'}', value) == Some(value.len().wrapping_sub(1))
        };
        if !(is_name && is_outer()) {
            return None;
        }
        match value.strip_prefix(b"\"") {
            Some(string) => {
                memchr2(b'"', b'\\', string).filter(|&end| string[end] == b'"').map(|end| &string[..end])
            }
            None => Some(&value[..value.iter().position(|&byte| byte == b',' || byte == b'}')?]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_only_when_it_is_certain() {
        let find = |record: &'static str| {
            JsonGlance::new("at").find(record.as_bytes()).map(|it| str::from_utf8(it).unwrap())
        };
        assert_eq!(find(r#"{"id":1,"at":17}"#), Some("17"));
        assert_eq!(find(r#"{ "at" : "noon", "more":{"at":1}}"#), Some("noon"));
        assert_eq!(find(r#"{"more":{"x":1},"at":17}"#), Some("17"));
        for unsure in [
            r#"{"more":{"at":1},"AT":2}"#,
            r#"{"x\"at":1}"#,
            r#"{"x":"at","at":2}"#,
            r#"{"at":"1\/3"}"#,
            r#""at":"#,
        ] {
            assert_eq!(find(unsure), None, "{unsure}");
        }
    }
}
