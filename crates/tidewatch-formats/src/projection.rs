//! The fields that a caller wants from each record.

use crate::text::Caseless;

/// A field's place in [`Projection::fields`].
pub type FieldId = usize;

#[derive(Clone)]
pub struct Field {
    pub name: String,
    /// The first option that names it.
    pub option: &'static str,
    pub usage: FieldUse,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FieldUse {
    /// Only shown with outcomes, or not in the record at all.
    Passthrough,
    /// Empty in many records.
    Optional,
    /// A row that ends before it was cut short.
    Required,
}

#[derive(Default)]
pub struct Projection {
    pub fields: Vec<Field>,
    pub keep: Option<Vec<FieldId>>,
    pub time_fields: Vec<FieldId>,
    pub metadata_fields: Vec<FieldId>,
    pub record_times: Vec<FieldId>,
    pub known_values: Vec<(FieldId, Caseless)>,
}
