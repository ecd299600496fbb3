//! Spells a plain condition that tries to say too much, such as `type=pay and amount>100`, as an expression.

use regex::Regex;

use crate::expression::{Expression, parse_decimal};

/// For a message that can't offer the user's own condition.
pub(super) const EXAMPLE: &str = "(type = 'pay' and amount > 100)";

/// `None` if it is unclear what is meant.
pub(super) fn as_expression(written: &str) -> Option<String> {
    let join = Regex::new(r"(?i)\s+(and|or)\s+|\s*(&&|\|\|)\s*").ok()?;
    let test = Regex::new(r"(?i)^(not\s+)?([^=<>~!()]+?)\s*(!=|<>|<=|>=|==?|<|>|~)\s*([^=<>]+)$").ok()?;
    let (mut joins, mut sql) = (join.find_iter(written), String::new());
    for part in join.split(written).map(str::trim) {
        match test.captures(part) {
            Some(it) => sql.extend([it.get(1).map_or("", |_| "not "), &comparison(&it[2], &it[3], &it[4])]),
            None if part == written.trim() => return None,
            None => sql += part,
        }
        let is_and = |join: regex::Match| join.as_str().contains(['&', 'a', 'A']);
        sql += joins.next().map_or("", |join| if is_and(join) { " and " } else { " or " });
    }
    Some(format!("({sql})")).filter(|sql| Expression::compile(sql, &mut |_| 0).is_ok())
}

fn comparison(field: &str, operator: &str, value: &str) -> String {
    let is_bare = field.chars().all(|it| it.is_alphanumeric() || "_.@".contains(it))
        && !field.starts_with(|it: char| it.is_ascii_digit());
    let field = if is_bare { field.to_owned() } else { format!("\"{}\"", field.replace('"', "\"\"")) };
    let text = |value: &str| format!("'{}'", value.trim().trim_matches(['\'', '"']).replace('\'', "''"));
    match operator {
        "<" | "<=" | ">" | ">=" if parse_decimal(value).is_some() => format!("{field} {operator} {value}"),
        "=" | "==" | "!=" | "<>" if value.contains('|') => {
            let not = if operator.starts_with('=') { "" } else { "not " };
            format!("{field} {not}in ({})", Vec::from_iter(value.split('|').map(text)).join(", "))
        }
        _ => format!("{field} {operator} {}", text(value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_attempts_are_respelled() {
        for (written, sql) in [
            ("type=pay and amount>100", Some(EXAMPLE)),
            (
                "type=pay|refund && Order Total >= 1.5",
                Some(r#"(type in ('pay', 'refund') and "Order Total" >= 1.5)"#),
            ),
            ("type!=it's || not test", Some("(type != 'it''s' or not test)")),
            ("type=pay AND coupon is null", Some("(type = 'pay' and coupon is null)")),
            ("type=pay|type=refund", None),
            ("type", None),
        ] {
            assert_eq!(as_expression(written).as_deref(), sql, "{written}");
        }
    }
}
