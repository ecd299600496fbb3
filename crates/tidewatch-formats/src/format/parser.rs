//! One parser for all the formats, so that nothing above it depends on which an input has.

use std::sync::Arc;

use super::columns::column_number;
use super::delimited::{self, Splitter};
use super::json::{self, JsonReader};
use super::json_glance::JsonGlance;
use super::json_paths::Level;
use super::pattern::Pattern;
use super::values::Slots;
use super::{Layout, Revision, Syntax, Value, Values};
use crate::error::Result;
use crate::limits::{MAX_RECORD_BYTES, MOST_COLUMNS, too_wide};
use crate::projection::{FieldId, Projection};
use crate::text::{push_json_string, trim};

/// The selection, compiled for each format. Threads share it, and each makes its own [`Parser`].
pub struct Schema {
    pub projection: Projection,
    pub revision: Revision,
    json_paths: Level,
    pub(super) pattern: Option<Pattern>,
}

impl Schema {
    pub fn new(projection: Projection, pattern: Option<&str>, revision: Revision) -> Result<Self> {
        Ok(Self {
            revision,
            json_paths: Level::of(&projection)?,
            pattern: pattern.map(|pattern| Pattern::new(pattern, &projection)).transpose()?,
            projection,
        })
    }

    pub fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// The names in an outcome's `event`, if the options or the input's layout tell.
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

pub enum Parsed {
    Record,
    /// An empty line or row, or the header again: not a record.
    Blank,
    /// A line that `--pattern` doesn't match.
    OtherLine,
    Unreadable(String),
}

/// How far what a glance gave can be relied on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peeked {
    /// If the record can be parsed, it has nothing more in those fields.
    AllFields,
    /// It is blank, or a line that `--pattern` doesn't match.
    NoRecord,
    Unreadable,
}

pub struct Parser {
    schema: Arc<Schema>,
    json: JsonReader,
    json_glances: Vec<JsonGlance>,
    splitter: Splitter,
    pattern: Option<Pattern>,
    slots: Slots,
}

impl Parser {
    pub fn new(schema: Arc<Schema>) -> Self {
        let mut json = JsonReader::new(&schema.projection);
        json.unwraps_extended_json = schema.revision != Revision::First;
        Self {
            json,
            json_glances: schema.projection.fields.iter().map(|field| JsonGlance::new(&field.name)).collect(),
            splitter: Splitter::default(),
            pattern: schema.pattern.clone(),
            slots: Slots::new(schema.projection.fields.len()),
            schema,
        }
    }

    /// The fields of `record`, which was parsed last.
    pub fn values<'a>(&'a self, record: &'a str) -> Values<'a> {
        Values { record, slots: &self.slots }
    }

    /// Gives a field of the record that was parsed last a value from elsewhere.
    pub fn set(&mut self, field: FieldId, text: &str) {
        self.slots.set_copy(field, text);
    }

    pub fn parse(&mut self, layout: &Layout, record: &str) -> Parsed {
        let Schema { projection, json_paths, .. } = &*self.schema;
        self.slots.clear();
        let read = match &layout.syntax {
            _ if trim(record).is_empty() => return Parsed::Blank,
            Syntax::Json => self.json.read(record, json_paths, projection, &mut self.slots),
            Syntax::Delimited(columns) => {
                self.splitter.split(record, columns.delimiter);
                if self.splitter.width() > MOST_COLUMNS {
                    return Parsed::Unreadable(too_wide());
                } else if columns.is_header(record)
                    || self.splitter.cells(record).all(|cell| trim(cell).is_empty())
                {
                    return Parsed::Blank;
                }
                columns.read(record, &self.splitter, &mut self.slots)
            }
            Syntax::Pattern => {
                match self.pattern.as_mut().is_some_and(|it| it.read(record, &mut self.slots)) {
                    true => Ok(()),
                    false => return Parsed::OtherLine,
                }
            }
        };
        layout.folder_fields.iter().for_each(|(field, value)| self.slots.set_from_folder(*field, value));
        read.map_or_else(Parsed::Unreadable, |()| Parsed::Record)
    }

    /// Appends the JSON object that outcomes show for the record parsed last, unless that is the record itself.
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
                    push_json_string(out, trim(&projection.fields[*field].name));
                    out.push(':');
                    push_json_string(out, value);
                    out.push(',');
                }
            }
            out.truncate(out.len() - usize::from(out.ends_with(',')));
            out.push('}');
        }
        if non_finite {
            json::null_non_finite(out, start);
        }
    }

    /// Whether it is a second header, under which the rows would be misread.
    pub fn is_other_header(&mut self, syntax: &Syntax, record: &[u8]) -> bool {
        let (Syntax::Delimited(columns), Ok(row)) = (syntax, str::from_utf8(record)) else { return false };
        self.splitter.split(row, columns.delimiter);
        columns.are_moved_by(&Vec::from_iter(self.splitter.cells(row).map(str::to_owned)))
    }

    /// Makes the next glances independent of the earlier ones, which matters for a record that has a field twice.
    pub fn reset_peeks(&mut self) {
        self.json_glances.iter_mut().for_each(JsonGlance::forget_place);
    }

    /// Gives `visit` the text of some fields, perhaps untrimmed and if possible without parsing the record.
    ///
    /// It gives at least all that `parse` would. For a record that `parse` refuses, it may give anything. A JSON
    /// object or array is given as `{}`.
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
                Syntax::Json => Some(self.json_glances[field].find(record)?),
                Syntax::Delimited(columns) if !columns.clocks.is_empty() => return None,
                Syntax::Delimited(columns) => match columns.by_field[field] {
                    Some(column) => delimited::peek_fields(record, columns.delimiter, column).ok()?,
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

    /// What a field probably is in a record that was refused: one that is not UTF-8, is cut short or has surplus cells.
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
                str::from_utf8(self.json_glances[field].find(record.as_bytes())?).ok()?
            }
            _ => return None,
        };
        Some(trim(text).to_owned())
    }
}
