//! Conditions on a record: `F=VALUE`, `F=A|B`, `F~REGEX`, and an expression in parentheses.

use std::fmt;
use std::str::FromStr;

use regex::Regex;
use tidewatch_formats::Value;
use tidewatch_formats::text::{Caseless, trim};

use super::field_text::{is_balanced, is_expression};
use super::sql_spelling::{EXAMPLE, as_expression};
use crate::expression::{Expression, is_true};

/// A test of one field of a record. An expression is a computed field that must be true.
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
    IsTrue,
}

impl Condition {
    /// The values that the condition spells out. A regular expression has none.
    pub(crate) fn values(&self) -> &[Caseless] {
        match &self.test {
            Test::OneOf(values) => values,
            Test::Regex(_) | Test::IsTrue => &[],
        }
    }

    pub(crate) fn is_expression(&self) -> bool {
        matches!(self.test, Test::IsTrue)
    }

    /// Whether the value is one that the condition spells out.
    pub(crate) fn equals(&self, value: &str) -> bool {
        matches!(self.test, Test::OneOf(_)) && self.accepts(value)
    }

    /// Whether a record with this value meets the condition, or might have if the value were valid.
    pub(crate) fn may_accept(&self, value: Value) -> bool {
        matches!(value, Value::Text(text) if self.accepts(text)) || matches!(value, Value::Invalid(_))
    }

    #[inline(always)]
    pub(crate) fn accepts(&self, value: &str) -> bool {
        match &self.test {
            Test::OneOf(values) if let [only] = &values[..] => only.matches(value),
            Test::OneOf(values) => values.iter().any(|wanted| wanted.matches(value)),
            Test::Regex(regex) => regex.is_match(trim(value)),
            Test::IsTrue => is_true(value),
        }
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (field, rest) = written.split_at(written.find(['=', '~']).unwrap_or(written.len()));
        // In `(type)=pay`, the parentheses are part of a field's name.
        if written.trim_start().starts_with('(') && (rest.is_empty() || !is_balanced(field)) {
            Expression::compile(written, &mut |_| 0)?;
            let field = if is_expression(written) { written.to_owned() } else { format!("({written})") };
            return Ok(Self { written: written.to_owned(), field, test: Test::IsTrue });
        }
        if rest.is_empty() || field.trim().is_empty() || field.ends_with(['!', '<', '>']) {
            return Err(format!(
                "a condition is FIELD=VALUE, FIELD=A|B, FIELD~REGEX, or SQL in parentheses, such as `{}`",
                as_expression(written).as_deref().unwrap_or(EXAMPLE)
            ));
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
    fn parentheses_are_an_expression_unless_they_are_part_of_a_name() {
        for (written, is_expression) in
            [("(test)", true), ("(a = 1) or (b)", true), ("(type)=pay", false), ("(a)~(b|c)", false)]
        {
            assert_eq!(written.parse::<Condition>().unwrap().is_expression(), is_expression, "{written}");
        }
    }

    #[test]
    fn other_forms_are_refused() {
        for written in ["type", "=pay", "type!=pay", "amount>=5", "text~(", "(a = 1", "(a and)"] {
            assert!(written.parse::<Condition>().is_err(), "{written}");
        }
    }
}
