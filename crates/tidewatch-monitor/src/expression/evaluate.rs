//! Evaluates an expression for one record. A test of a null is false, so that every condition is either met or not.

use std::borrow::Cow;
use std::cmp::Ordering;

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use tidewatch_formats::limits::MAX_RECORD_BYTES;
use tidewatch_formats::text::{quote, trim};
use tidewatch_formats::{Computation, FieldId, Row, Value};

use super::datum::{Datum, Fault};
use super::{Expression, Node, Operator};

impl Computation for Expression {
    fn value<'a>(&'a self, row: Row<'a>) -> Value<'a> {
        let datum = match &self.root {
            // A compound condition is the usual expression, and this saves it a call.
            test @ (Node::All(_) | Node::Any(_)) => test.any_test(row).map(Datum::Bool),
            root => root.value(row),
        };
        match datum {
            Ok(Datum::Bool(value)) => Value::Text(if value { "true" } else { "false" }),
            Ok(Datum::Nested) => Value::Nested,
            Ok(datum) => Value::Text(match datum.into_text().unwrap_or_default() {
                Cow::Borrowed(text) => trim(text),
                Cow::Owned(text) => row.store(trim(&text)),
            }),
            Err(Fault::Other(reason)) => Value::Invalid(reason),
            Err(Fault::NotANumber(_)) if !self.quotes_values => Value::Invalid("a value is not a number"),
            Err(Fault::NotANumber(text)) => {
                Value::Invalid(row.store(&format!("{} is not a number", quote(&text))))
            }
        }
    }
}

#[inline(always)]
fn field(row: Row, field: FieldId) -> Datum {
    match row.get(field) {
        Value::Text("") | Value::Missing | Value::Timestamp(_) | Value::Invalid(_) => Datum::Null,
        Value::Text(text) => Datum::Untyped(text),
        Value::Nested => Datum::Nested,
    }
}

impl Node {
    /// [`Self::any_test`], with no call for the simplest tests.
    #[inline(always)]
    fn test(&self, row: Row) -> Result<bool, Fault> {
        match self {
            Self::FieldIsOneOf(id, texts) => {
                Ok(matches!(field(row, *id), Datum::Untyped(text) if texts.iter().any(|it| it.matches(text))))
            }
            _ => self.any_test(row),
        }
    }

    fn any_test(&self, row: Row) -> Result<bool, Fault> {
        let holds = |left: &Datum, right: &Self, test: fn(Ordering) -> bool| {
            Ok(left.compare(&right.value(row)?)?.is_some_and(test))
        };
        match self {
            Self::Not(inner) => Ok(!inner.test(row)?),
            Self::All(tests) => Ok(!any(tests, |it| Ok(!it.test(row)?))?),
            Self::Any(tests) => any(tests, |it| it.test(row)),
            Self::IsNull(inner) => Ok(matches!(inner.value(row)?, Datum::Null)),
            Self::Compare(sides, test) => holds(&sides[0].value(row)?, &sides[1], *test),
            Self::In(value, choices) => {
                let value = value.value(row)?;
                any(choices, |choice| holds(&value, choice, Ordering::is_eq))
            }
            Self::Between(parts) => {
                let value = parts[0].value(row)?;
                Ok(holds(&value, &parts[1], Ordering::is_ge)? && holds(&value, &parts[2], Ordering::is_le)?)
            }
            Self::Matches(value, regex) => {
                Ok(value.text(row)?.is_some_and(|text| regex.is_match(trim(&text))))
            }
            _ => Ok(self.value(row)?.is_true()),
        }
    }

    /// [`Self::any_value`], with no call for a field or a number.
    #[inline(always)]
    fn value<'a>(&'a self, row: Row<'a>) -> Result<Datum<'a>, Fault> {
        match self {
            Self::Field(id) => Ok(field(row, *id)),
            Self::Number(number) => Ok(Datum::Number(*number)),
            _ => self.any_value(row),
        }
    }

    fn any_value<'a>(&'a self, row: Row<'a>) -> Result<Datum<'a>, Fault> {
        let value = match self {
            Self::Null => None,
            Self::Bool(value) => Some(Datum::Bool(*value)),
            Self::Text(text) => Some(Datum::Text(text.into())),
            Self::Field(_) | Self::Number(_) => Some(self.value(row)?),
            Self::Arithmetic(sides, operator) => {
                let numbers = sides[0].value(row)?.number()?.zip(sides[1].value(row)?.number()?);
                numbers.map(|(left, right)| operator.apply(left, right)).transpose()?.map(Datum::Number)
            }
            Self::Concat(parts) => concat(parts, row)?.map(|text| Datum::Text(text.into())),
            Self::Case { operand, branches, otherwise } => {
                let operand = operand.as_ref().map(|it| it.value(row)).transpose()?;
                for [when, then] in branches {
                    let is_chosen = match &operand {
                        Some(operand) => operand.compare(&when.value(row)?)? == Some(Ordering::Equal),
                        None => when.test(row)?,
                    };
                    if is_chosen {
                        return then.value(row);
                    }
                }
                return otherwise.value(row);
            }
            Self::Coalesce(values) => {
                values.iter().map(|it| it.value(row)).find(|it| !matches!(it, Ok(Datum::Null))).transpose()?
            }
            Self::Lower(inner) => inner.text(row)?.map(|text| Datum::Text(text.to_lowercase().into())),
            Self::Upper(inner) => inner.text(row)?.map(|text| Datum::Text(text.to_uppercase().into())),
            Self::Length(inner) => inner.text(row)?.map(|text| Datum::Number(text.chars().count().into())),
            Self::Substr(arguments) => substr(arguments, row)?.map(|text| Datum::Text(text.into())),
            Self::Not(_)
            | Self::All(_)
            | Self::Any(_)
            | Self::IsNull(_)
            | Self::Compare(..)
            | Self::FieldIsOneOf(..)
            | Self::In(..)
            | Self::Between(_)
            | Self::Matches(..) => Some(Datum::Bool(self.test(row)?)),
        };
        Ok(value.unwrap_or(Datum::Null))
    }

    fn text<'a>(&'a self, row: Row<'a>) -> Result<Option<Cow<'a, str>>, Fault> {
        self.value(row).map(Datum::into_text)
    }

    fn whole_number(&self, row: Row) -> Result<Option<i32>, Fault> {
        let whole = |number: Decimal| number.to_i32().filter(|_| number.is_integer());
        let number = self.value(row)?.number()?;
        number.map(|it| whole(it).ok_or(Fault::Other("substr needs whole numbers"))).transpose()
    }
}

/// Stops at the first node that passes, so that a fault in a later one doesn't count.
#[inline(always)]
fn any(nodes: &[Node], test: impl Fn(&Node) -> Result<bool, Fault>) -> Result<bool, Fault> {
    for node in nodes {
        if test(node)? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Operator {
    fn apply(self, left: Decimal, right: Decimal) -> Result<Decimal, Fault> {
        let result = match self {
            Self::Divide if right.is_zero() => return Err(Fault::Other("it divides by zero")),
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right),
        };
        result.ok_or(Fault::Other("a result has more than 28 digits"))
    }
}

fn concat(parts: &[Node], row: Row) -> Result<Option<String>, Fault> {
    let mut joined = String::new();
    for part in parts {
        let Some(text) = part.text(row)? else { return Ok(None) };
        if joined.len() + text.len() > MAX_RECORD_BYTES {
            return Err(Fault::Other("a text is longer than a record may be"));
        }
        joined += &text;
    }
    Ok(Some(joined))
}

/// As in DuckDB, a negative place counts from the end, and a negative length takes the characters before the place.
fn substr(arguments: &[Node], row: Row) -> Result<Option<String>, Fault> {
    let length = arguments.get(2).map_or(Ok(Some(i32::MAX)), |it| it.whole_number(row))?;
    let (Some(text), Some(place), Some(length)) =
        (arguments[0].text(row)?, arguments[1].whole_number(row)?, length)
    else {
        return Ok(None);
    };
    let (count, length) = (text.chars().count() as i64, i64::from(length));
    let from = if place < 0 { count + i64::from(place) } else { i64::from(place - 1) };
    let [from, to] = [from.min(from + length), from.max(from + length)].map(|it| it.max(0) as usize);
    Ok(Some(text.chars().skip(from).take(to - from).collect()))
}
