//! Detects conditions that read as several joined together, such as `type=pay and amount>100`. A plain one tests one field,
//! so it would take the rest for part of its value, match nothing, and let every case time out.

use std::sync::LazyLock;

use regex::Regex;
use tidewatch_formats::text::{Caseless, quote};

use super::Condition;
use super::sql_spelling::{EXAMPLE, as_expression};

/// Matches a second test after `and`, `or` or `&&`.
const SECOND_TEST: &str = r"(?ix) (\s(and|or)[\s(] | &&) [\s(]*
    ( not[\s(] | !\w | [^\s=<>~][^=<>~]*[=<>~] | \S+\s+(is\s+(not\s+)?(null|true|false) | (not\s+)?(in\s*\( | like\s+['%] | between\s+\d)) )";
/// Matches what may join two tests, but is as likely inside a value, such as `pick and pack` or `a=1&b=2`.
const POSSIBLE_JOIN: &str = r"(?i)\s(and|or)\s|&&|[,;&\s]\s*[\w.@]+\s*!?[=<>~]";
/// Matches a value that is itself a test, and captures its field.
const COMPARISON: &str = r"^\s*([\w.@][\w.@ ]*?)\s*!?[=<>~]";

/// A value or a regular expression of a condition that looks like several tests. The input decides whether it is a mistake.
#[derive(Debug)]
pub(crate) struct Compound {
    written: Condition,
    /// Accepts the value as it stands. If some record matches this, it was meant so.
    pub(crate) whole: Condition,
    /// Accepts what comes before the join: `type=pay` of `type=pay and amount>100`.
    pub(crate) first_part: Condition,
    /// Whether it clearly has a second test. Otherwise it is refused only if records match its first part.
    pub(crate) is_certain: bool,
}

impl Compound {
    pub(crate) fn all_in(condition: &Condition) -> Vec<Self> {
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [SECOND_TEST, POSSIBLE_JOIN, COMPARISON]
                .map(|it| Regex::new(it).expect("a valid regular expression"))
        });
        if condition.is_expression() {
            return Vec::new();
        }
        let [second_test, possible_join, comparison] = &*PATTERNS;
        let (written, field) = (condition.to_string(), &condition.field);
        let (operator, rest) = written[field.len()..].split_at(1);
        let compound = |whole: &str, first_part: &str, is_certain| {
            let [whole, first_part] =
                [whole, first_part].map(|it| format!("{field}{operator}{it}").parse().ok());
            Some(Self { written: condition.clone(), whole: whole?, first_part: first_part?, is_certain })
        };
        if operator == "~" {
            let join = second_test.find(rest).filter(|_| !(rest.starts_with('^') && rest.ends_with('$')));
            let first_part = join.map(|join| rest[..join.start()].trim_end());
            return Vec::from_iter(first_part.and_then(|first_part| compound(rest, first_part, false)));
        }
        let values = Vec::from_iter(rest.split('|'));
        let of_value = |(index, &value): (usize, &&str)| {
            if let Some(join) = second_test.find(value) {
                compound(value, &value[..join.start()], true)
            } else if let Some(test) = comparison.captures(value).filter(|_| index > 0) {
                // As in `type=pay|type=refund`, or after `||`.
                let is_certain = Caseless::new(field).matches(&test[1]) || values[index - 1].is_empty();
                compound(value, values[0], is_certain)
            } else {
                compound(value, &value[..possible_join.find(value)?.start()], false)
            }
        };
        values.iter().enumerate().filter_map(of_value).collect()
    }

    /// The message that refuses the condition, to follow the option's name.
    pub(crate) fn refusal(&self) -> String {
        let (written, field) = (self.written.to_string(), &self.written.field);
        let (operator, rest) = written[field.len()..].split_at(1);
        let values = Vec::from_iter(rest.split('|').map(|it| regex::escape(it.trim()))).join("|");
        let as_it_stands = match operator {
            "~" => format!("{field}~^.*({rest}).*$"),
            _ => format!("{field}~^(?i)({values})$"),
        };
        format!(
            "{} reads as several conditions, and no record was found with that text in {}. Write SQL in parentheses, such as \
             `{}`, or several values as `{field}=A|B`. If the text is meant as it stands, write `{as_it_stands}`",
            quote(&written),
            quote(field),
            as_expression(&written).as_deref().unwrap_or(EXAMPLE)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the condition is certainly compound, or `None` if it does not look so at all.
    fn certainty(written: &str) -> Option<bool> {
        Compound::all_in(&written.parse().unwrap()).iter().map(|it| it.is_certain).max()
    }

    #[test]
    fn a_second_test_is_certain_and_a_bare_conjunction_is_not() {
        for written in [
            "type=pay and amount>100",
            "type=pay AND Order Total >= 100",
            "type=pay|refund or (state != void)",
            "type=pay&&amount>100",
            "type=pay || state=paid",
            "type=pay|type=refund",
            "type=pay and not test",
            "type=pay and coupon is null",
            "type=pay and shop in (1,2)",
        ] {
            assert_eq!(certainty(written), Some(true), "{written}");
        }
        for written in
            ["step=pick and pack", "type=pay,amount>100", "type=pay amount>100", "text~^done and code=0"]
        {
            assert_eq!(certainty(written), Some(false), "{written}");
        }
        for written in [
            "type=pay|refund",
            "state=ok, sent",
            "size=<1",
            "brand=android",
            "text~^a and b=c$",
            "text~a or b",
        ] {
            assert_eq!(certainty(written), None, "{written}");
        }
    }

    #[test]
    fn the_spelling_that_a_refusal_offers_is_accepted_and_matches_the_value() {
        let refusal = Compound::all_in(&"note=sent|a and b>(1)".parse().unwrap())[0].refusal();
        let offered = refusal.rsplit('`').nth(1).unwrap();
        let condition: Condition = offered.parse().unwrap();
        assert!(
            certainty(offered).is_none() && condition.accepts("A and b>(1)") && condition.accepts("sent")
        );
    }
}
