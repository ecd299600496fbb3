//! Conditions on a record: `F=VALUE`, `F=A|B` and `F~REGEX`.

use std::fmt;
use std::str::FromStr;

use regex::Regex;
use tidewatch_formats::text::{Caseless, trim};

/// A test of one field of a record.
#[derive(Clone, Debug)]
pub struct Condition {
    written: String,
    pub(crate) field: String,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    OneOf(Vec<Caseless>),
    Regex(Regex),
}

impl Condition {
    /// The values that the condition spells out. A regular expression has none.
    pub(crate) fn values(&self) -> &[Caseless] {
        match &self.test {
            Test::OneOf(values) => values,
            Test::Regex(_) => &[],
        }
    }

    /// Whether the value is one that the condition spells out.
    pub(crate) fn equals(&self, value: &str) -> bool {
        matches!(self.test, Test::OneOf(_)) && self.accepts(value)
    }

    #[inline(always)]
    pub(crate) fn accepts(&self, value: &str) -> bool {
        match &self.test {
            Test::OneOf(values) if let [only] = &values[..] => only.matches(value),
            Test::OneOf(values) => values.iter().any(|wanted| wanted.matches(value)),
            Test::Regex(regex) => regex.is_match(trim(value)),
        }
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        const FORMS: &str = "a condition is FIELD=VALUE, FIELD=A|B or FIELD~REGEX";
        let (field, rest) = written.split_at(written.find(['=', '~']).ok_or(FORMS)?);
        if field.trim().is_empty() || field.ends_with(['!', '<', '>']) {
            return Err(FORMS.to_owned());
        }
        let test = match rest.split_at(1) {
            ("=", values) => Test::OneOf(values.split('|').map(Caseless::new).collect()),
            (_, regex) => Test::Regex(Regex::new(regex).map_err(|error| error.to_string())?),
        };
        Ok(Self { written: written.to_owned(), field: field.to_owned(), test })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(condition: &str, value: &str) -> bool {
        condition.parse::<Condition>().unwrap().accepts(value)
    }

    #[test]
    fn values_match_whatever_their_case_and_spaces_but_a_regex_minds_case() {
        assert!(accepts("type=pay|Refund", " REFUND "));
        assert!(accepts("type=Größe", "GRÖSSE"));
        assert!(accepts("type=a~b=c", "a~b=c"));
        assert!(accepts("type=", ""));
        assert!(accepts("type=pay", "pay\0\0"));
        assert!(!accepts("type=pay", "payment"));
        assert!(accepts("text~^(done|failed)=", " failed=1"));
        assert!(!accepts("text~^done", "DONE"));
    }

    #[test]
    fn other_forms_are_refused() {
        for written in ["type", "=pay", "type!=pay", "amount>=5", "text~("] {
            assert!(written.parse::<Condition>().is_err(), "{written}");
        }
    }
}
