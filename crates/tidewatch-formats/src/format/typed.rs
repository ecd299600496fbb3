//! Reads whole records into a serde type: JSON by `serde_json`, and a table's rows cell by cell.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde_aux::serde_introspection::serde_introspect;

use super::cells::{Cell, TableRow};
use super::csv::{Splitter, columns_named};
use super::{Columns, Layout, Schema, Syntax};
use crate::error::{ErrorKind, Result};
use crate::framing::Frame;
use crate::limits::{MAX_RECORD_BYTES, too_long};
use crate::projection::{Field, FieldUse, Projection, Revision};
use crate::text::{list, quote, trim};

/// In a table with no header, a time is looked for in this many columns of the first rows.
const TIMED_COLUMNS: usize = 32;

/// The schema by which to [detect](super::detect) the layout of an input of `T`. Its fields are those of `T`, if that is a
/// struct, and they find a table's header.
pub fn typed_schema<T: DeserializeOwned>() -> Result<Schema> {
    let names = serde_introspect::<T>().iter().map(|&name| name.to_owned());
    let named = names.len();
    let names = names.chain((1..=TIMED_COLUMNS).map(|column| column.to_string()));
    let fields = Vec::from_iter(names.map(|name| Field::new(&name, "the field", FieldUse::Optional)));
    let record_times = (named..fields.len()).collect();
    Schema::new(Projection { fields, record_times, ..Projection::default() }, None, Revision::Second)
}

/// Reads the records of one input as values of `T`.
pub struct TypedDecoder<T> {
    /// A table's column names, spelled as the fields that they match. `None` reads its columns by position.
    header: Option<Vec<String>>,
    splitter: Splitter,
    records: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> TypedDecoder<T> {
    /// `layout` must have been detected with the [`typed_schema`] of `T`. A table that has none of its fields is refused.
    pub fn new(layout: &Layout) -> Result<Self> {
        let header = match &layout.syntax {
            Syntax::Delimited(columns) => header_for(serde_introspect::<T>(), columns)?,
            _ => None,
        };
        Ok(Self { header, splitter: Splitter::default(), records: PhantomData })
    }

    /// The record in `frame` of `text`, or why it can't be read. `None` for a blank line or a repeated header. It fails
    /// if the rest of the input can't be read either.
    pub fn decode(
        &mut self,
        layout: &Layout,
        text: &[u8],
        frame: &Frame,
    ) -> Result<Option<Result<T, String>>> {
        let bytes = &text[frame.record.clone()];
        Ok(match (&layout.syntax, simdutf8::basic::from_utf8(bytes)) {
            _ if bytes.len() > MAX_RECORD_BYTES => Some(Err(too_long("it is"))),
            (_, Err(_)) => Some(Err("it is not valid text in the file's encoding".to_owned())),
            _ if frame.unclosed_quote => Some(Err("it has a quote that is never closed".to_owned())),
            (_, Ok(record)) if trim(record).is_empty() => None,
            (Syntax::Delimited(columns), Ok(row)) => self.decode_row(columns, row)?,
            (_, Ok(json)) => Some(serde_json::from_str(json).map_err(|error| json_reason(&error))),
        })
    }

    fn decode_row(&mut self, columns: &Columns, row: &str) -> Result<Option<Result<T, String>>> {
        self.splitter.split(row, columns.delimiter);
        let cells = || self.splitter.cells(row).map(trim);
        if columns.is_header(row) || cells().all(str::is_empty) {
            return Ok(None);
        }
        if let Some(header) = &columns.header
            && cells().take(2).all(|cell| header.labels.iter().any(|label| label == cell))
            && columns.is_reordered_header(&Vec::from_iter(cells().map(str::to_owned)))
        {
            return Err(
                ErrorKind::Malformed.error("it has a second header, with the columns in another order")
            );
        }
        // A row with more values than the others has probably had its cells shifted.
        if !cells().skip(columns.width).all(str::is_empty) {
            return Ok(Some(Err(format!(
                "{} fields are expected, and the row has {}",
                columns.width,
                cells().count()
            ))));
        }
        // The column that was taken last is the one at fault, unless the error comes after the row's end.
        let (mut cells, mut taken) = (cells(), 0);
        let padded = std::iter::from_fn(|| {
            taken += 1;
            (taken <= columns.width).then(|| Cell(cells.next()))
        });
        let names = self.header.as_deref();
        let record = T::deserialize(TableRow { names, cells: padded });
        // With no header, a shifted row among the first ones widens the table, so only the type shows the right width.
        if record.is_ok() && columns.header.is_none() && cells.any(|cell| !cell.is_empty()) {
            return Ok(Some(Err(format!("{taken} fields are expected, and the row has more"))));
        }
        Ok(Some(record.map_err(|error| match names.map(|names| names.get(taken.wrapping_sub(1))) {
            Some(Some(name)) => format!("column {}: {error}", quote(name)),
            None if (1..=columns.width).contains(&taken) => format!("column {taken}: {error}"),
            _ => error.to_string(),
        })))
    }
}

/// serde_json's message, whose line would be counted from the record and not from the file.
fn json_reason(error: &serde_json::Error) -> String {
    let (message, place) =
        (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
    message.strip_suffix(&place).unwrap_or(&message).to_owned()
}

fn header_for(fields: &[&str], columns: &Columns) -> Result<Option<Vec<String>>> {
    let wanted = || list(fields.iter().map(|field| quote(field)));
    let Some(header) = &columns.header else {
        return match fields.is_empty() || fields.len() == columns.width {
            true => Ok(None),
            false => Err(ErrorKind::UnknownLayout.error(format!(
                "it has no header, and {} columns for the {} fields {}",
                columns.width,
                fields.len(),
                wanted()
            ))),
        };
    };
    let mut names = header.labels.clone();
    // An exact match comes last, so that it wins over a field that differs only in letter case.
    let (exact, loose): (Vec<&str>, Vec<&str>) =
        fields.iter().partition(|field| names.iter().any(|it| it == *field));
    for field in loose.into_iter().chain(exact) {
        columns_named(&header.names, field)
            .into_iter()
            .for_each(|column| field.clone_into(&mut names[column]));
    }
    if !fields.is_empty() && !names.iter().any(|name| fields.contains(&name.as_str())) {
        let found = list(header.labels.iter().map(|label| quote(label)));
        return Err(
            ErrorKind::UnknownLayout.error(format!("it has the columns {found}, and none of {}", wanted()))
        );
    }
    Ok(Some(names))
}
