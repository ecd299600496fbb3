//! A serde deserializer for a table's row. It reads numbers and booleans as spreadsheets write them, which `csv`'s doesn't.

use std::str::FromStr;

use serde::de::value::{BorrowedStrDeserializer, Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use crate::text::{boolean, quote};

/// A row's cells, with the names of their columns if the table has a header.
pub(super) struct TableRow<'a, I> {
    pub(super) names: Option<&'a [String]>,
    pub(super) cells: I,
}

impl<'a, I: Iterator<Item = Cell<'a>>> Deserializer<'a> for TableRow<'a, I> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.names {
            Some(names) => {
                let pairs = self.cells.zip(names).map(|(cell, name)| (name.as_str(), cell));
                visitor.visit_map(MapDeserializer::new(pairs))
            }
            None => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.cells))
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct map
        struct enum identifier ignored_any
    }
}

/// A cell's trimmed text, or `None` if the row ends before it.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a>(pub(super) Option<&'a str>);

impl<'a> Cell<'a> {
    fn text(self) -> Result<&'a str, Error> {
        self.0.ok_or_else(|| Error::custom("the row ends before it"))
    }

    /// Also reads `7.0` and `7,00`.
    fn integer<T: FromStr>(self, kind: &str) -> Result<T, Error> {
        let text = self.text()?;
        text.parse().or_else(|_| {
            let whole =
                fraction_of(text)?.filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
            whole.and_then(|(whole, _)| whole.parse().ok()).ok_or_else(|| is_not(text, kind))
        })
    }

    /// Also reads a decimal comma. `NaN` and `inf` stand for a value that is missing, and JSON can't hold them.
    fn float(self) -> Result<f64, Error> {
        let text = self.text()?;
        let number = match text.parse::<f64>() {
            Ok(number) => Some(number),
            Err(_) => {
                fraction_of(text)?.and_then(|(whole, fraction)| format!("{whole}.{fraction}").parse().ok())
            }
        };
        number.filter(|number| number.is_finite()).ok_or_else(|| is_not(text, "a number"))
    }
}

/// Splits a number at its point or comma. It fails if that may as well separate thousands, as in `1,000`.
fn fraction_of(text: &str) -> Result<Option<(&str, &str)>, Error> {
    let parts = text.split_once(['.', ',']);
    let has_thousands = parts.is_some_and(|(whole, fraction)| {
        let is_group = fraction.len() == 3 && fraction.bytes().all(|digit| digit.is_ascii_digit());
        is_group && whole.parse::<i16>().is_ok_and(|whole| (1..1000).contains(&whole.unsigned_abs()))
    });
    match has_thousands {
        true => Err(Error::custom(format!(
            "{} may have decimals or thousands: export it with no separator for thousands",
            quote(text)
        ))),
        false => Ok(parts),
    }
}

fn is_not(text: &str, kind: &str) -> Error {
    Error::custom(format!("{} is not {kind}", quote(text)))
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ident),*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.integer(concat!("a whole number that fits ", stringify!($type)))?)
        }
    )*};
}

macro_rules! texts {
    ($($method:ident),*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.visit_borrowed_str(self.text()?)
        }
    )*};
}

impl<'a> Deserializer<'a> for Cell<'a> {
    type Error = Error;

    /// For a type that doesn't say what it wants, such as a tagged enum. Digits with a leading zero are a code, and stay text.
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.0.unwrap_or_default();
        match text.as_bytes() {
            [] => visitor.visit_unit(),
            [b'0', b'0'..=b'9', ..] | [b'+', ..] => visitor.visit_borrowed_str(text),
            _ if let Ok(number) = text.parse() => visitor.visit_u64(number),
            _ if let Ok(number) = text.parse() => visitor.visit_i64(number),
            _ if text.contains('.')
                && let Ok(number) = self.float() =>
            {
                visitor.visit_f64(number)
            }
            _ if text.len() > 3
                && let Some(value) = boolean(text) =>
            {
                visitor.visit_bool(value)
            }
            _ => visitor.visit_borrowed_str(text),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.text()?;
        visitor.visit_bool(boolean(text).ok_or_else(|| is_not(text, "true or false"))?)
    }

    integers!(
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128, deserialize_u8 visit_u8 u8,
        deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64,
        deserialize_u128 visit_u128 u128
    );

    texts!(
        deserialize_char,
        deserialize_str,
        deserialize_string,
        deserialize_bytes,
        deserialize_byte_buf,
        deserialize_identifier
    );

    fn deserialize_f32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.float()?)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_none_or(str::is_empty) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.text()?))
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        unit unit_struct seq tuple tuple_struct map struct
    }
}

impl<'a> IntoDeserializer<'a> for Cell<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
