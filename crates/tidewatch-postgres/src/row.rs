//! One row, and the form in which it is staged.
//!
//! A row is a version byte, and then its values. A value is a byte for its [`Type`], four bytes of length and
//! PostgreSQL's binary form, or text for JSON and decimals; a null is one zero byte. A byte of 255 ends the row. Numbers are big-endian.

use tidewatch::{EventTime, Result};

use crate::sanitize::{sanitize_json, sanitize_text};
use crate::table::{Type, quoted};

pub(crate) const VERSION: u8 = 1;
pub(crate) const NULL: u8 = 0;
pub(crate) const END: u8 = 255;

/// PostgreSQL's epoch, the start of 2000, from which it counts microseconds.
const EPOCH_UNIX_MILLIS: i64 = 946_684_800_000;
/// The range of `timestamptz`: from 4714 BC to the end of 294276.
const TIMESTAMP_MICROS: std::ops::Range<i64> = -211_813_488_000_000_000..9_223_371_331_200_000_000;

/// Takes one value, or [`null`](Self::null), for each of the [`Table`](crate::Table)'s columns in order.
///
/// Too few or too many values, or one of another type, fail the job. What is *in* a value never does, since one odd
/// record must not hold up all the others: each method says what it does with what PostgreSQL would refuse.
pub struct Row<'a> {
    staged: &'a mut Vec<u8>,
    columns: std::slice::Iter<'a, (String, Type)>,
    error: Option<String>,
}

impl Row<'_> {
    /// A [`Type::Text`]. NUL becomes U+FFFD, and text is cut at 16 MiB.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.push(Type::Text, sanitize_text(text).as_bytes())
    }

    /// A [`Type::Timestamp`]. One before 4714 BC is `-infinity`, and one after the year 294276 is `infinity`.
    pub fn timestamp(&mut self, time: EventTime) -> &mut Self {
        let micros = match time.unix_millis().saturating_sub(EPOCH_UNIX_MILLIS).saturating_mul(1000) {
            micros if TIMESTAMP_MICROS.contains(&micros) => micros,
            ..0 => i64::MIN,
            _ => i64::MAX,
        };
        self.push(Type::Timestamp, &micros.to_be_bytes())
    }

    /// A [`Type::Json`], from its text.
    ///
    /// `\u0000`, lone surrogates and bytes that aren't UTF-8 become U+FFFD. These become JSON strings that hold their
    /// text: a number that would take over 16,000 digits to write out, whatever is nested more than 100 deep, text that
    /// isn't JSON, and the first 16 MiB of a longer document.
    pub fn json(&mut self, json: impl AsRef<[u8]>) -> &mut Self {
        // The strict check is several times as fast as the lossy one.
        let json = json.as_ref();
        let json = str::from_utf8(json).map_or_else(|_| String::from_utf8_lossy(json), Into::into);
        self.push(Type::Json, sanitize_json(&json).as_bytes())
    }

    /// A [`Type::Boolean`].
    pub fn boolean(&mut self, value: bool) -> &mut Self {
        self.push(Type::Boolean, &[value.into()])
    }

    /// A [`Type::BigInt`].
    pub fn big_int(&mut self, value: i64) -> &mut Self {
        self.push(Type::BigInt, &value.to_be_bytes())
    }

    /// A [`Type::Double`]. NaN and the infinities are stored as they are.
    pub fn double(&mut self, value: f64) -> &mut Self {
        self.push(Type::Double, &value.to_be_bytes())
    }

    /// A [`Type::Numeric`]: exactly `digits`, with the last `scale` of them after the decimal point.
    pub fn numeric(&mut self, digits: i128, scale: u8) -> &mut Self {
        self.push(Type::Numeric, format!("{digits}e-{scale}").as_bytes())
    }

    /// SQL's null, in a column of any type.
    pub fn null(&mut self) -> &mut Self {
        self.next_column(None);
        self.staged.push(NULL);
        self
    }

    #[inline]
    fn push(&mut self, given: Type, value: &[u8]) -> &mut Self {
        self.next_column(Some(given));
        self.staged.push(given as u8);
        self.staged.extend((value.len() as u32).to_be_bytes());
        self.staged.extend(value);
        self
    }

    fn next_column(&mut self, given: Option<Type>) {
        let error = match (self.columns.next(), given) {
            (None, _) => "a row has more values than the table has columns".to_owned(),
            (Some((name, kind)), Some(given)) if *kind != given => {
                format!("the column {} is {kind:?}, and was given {given:?}", quoted(name))
            }
            _ => return,
        };
        self.error.get_or_insert(error);
    }
}

/// Appends the row that `fill` makes to `staged`. After an error, `staged` is unchanged.
pub(crate) fn stage(
    columns: &[(String, Type)],
    staged: &mut Vec<u8>,
    fill: impl FnOnce(&mut Row) -> Result<()>,
) -> Result<()> {
    let start = staged.len();
    staged.push(VERSION);
    let mut row = Row { staged, columns: columns.iter(), error: None };
    let filled = fill(&mut row).and_then(|()| match (row.error, row.columns.next()) {
        (Some(error), _) => Err(error.into()),
        (None, Some((name, _))) => Err(format!("a row has no value for the column {}", quoted(name)).into()),
        (None, None) => Ok(()),
    });
    staged.push(END);
    filled.inspect_err(|_| staged.truncate(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn staged(fill: impl FnOnce(&mut Row)) -> Result<Vec<u8>, String> {
        let (columns, mut staged) = ([("a".into(), Type::Text), ("b".into(), Type::BigInt)], Vec::new());
        let outcome = stage(&columns, &mut staged, |row| {
            fill(row);
            Ok(())
        });
        assert_eq!(outcome.is_err(), staged.is_empty());
        outcome.map(|()| staged).map_err(|error| error.to_string())
    }

    #[test]
    fn the_stored_form_stays_as_it_is() {
        assert_eq!(staged(|row| _ = row.text("hi").null()).unwrap(), b"\x01\x01\0\0\0\x02hi\0\xff");
    }

    #[test]
    fn a_row_must_fit_the_columns() {
        assert!(staged(|row| _ = row.null()).unwrap_err().contains("no value for the column \"b\""));
        assert!(staged(|row| _ = row.null().null().null()).unwrap_err().contains("more values"));
        assert!(
            staged(|row| _ = row.null().double(1.0)).unwrap_err().contains("is BigInt, and was given Double")
        );
    }
}
