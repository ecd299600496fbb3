//! Cuts an expression into the tokens of its language, and refuses any other.

use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Word};
use tidewatch_formats::text::quote;

use super::{MAX_BYTES, MAX_DEPTH, MAX_TOKENS};

/// Any other of SQL's keywords, such as `user` or `date`, is a field's name.
const KEYWORDS: [Keyword; 15] = {
    use Keyword::*;
    [AND, OR, NOT, IN, BETWEEN, LIKE, IS, NULL, TRUE, FALSE, CASE, WHEN, THEN, ELSE, END]
};

/// Makes one word of `items.0.sku` and of `@key`.
#[derive(Debug)]
struct FieldNames;

impl Dialect for FieldNames {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || "_@".contains(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || "_@$.".contains(character)
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '"'
    }
}

pub(super) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("it is longer than the limit of {} KiB", MAX_BYTES >> 10));
    }
    let mut tokens = Vec::<TokenWithSpan>::new();
    for mut next in
        Tokenizer::new(&FieldNames, text).tokenize_with_location().map_err(|error| error.to_string())?
    {
        use Token::*;
        let last = tokens.last_mut().filter(|last| last.span.end == next.span.start);
        match (last, &mut next.token) {
            (_, Whitespace(_)) => continue,
            // The parts of a path such as `order."unit price"`.
            (Some(TokenWithSpan { token: Word(path), span }), part @ (Period | Word(_)))
                if *part == Period || path.value.ends_with('.') =>
            {
                path.value += if let Word(part) = part { &part.value } else { "." };
                (path.keyword, span.end) = (Keyword::NoKeyword, next.span.end);
                continue;
            }
            (_, Word(word)) => demote(word),
            (_, Number(_, false) | SingleQuotedString(_) | Comma | LParen | RParen | StringConcat) => {}
            (_, Eq | DoubleEq | Neq | Lt | Gt | LtEq | GtEq | Tilde | Plus | Minus | Mul | Div) => {}
            (_, other) => {
                let advice = match other {
                    Overlap | Ampersand => ". Write `and`",
                    Pipe => ". Write `or`, or F in ('a', 'b')",
                    Char('‘' | '’' | '“' | '”') => ". Text goes in straight single quotes",
                    _ => "",
                };
                return Err(at(&other.to_string(), next.span.start, "is not part of the language") + advice);
            }
        }
        let is_name = |token: &Token| matches!(token, Word(word) if word.keyword == Keyword::NoKeyword);
        if is_name(&next.token) && tokens.last().is_some_and(|last| is_name(&last.token)) {
            return Err(at(
                &next.to_string(),
                next.span.start,
                "is no operator of the language. A name with spaces goes in double quotes",
            ));
        }
        tokens.push(next);
    }
    if tokens.len() > MAX_TOKENS {
        return Err(format!("it has more than the limit of {MAX_TOKENS} names, values and signs"));
    }
    check_nesting(&tokens).map(|()| tokens)
}

/// The parser has a limit of its own, but may then backtrack and report some other mistake.
fn check_nesting(tokens: &[TokenWithSpan]) -> Result<(), String> {
    let (mut open, mut prefixes) = (0_usize, 0);
    for token in tokens.iter().map(|it| &it.token) {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        open += usize::from(*token == Token::LParen || keyword == Keyword::CASE);
        open = open.saturating_sub(usize::from(*token == Token::RParen || keyword == Keyword::END));
        prefixes = if keyword == Keyword::NOT { prefixes + 1 } else { 0 };
        if open + prefixes > MAX_DEPTH + 1 {
            return Err(too_deep());
        }
    }
    Ok(())
}

pub(super) fn too_deep() -> String {
    format!("it is nested deeper than the limit of {MAX_DEPTH} levels")
}

fn demote(word: &mut Word) {
    if !KEYWORDS.contains(&word.keyword) {
        word.keyword = Keyword::NoKeyword;
    }
}

/// A message about the text that begins at `place`.
pub(super) fn at(text: &str, place: Location, problem: &str) -> String {
    let line = if place.line > 1 { format!("line {}, ", place.line) } else { String::new() };
    format!("{} at {line}column {} {problem}", quote(text), place.column)
}
