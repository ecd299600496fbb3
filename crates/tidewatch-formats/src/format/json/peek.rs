//! Finds one top-level field of a JSON object by searching for its name, which is much faster than parsing.

use memchr::memmem::Finder;

use crate::simd::{Literal, equal, find};

pub(crate) struct FieldFinder {
    name: Literal,
    finder: Finder<'static>,
    /// The name's last distance from its record's start, and from its end. In most logs one of the two seldom changes.
    last_offsets: [usize; 2],
}

impl FieldFinder {
    pub(crate) fn new(name: &str) -> Self {
        let name = serde_json::Value::from(name).to_string();
        Self {
            name: Literal::new(name.as_bytes()),
            finder: Finder::new(&name).into_owned(),
            last_offsets: [0; 2],
        }
    }

    pub(crate) fn reset(&mut self) {
        self.last_offsets = [0; 2];
    }

    /// The field's text, if it is certain to be what a full parse of a valid record would give.
    #[inline(always)]
    pub(crate) fn find<'a>(&mut self, record: &'a [u8]) -> Option<&'a [u8]> {
        let [from_start, from_end] = self.last_offsets;
        for at in [record.len().saturating_sub(from_end), from_start] {
            if self.name.is_at(record, at)
                && let Some(value) = self.value_of_name_at(record, at)
            {
                return Some(value);
            }
        }
        self.search(record)
    }

    fn search<'a>(&mut self, record: &'a [u8]) -> Option<&'a [u8]> {
        let at = self.finder.find(record)?;
        self.last_offsets = [at, record.len() - at];
        self.value_of_name_at(record, at)
    }

    #[inline(always)]
    fn value_of_name_at<'a>(&self, record: &'a [u8], at: usize) -> Option<&'a [u8]> {
        let (before, after) = (&record[..at], &record[at + self.name.len()..]);
        let value = after.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
        let start = record.len() - value.len();
        let (text, rest) = match value.first()? {
            b'"' => {
                let end = find(record, start + 1, |it| equal(it, b'"') | equal(it, b'\\'));
                (&record[start + 1..end], record[end..].strip_prefix(b"\"")?)
            }
            // An object may be an Extended JSON value, which needs the full parser.
            b'{' => return None,
            _ => {
                let end = find(record, start, |it| equal(it, b',') | equal(it, b'}'));
                (&record[start..end], Some(&record[end..]).filter(|rest| !rest.is_empty())?)
            }
        };
        // An unescaped quote can't be inside a string, so this is a member's name. It belongs to the outer object if no
        // other object opens before it, or if none closes after it.
        let is_name = matches!(before.trim_ascii_end().last(), Some(b',' | b'{'));
        let is_outer = || {
            rest == b"}"
                || find(record, 1, |it| equal(it, b'{')) >= at
                || find(record, record.len() - rest.len(), |it| equal(it, b'}')) + 1 == record.len()
        };
        (is_name && is_outer()).then_some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_place_never_leads_into_an_inner_object() {
        let mut finder = FieldFinder::new("at");
        for (record, expected) in [
            (r#"{"id":1,"at":17 }"#, "17 "),
            (r#"{"at":2,"x":{"at":18}}"#, "2"),
            (r#"{"abc":[],"at":3}"#, "3"),
        ] {
            assert_eq!(finder.find(record.as_bytes()), Some(expected.as_bytes()), "{record}");
        }
    }

    #[test]
    fn it_answers_only_when_it_is_certain() {
        let find = |record: &'static str| {
            FieldFinder::new("at").find(record.as_bytes()).map(|it| str::from_utf8(it).unwrap())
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
            r#"{"at":{"$date":17}}"#,
        ] {
            assert_eq!(find(unsure), None, "{unsure}");
        }
    }
}
