//! The values of an expression, and how one type is taken for another.

use std::borrow::Cow;
use std::cmp::Ordering;

use rust_decimal::Decimal;
use tidewatch_formats::text::{boolean, cmp_caseless, trim};

pub(super) enum Datum<'a> {
    Null,
    Bool(bool),
    Number(Decimal),
    Text(Cow<'a, str>),
    /// A field's text. A table has no types, so what it is depends on what it stands beside.
    Untyped(&'a str),
    /// A JSON object or array.
    Nested,
}

/// Why an expression has no value for a record.
pub(super) enum Fault {
    NotANumber(Box<str>),
    Other(&'static str),
}

/// Reads a number of up to 28 digits, such as `100.50`, `-3` or `1.5e3`. Further decimal places are rounded.
#[inline]
pub(crate) fn parse_decimal(text: &str) -> Option<Decimal> {
    let text = trim(text);
    // The library would take `1_0` for ten.
    match text.bytes().find(|byte| matches!(byte, b'_' | b'e' | b'E')) {
        None => text.parse().ok(),
        Some(_) if text.contains('_') => None,
        Some(_) => Decimal::from_scientific(text).ok(),
    }
}

/// Whether a field's text stands for true.
#[inline]
pub(crate) fn is_true(text: &str) -> bool {
    boolean(text) == Some(true)
}

impl<'a> Datum<'a> {
    #[inline]
    pub(super) fn is_true(&self) -> bool {
        match self {
            Self::Null | Self::Nested => false,
            Self::Bool(value) => *value,
            Self::Number(number) => *number == Decimal::ONE,
            Self::Text(text) => is_true(trim(text)),
            Self::Untyped(text) => is_true(text),
        }
    }

    /// `None` for a null.
    #[inline]
    pub(super) fn number(&self) -> Result<Option<Decimal>, Fault> {
        let text = match self {
            Self::Null => return Ok(None),
            Self::Number(number) => return Ok(Some(*number)),
            Self::Bool(value) => return Ok(Some(u8::from(*value).into())),
            Self::Nested => return Err(Fault::Other("an object or an array is not a number")),
            Self::Text(text) => &**text,
            Self::Untyped(text) => text,
        };
        parse_decimal(text).map(Some).ok_or_else(|| Fault::NotANumber(text.into()))
    }

    /// `None` for a null, an object or an array.
    pub(super) fn into_text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Null | Self::Nested => None,
            Self::Bool(value) => Some(if value { "true" } else { "false" }.into()),
            Self::Number(number) => Some(number.normalize().to_string().into()),
            Self::Text(text) => Some(text),
            Self::Untyped(text) => Some(text.into()),
        }
    }

    /// `None` if they can't be compared, as with a null.
    #[inline]
    pub(super) fn compare(&self, other: &Self) -> Result<Option<Ordering>, Fault> {
        Ok(match (self, other) {
            (Self::Null, _) | (_, Self::Null) => None,
            (Self::Number(_), _) | (_, Self::Number(_)) => Some(self.number()?.cmp(&other.number()?)),
            (Self::Nested, _) | (_, Self::Nested) => None,
            (Self::Bool(_), _) | (_, Self::Bool(_)) => Some(self.is_true().cmp(&other.is_true())),
            (Self::Untyped(left), Self::Untyped(right)) => {
                Some(match parse_decimal(left).zip(parse_decimal(right)) {
                    Some((left, right)) => left.cmp(&right),
                    None => cmp_caseless(left, right),
                })
            }
            (Self::Text(left), Self::Text(right)) => Some(cmp_caseless(left, right)),
            (Self::Text(left), Self::Untyped(right)) => Some(cmp_caseless(left, right)),
            (Self::Untyped(left), Self::Text(right)) => Some(cmp_caseless(left, right)),
        })
    }
}
