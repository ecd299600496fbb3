//! The projected fields of the record that was parsed last.

use std::ops::Range;

use crate::projection::FieldId;
use crate::text::trim;

/// One field of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value<'a> {
    /// The record lacks the field.
    Missing,
    /// The field's text, trimmed. JSON's `null` is empty text.
    Text(&'a str),
    /// A JSON object or array.
    Nested,
}

/// Where a field's text is, and how it is written.
#[derive(Clone, Default)]
enum Source {
    #[default]
    Missing,
    Plain,
    /// A JSON value with no escapes.
    Json,
    /// Text that differs from the record's, such as after unescaping, at this range of `copies`.
    Copied(Range<usize>),
    /// Text from a folder's name, at this range of `copies`.
    FromFolder(Range<usize>),
}

/// Where each field is in its record. Only text that the record doesn't hold as it is gets copied.
pub(super) struct Slots {
    slots: Vec<(Source, Range<usize>)>,
    copies: String,
}

impl Slots {
    pub(super) fn new(fields: usize) -> Self {
        Self { slots: vec![Default::default(); fields], copies: String::new() }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.0 = Source::Missing);
        self.copies.clear();
    }

    #[inline]
    pub(super) fn set_plain(&mut self, field: FieldId, range: Range<usize>) {
        self.slots[field] = (Source::Plain, range);
    }

    #[inline]
    pub(super) fn set_json(&mut self, field: FieldId, range: Range<usize>) {
        self.slots[field] = (Source::Json, range);
    }

    /// Gives a field text that is not in the record.
    pub(super) fn set_copy(&mut self, field: FieldId, text: &str) {
        self.slots[field].0 = Source::Copied(self.copy(text));
    }

    /// Gives a field the value from a folder's name, unless the record has the field.
    pub(super) fn set_from_folder(&mut self, field: FieldId, text: &str) {
        if matches!(self.slots[field].0, Source::Missing) {
            self.slots[field].0 = Source::FromFolder(self.copy(text));
        }
    }

    pub(super) fn is_from_folder(&self, field: FieldId) -> bool {
        matches!(self.slots[field].0, Source::FromFolder(_))
    }

    fn copy(&mut self, text: &str) -> Range<usize> {
        let start = self.copies.len();
        self.copies.push_str(text);
        start..self.copies.len()
    }

    /// A JSON field as it is written.
    #[inline]
    pub(super) fn raw<'a>(&self, field: FieldId, record: &'a str) -> Option<&'a str> {
        let (source, range) = &self.slots[field];
        (!matches!(source, Source::Missing | Source::FromFolder(_))).then(|| &record[range.clone()])
    }
}

/// The fields of one parsed record.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub(super) record: &'a str,
    pub(super) slots: &'a Slots,
}

impl<'a> Values<'a> {
    /// The value of a field.
    #[inline(always)]
    pub fn get(self, field: FieldId) -> Value<'a> {
        let (source, range) = &self.slots.slots[field];
        let (text, range) = match source {
            Source::Missing => return Value::Missing,
            Source::Plain => (self.record, range.clone()),
            Source::Copied(range) | Source::FromFolder(range) => (self.slots.copies.as_str(), range.clone()),
            Source::Json => match self.record.as_bytes()[range.start] {
                b'"' => (self.record, range.start + 1..range.end - 1),
                b'{' | b'[' => return Value::Nested,
                b'n' => return Value::Text(""),
                _ => (self.record, range.clone()),
            },
        };
        Value::Text(trim(&text[range]))
    }
}
