//! What a caller asks of the parsers: which fields to take from each record, and by which release's rules.

use serde::{Deserialize, Serialize};

use crate::text::Caseless;

/// A field's index in [`Projection::fields`].
pub type FieldId = usize;

/// A field to take from each record.
#[derive(Clone)]
pub struct Field {
    /// A column's name or number from 1, a dotted JSON path, or a group of the pattern.
    pub name: String,
    /// What messages call the setting that names the field, such as `--key`.
    pub option: &'static str,
    /// How the caller uses the field's value.
    pub usage: FieldUse,
    /// For a field that the caller [computes](crate::Computation): the fields that it is made from. A record that has a field
    /// of the whole name keeps its own value.
    pub inputs: Option<Vec<FieldId>>,
}

impl Field {
    /// A field that is not computed.
    pub fn new(name: &str, option: &'static str, usage: FieldUse) -> Self {
        Self { name: name.to_owned(), option, usage, inputs: None }
    }
}

/// How a caller uses a field, from the least demanding to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FieldUse {
    /// It is only copied to the output, so it is neither unescaped nor checked.
    Passthrough,
    /// It is read, and may be missing from a record.
    Optional,
    /// It is read, and a row that ends before its column is refused as truncated.
    Required,
}

/// The fields to take from each record, with hints for finding a table's header.
#[derive(Default)]
pub struct Projection {
    /// The fields, which a [`FieldId`] indexes.
    pub fields: Vec<Field>,
    /// The fields to write when a record is output as JSON. `None` writes the whole record.
    pub keep: Option<Vec<FieldId>>,
    /// The fields that hold times. In a table, such a field may join two columns, as `date+time`.
    pub time_fields: Vec<FieldId>,
    /// The fields that are read as instants and in no other way, so that a format may give them as [`Timestamp`]s.
    ///
    /// [`Timestamp`]: crate::time::Timestamp
    pub instant_fields: Vec<FieldId>,
    /// The fields that come with a record and are not in it, such as a Kafka message's key.
    pub metadata_fields: Vec<FieldId>,
    /// A row that has a time in one of these fields is a record, and not a header. If this is empty, any cell counts.
    pub record_times: Vec<FieldId>,
    /// A row that has one of these values in its field is a record, and not a header.
    pub known_values: Vec<(FieldId, Caseless)>,
    /// The path of the JSON array whose items are the records, if they are not the objects that hold it.
    pub each: Option<FieldId>,
    /// Whether the caller compares whole records, so that all of Parquet's columns are read even if few are kept.
    pub needs_whole_records: bool,
}

/// The version of the rules by which files become records. A finite job's positions and keys depend on those rules, so
/// a resumed job keeps the revision that it began with.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Revision {
    /// Release 0.1.0's rules. Its checkpoints name no revision.
    #[default]
    First,
    /// The current rules, which add Extended JSON, fields from folder names, and more checks of workbooks.
    Second,
}
