//! Tells a field's name from an expression, and from a list of fields.

/// Whether it is written as an expression is. A field of exactly this name still wins.
pub(crate) fn is_expression(text: &str) -> bool {
    text.trim_start().starts_with('(') && text.trim_end().ends_with(')')
}

/// Whether it closes each parenthesis that it opens, outside of quotes.
pub(crate) fn is_balanced(text: &str) -> bool {
    let (mut depth, mut quote) = (0, None);
    for character in text.chars() {
        match (quote, character) {
            (Some(open), _) => quote = quote.filter(|_| character != open),
            (None, '\'' | '"') => quote = Some(character),
            (None, _) => depth += i32::from(character == '(') - i32::from(character == ')'),
        }
    }
    depth == 0 && quote.is_none()
}

/// Joins the pieces of a list that was split at the commas inside an expression too.
pub(crate) fn rejoin<'a>(pieces: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut fields = Vec::<String>::new();
    for piece in pieces {
        match fields.last_mut() {
            Some(last) if last.trim_start().starts_with('(') && !is_balanced(last) => {
                last.extend([",", piece])
            }
            _ => fields.push(piece.to_owned()),
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_inside_an_expression_parts_nothing() {
        let split = |text: &str| rejoin(text.split(','));
        assert_eq!(split("a,(coalesce(b, ',)')),it's,c"), ["a", "(coalesce(b, ',)'))", "it's", "c"]);
        assert_eq!(split("size (cm,id"), ["size (cm", "id"]);
    }
}
