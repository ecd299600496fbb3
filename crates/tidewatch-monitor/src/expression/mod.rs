//! SQL expressions over a record's fields, such as `(type = 'create' and amount > 100)`.
//!
//! `tokens` refuses what the language lacks, `sqlparser` parses the rest, and `compile` turns that into a tree of [`Node`]s.
//! The parsers of `tidewatch-formats` have `evaluate` run the tree whenever the expression's field is read.
//!
//! May import: nothing.

mod compile;
mod datum;
mod evaluate;
#[cfg(test)]
mod tests;
mod tokens;

use std::cmp::Ordering;

use regex::Regex;
use rust_decimal::Decimal;
use tidewatch_formats::FieldId;
use tidewatch_formats::text::Caseless;

pub(crate) use self::datum::{is_true, parse_decimal};

const MAX_BYTES: usize = 16 << 10;
const MAX_TOKENS: usize = 2_000;
const MAX_DEPTH: usize = 32;

/// A field that an expression reads.
pub(crate) struct Input<'a> {
    pub(crate) name: &'a str,
    /// Whether it is inside `coalesce`, which says that records may lack it.
    pub(crate) has_fallback: bool,
}

/// A compiled expression.
pub(crate) struct Expression {
    root: Node,
    /// Whether the reason for an invalid value may quote the record's text.
    pub(crate) quotes_values: bool,
}

impl Expression {
    /// Compiles `text`, and has `number` give each field in it an id. An error says what is wrong, and where.
    pub(crate) fn compile(text: &str, number: &mut dyn FnMut(Input) -> FieldId) -> Result<Self, String> {
        Ok(Self { root: compile::compile(text, number)?, quotes_values: true })
    }
}

enum Node {
    Null,
    Bool(bool),
    Number(Decimal),
    Text(String),
    Field(FieldId),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
    IsNull(Box<Self>),
    Compare(Box<[Self; 2]>, Comparison),
    /// The most common test, which needs no conversion: a field is one of some texts.
    FieldIsOneOf(FieldId, Vec<Caseless>),
    In(Box<Self>, Vec<Self>),
    Between(Box<[Self; 3]>),
    /// `like` or `~`.
    Matches(Box<Self>, Regex),
    Arithmetic(Box<[Self; 2]>, Operator),
    Concat(Vec<Self>),
    Case {
        operand: Option<Box<Self>>,
        branches: Vec<[Self; 2]>,
        otherwise: Box<Self>,
    },
    Coalesce(Vec<Self>),
    Lower(Box<Self>),
    Upper(Box<Self>),
    Length(Box<Self>),
    /// The text, the first character's place, and perhaps a length.
    Substr(Vec<Self>),
}

/// Whether the order of two values passes a test. `!=` is the negation of `=`, since it is true of a null.
type Comparison = fn(Ordering) -> bool;

#[derive(Clone, Copy)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}
