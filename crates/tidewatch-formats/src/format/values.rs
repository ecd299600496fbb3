//! The selected fields of the record that was parsed last.

use std::ops::Range;

use crate::projection::FieldId;
use crate::text::trim;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value<'a> {
    Missing,
    /// Without its surrounding spaces. JSON's `null` is empty.
    Text(&'a str),
    /// A JSON object or array.
    Nested,
}

#[derive(Clone, Default)]
enum Form {
    #[default]
    Missing,
    Plain,
    /// A JSON value with no escapes.
    Json,
    /// Text that had to be unescaped, and is at this place in the copies.
    Copied(Range<usize>),
    /// The record lacks it, and a folder's name gives it. It is in the copies too.
    FromFolder(Range<usize>),
}

/// Where each field is in its record.
pub(super) struct Slots {
    slots: Vec<(Form, Range<usize>)>,
    copies: String,
}

impl Slots {
    pub(super) fn new(fields: usize) -> Self {
        Self { slots: vec![Default::default(); fields], copies: String::new() }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.0 = Form::Missing);
        self.copies.clear();
    }

    #[inline]
    pub(super) fn set_plain(&mut self, field: FieldId, range: Range<usize>) {
        self.slots[field] = (Form::Plain, range);
    }

    #[inline]
    pub(super) fn set_json(&mut self, field: FieldId, range: Range<usize>) {
        self.slots[field] = (Form::Json, range);
    }

    /// Gives a field other text than the record has.
    pub(super) fn set_copy(&mut self, field: FieldId, text: &str) {
        self.slots[field].0 = Form::Copied(self.copy(text));
    }

    /// Does nothing if the record has the field.
    pub(super) fn set_from_folder(&mut self, field: FieldId, text: &str) {
        if matches!(self.slots[field].0, Form::Missing) {
            self.slots[field].0 = Form::FromFolder(self.copy(text));
        }
    }

    pub(super) fn is_from_folder(&self, field: FieldId) -> bool {
        matches!(self.slots[field].0, Form::FromFolder(_))
    }

    fn copy(&mut self, text: &str) -> Range<usize> {
        let start = self.copies.len();
        self.copies.push_str(text);
        start..self.copies.len()
    }

    /// A JSON field as it is written.
    #[inline]
    pub(super) fn raw<'a>(&self, field: FieldId, record: &'a str) -> Option<&'a str> {
        let (form, range) = &self.slots[field];
        (!matches!(form, Form::Missing | Form::FromFolder(_))).then(|| &record[range.clone()])
    }
}

#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub(super) record: &'a str,
    pub(super) slots: &'a Slots,
}

impl<'a> Values<'a> {
    #[inline(always)]
    pub fn get(self, field: FieldId) -> Value<'a> {
        let (form, range) = &self.slots.slots[field];
        let (text, range) = match form {
            Form::Missing => return Value::Missing,
            Form::Plain => (self.record, range.clone()),
            Form::Copied(range) | Form::FromFolder(range) => (self.slots.copies.as_str(), range.clone()),
            Form::Json => match self.record.as_bytes()[range.start] {
                b'"' => (self.record, range.start + 1..range.end - 1),
                b'{' | b'[' => return Value::Nested,
                b'n' => return Value::Text(""),
                _ => (self.record, range.clone()),
            },
        };
        Value::Text(trim(&text[range]))
    }
}
