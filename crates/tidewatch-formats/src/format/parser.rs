//! One parser for all the formats, so that its callers don't depend on which one an input has.

use std::sync::Arc;

use super::csv::{self, Splitter, column_number};
use super::json::{self, FieldFinder, JsonReader, PathTree};
use super::pattern::Pattern;
use super::values::Slots;
use super::{Layout, Syntax, Value, Values};
use crate::error::Result;
use crate::limits::{MAX_COLUMNS, MAX_RECORD_BYTES, too_wide};
use crate::projection::{FieldId, Projection, Revision};
use crate::text::{push_json_member, trim};

/// A projection, compiled for each format. Threads share it, and each makes its own [`Parser`].
pub struct Schema {
    /// The fields to take from each record.
    pub projection: Projection,
    /// Which release's rules to read by.
    pub revision: Revision,
    pub(super) json_paths: PathTree,
    pub(super) pattern: Option<Pattern>,
}

impl Schema {
    /// With a `pattern`, each line of text is a record whose fields are that regular expression's groups.
    pub fn new(projection: Projection, pattern: Option<&str>, revision: Revision) -> Result<Self> {
        Ok(Self {
            revision,
            json_paths: PathTree::of(&projection)?,
            pattern: pattern.map(|pattern| Pattern::new(pattern, &projection)).transpose()?,
            projection,
        })
    }

    /// Whether text is read by a regular expression.
    #[inline]
    pub fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// The member names that [`Parser::write_json`] will write, if the projection or the layout fixes them in advance.
    pub fn kept_names(&self, layout: Option<&Layout>) -> Option<Vec<String>> {
        match (&self.projection.keep, layout.map(|it| &it.syntax), &self.pattern) {
            (Some(keep), ..) => {
                let names = keep.iter().map(|&field| trim(&self.projection.fields[field].name));
                // A column that is given by number goes under its header's name.
                names.map(|name| column_number(name).is_none().then(|| name.to_owned())).collect()
            }
            (None, Some(Syntax::Delimited(columns)), _) => Some(columns.header.as_ref()?.labels.clone()),
            (None, _, pattern) => {
                Some(pattern.as_ref()?.kept.iter().map(|(_, label)| label.clone()).collect())
            }
        }
    }
}

/// The result of parsing one record.
pub enum Parsed {
    /// The record is valid, and [`Parser::values`] has its fields.
    Record,
    /// An empty line or row, or a repeated header.
    Blank,
    /// A line that the schema's pattern doesn't match.
    OtherLine,
    /// The record is invalid, for this reason.
    Unreadable(String),
}

/// The result of [`Parser::peek_fields`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peeked {
    /// Every value that a full parse would find in those fields was visited.
    AllFields,
    /// The line is blank, or the schema's pattern doesn't match it.
    NoRecord,
    /// A full parse was needed, and it failed.
    Unreadable,
}

/// Parses one record at a time, and holds the positions of its fields until the next.
pub struct Parser {
    schema: Arc<Schema>,
    json: JsonReader,
    json_finders: Vec<FieldFinder>,
    splitter: Splitter,
    pattern: Option<Pattern>,
    slots: Slots,
}

impl Parser {
    /// A parser for one thread.
    pub fn new(schema: Arc<Schema>) -> Self {
        let fields = &schema.projection.fields;
        Self {
            json: JsonReader::new(&schema.projection),
            json_finders: fields.iter().map(|field| FieldFinder::new(&field.name)).collect(),
            splitter: Splitter::default(),
            pattern: schema.pattern.clone(),
            slots: Slots::new(fields.len()),
            schema,
        }
    }

    /// The fields of `record`, which was parsed last.
    #[inline]
    pub fn values<'a>(&'a self, record: &'a str) -> Values<'a> {
        Values { record, slots: &self.slots }
    }

    /// Overrides a field of the record that was parsed last, such as with a Kafka message's key.
    #[inline]
    pub fn set(&mut self, field: FieldId, text: &str) {
        self.slots.set_copy(field, text);
    }

    /// Finds the projected fields of one record, which is given without its line ending.
    pub fn parse(&mut self, layout: &Layout, record: &str) -> Parsed {
        self.slots.clear();
        let read = match &layout.syntax {
            _ if trim(record).is_empty() => return Parsed::Blank,
            Syntax::Json => self.json.read(record, &self.schema, &mut self.slots),
            Syntax::Delimited(columns) => {
                self.splitter.split(record, columns.delimiter);
                if self.splitter.width() > MAX_COLUMNS {
                    return Parsed::Unreadable(too_wide());
                }
                if columns.is_header(record) || self.splitter.cells(record).all(|it| trim(it).is_empty()) {
                    return Parsed::Blank;
                }
                columns.read(record, &self.splitter, &mut self.slots)
            }
            Syntax::Pattern if self.pattern.as_mut().is_some_and(|it| it.read(record, &mut self.slots)) => {
                Ok(())
            }
            Syntax::Pattern => return Parsed::OtherLine,
        };
        layout.folder_fields.iter().for_each(|(field, value)| self.slots.set_from_folder(*field, value));
        read.map_or_else(Parsed::Unreadable, |()| Parsed::Record)
    }

    /// Appends the kept fields of the record that was parsed last, as a JSON object on one line.
    ///
    /// It appends nothing if the record is already exactly that, so the caller can use the record without a copy.
    #[inline]
    pub fn write_json(&self, layout: &Layout, record: &str, out: &mut String) {
        let (projection, syntax, start) = (&self.schema.projection, &layout.syntax, out.len());
        let non_finite = matches!(syntax, Syntax::Json) && self.json.non_finite;
        if matches!(syntax, Syntax::Json) && projection.keep.is_none() {
            if non_finite || trim(record).len() < record.len() || json::has_line_break(record) {
                json::push_on_one_line(out, trim(record));
            }
        } else {
            out.push('{');
            match syntax {
                Syntax::Json => self.json.write_kept_members(record, &self.slots, out),
                Syntax::Delimited(columns) => columns.write_members(record, &self.splitter, projection, out),
                Syntax::Pattern => self.pattern.iter().for_each(|pattern| pattern.write_members(record, out)),
            }
            for (field, value) in &layout.folder_fields {
                if self.slots.is_from_folder(*field) && projection.keep.iter().flatten().any(|it| it == field)
                {
                    push_json_member(out, trim(&projection.fields[*field].name), value);
                }
            }
            out.truncate(out.len() - usize::from(out.ends_with(',')));
            out.push('}');
        }
        if non_finite {
            json::null_non_finite(out, start);
        }
    }

    /// Whether the record is a second header with the fields in other columns, under which the rows would be misread.
    pub fn is_other_header(&mut self, syntax: &Syntax, record: &[u8]) -> bool {
        let (Syntax::Delimited(columns), Ok(row)) = (syntax, str::from_utf8(record)) else { return false };
        self.splitter.split(row, columns.delimiter);
        columns.is_reordered_header(&Vec::from_iter(self.splitter.cells(row).map(str::to_owned)))
    }

    /// Forgets where earlier peeks found each field. Otherwise, which copy of a duplicated field is found would depend
    /// on the records that this thread saw before.
    pub fn reset_peeks(&mut self) {
        self.json_finders.iter_mut().for_each(FieldFinder::reset);
    }

    /// Calls `visit` with the text of some fields, perhaps untrimmed, and if possible without parsing the record.
    ///
    /// It visits at least every value that `parse` would find. For a record that `parse` refuses, it may visit
    /// anything. A JSON object or array is given as `{}`.
    #[inline]
    pub fn peek_fields(
        &mut self,
        layout: &Layout,
        record: &[u8],
        fields: &[FieldId],
        mut visit: impl FnMut(FieldId, &[u8]),
    ) -> Peeked {
        let mut quick = |&field: &FieldId| {
            let bytes = match &layout.syntax {
                Syntax::Json => Some(self.json_finders[field].find(record)?),
                Syntax::Delimited(columns) if !columns.time_columns.is_empty() => return None,
                Syntax::Delimited(columns) => match columns.by_field[field] {
                    Some(column) => csv::peek_cell(record, columns.delimiter, column).ok()?,
                    None if layout.lacks(field) => None,
                    None => return None,
                },
                Syntax::Pattern => return None,
            };
            bytes.inspect(|bytes| visit(field, bytes));
            Some(())
        };
        if fields.iter().all(|field| quick(field).is_some()) {
            return Peeked::AllFields;
        }
        let Ok(record) = simdutf8::basic::from_utf8(record) else { return Peeked::Unreadable };
        match self.parse(layout, record) {
            Parsed::Record => {}
            Parsed::Blank | Parsed::OtherLine => return Peeked::NoRecord,
            Parsed::Unreadable(_) => return Peeked::Unreadable,
        }
        for &field in fields {
            match self.values(record).get(field) {
                Value::Text(text) => visit(field, text.as_bytes()),
                Value::Nested => visit(field, b"{}"),
                Value::Missing => {}
            }
        }
        Peeked::AllFields
    }

    /// A best guess at a field of a refused record, such as one that is not UTF-8, is truncated or has surplus cells.
    #[cold]
    pub fn recover_field(&mut self, layout: &Layout, record: &[u8], field: FieldId) -> Option<String> {
        let record = String::from_utf8_lossy(&record[..record.len().min(MAX_RECORD_BYTES)]);
        let text = match (self.parse(layout, &record), &layout.syntax) {
            (Parsed::Record, _) => match self.values(&record).get(field) {
                Value::Text(text) => text,
                Value::Missing | Value::Nested => return None,
            },
            (Parsed::Unreadable(_), Syntax::Delimited(columns)) => {
                self.splitter.cell(&record, columns.by_field[field]?)?
            }
            (Parsed::Unreadable(_), Syntax::Json) => {
                str::from_utf8(self.json_finders[field].find(record.as_bytes())?).ok()?
            }
            _ => return None,
        };
        Some(trim(text).to_owned())
    }
}
