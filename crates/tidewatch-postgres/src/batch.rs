//! Transposes staged rows into an array for each column, so that one `INSERT … unnest` adds them all.

use bytes::BytesMut;
use tidewatch::Result;
use tokio_postgres::types::{self, IsNull, ToSql, to_sql_checked};

use crate::Type;
use crate::row::{END, NULL, VERSION};

/// Bounds one statement. The engine publishes about 4 MB at a time, but huge values can make that much more.
const MAX_BATCH_BYTES: usize = 16 << 20;

/// A value that is already in PostgreSQL's binary form.
#[derive(Debug)]
pub(crate) struct BinaryValue<'a>(&'a [u8]);

impl ToSql for BinaryValue<'_> {
    fn to_sql(&self, _: &types::Type, out: &mut BytesMut) -> Result<IsNull> {
        out.extend_from_slice(self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &types::Type) -> bool {
        true
    }

    to_sql_checked!();
}

pub(crate) struct RowBatch<'a> {
    pub(crate) columns: Vec<Vec<Option<BinaryValue<'a>>>>,
    /// The staged size of these rows, by which they advance the mark.
    pub(crate) bytes: usize,
}

impl<'a> RowBatch<'a> {
    /// Reads as many of the first rows as one statement should carry. A row may end after the `required` columns.
    pub(crate) fn read(types: &[Type], required: usize, staged: &'a [u8]) -> Result<Self> {
        let mut batch = Self { columns: types.iter().map(|_| Vec::new()).collect(), bytes: 0 };
        while batch.bytes < staged.len().min(MAX_BATCH_BYTES) {
            let rest = batch.read_row(types, required, &staged[batch.bytes..]).ok_or(
                "the checkpoint holds output that was staged for other columns, by another kind of sink or by a \
                 later version: run the job as it was until that is published",
            )?;
            batch.bytes = staged.len() - rest.len();
        }
        Ok(batch)
    }

    fn read_row(&mut self, types: &[Type], required: usize, staged: &'a [u8]) -> Option<&'a [u8]> {
        let mut rest = staged.strip_prefix(&[VERSION])?;
        for (index, (column, &kind)) in self.columns.iter_mut().zip(types).enumerate() {
            if index >= required && rest.starts_with(&[END]) {
                column.push(None);
            } else if let Some(after) = rest.strip_prefix(&[NULL]) {
                column.push(None);
                rest = after;
            } else {
                let (length, after) = rest.strip_prefix(&[kind as u8])?.split_first_chunk()?;
                let (value, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
                column.push(Some(BinaryValue(value)));
                rest = after;
            }
        }
        rest.strip_prefix(&[END])
    }

    /// Truncates a text column's values to `length` characters, or bytes. Returns whether any was longer.
    pub(crate) fn truncate(&mut self, column: usize, length: usize, counts_bytes: bool) -> bool {
        let mut was_truncated = false;
        let values = self.columns[column].iter_mut().flatten();
        for BinaryValue(value) in values.filter(|value| value.0.len() > length) {
            let Ok(text) = str::from_utf8(value) else { continue };
            let end = match counts_bytes {
                true => text.floor_char_boundary(length),
                false => text.char_indices().nth(length).map_or(text.len(), |(end, _)| end),
            };
            was_truncated |= end < text.len();
            *value = &value[..end];
        }
        was_truncated
    }
}

/// The type of the array that carries a column. JSON goes as text, since its column may be any of three types. A decimal is
/// staged as text.
pub(crate) fn array_type(kind: Type) -> types::Type {
    match kind {
        Type::Text | Type::Json | Type::Numeric => types::Type::TEXT_ARRAY,
        Type::Timestamp => types::Type::TIMESTAMPTZ_ARRAY,
        Type::Boolean => types::Type::BOOL_ARRAY,
        Type::BigInt => types::Type::INT8_ARRAY,
        Type::Double => types::Type::FLOAT8_ARRAY,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_for_other_columns_and_broken_rows_are_refused() {
        let (staged, types) = (b"\x01\x01\0\0\0\x02hi\0\xff", [Type::Text, Type::BigInt, Type::Text]);
        assert_eq!(RowBatch::read(&types[..2], 2, staged).unwrap().bytes, staged.len());
        assert!(
            [&types[..1], &types[1..], &types]
                .iter()
                .all(|types| RowBatch::read(types, types.len(), staged).is_err())
        );
        assert!((1..staged.len()).all(|length| RowBatch::read(&types[..2], 2, &staged[..length]).is_err()));
    }

    #[test]
    fn a_row_that_was_staged_before_a_column_was_added_has_null_there() {
        let batch = RowBatch::read(&[Type::Text, Type::Boolean], 1, b"\x01\x01\0\0\0\x02hi\xff").unwrap();
        assert!(matches!([&batch.columns[0][..], &batch.columns[1]], [[Some(BinaryValue(b"hi"))], [None]]));
    }
}
