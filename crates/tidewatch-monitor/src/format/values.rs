//! The selected fields of the record that was parsed last.

use std::ops::Range;

use crate::selection::FieldId;
use crate::text::trim;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Missing,
    /// Without its surrounding spaces. JSON's `null` is empty.
    Text(&'a str),
    /// A JSON object or array.
    Nested,
}

#[derive(Clone)]
enum Slot {
    Missing,
    Text(Range<usize>),
    Nested,
}

pub(crate) struct Values {
    slots: Vec<Slot>,
    text: String,
}

impl Values {
    pub(super) fn new(fields: usize) -> Self {
        Self { slots: vec![Slot::Missing; fields], text: String::new() }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.slots.fill(Slot::Missing);
        self.text.clear();
    }

    #[inline]
    pub(super) fn set_text(&mut self, field: FieldId, text: &str) {
        let start = self.text.len();
        self.text.push_str(trim(text));
        self.slots[field] = Slot::Text(start..self.text.len());
    }

    pub(super) fn set_nested(&mut self, field: FieldId) {
        self.slots[field] = Slot::Nested;
    }

    #[inline]
    pub(crate) fn get(&self, field: FieldId) -> Value<'_> {
        match &self.slots[field] {
            Slot::Missing => Value::Missing,
            Slot::Text(range) => Value::Text(&self.text[range.clone()]),
            Slot::Nested => Value::Nested,
        }
    }
}
