//! Fields that the caller computes from other fields. Each is computed when it is read, so one that nobody reads costs nothing.

use super::slots::Kind;
use super::{Row, Value};
use crate::projection::FieldId;

/// Gives a [computed field](crate::Field::inputs) its value.
pub trait Computation: Send + Sync {
    /// The value in this record. New text is [stored](Row::store) with the record.
    fn value<'a>(&'a self, row: Row<'a>) -> Value<'a>;
}

impl<'a> Row<'a> {
    /// Keeps a copy of `text` for as long as the record.
    #[inline]
    pub fn store(self, text: &str) -> &'a str {
        self.batch.computed.alloc_str(text)
    }

    /// Whether the record itself holds the field, so that its value is not computed.
    #[inline]
    pub fn holds(self, field: FieldId) -> bool {
        !self.slots[field].is(Kind::Missing) || self.batch.layout.has_folder_field(field)
    }
}
