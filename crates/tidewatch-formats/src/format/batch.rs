//! A batch of parsed records, as its caller sees it.

use bumpalo::Bump;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::kept::{self, KeptMember};
use super::slots::{Entry, Kind, Slot, Slots, Status};
use super::{Layout, Schema};
use crate::projection::FieldId;
use crate::text::trim;
use crate::time::Timestamp;

/// One field of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// The record lacks the field.
    Missing,
    /// The field's text, trimmed. JSON's `null` is empty text.
    Text(&'a str),
    /// A JSON object or array.
    Nested,
    /// Only for one of the projection's [`instant_fields`](crate::Projection::instant_fields).
    Timestamp(Timestamp),
    /// A computed field that has no value in this record, for this reason.
    Invalid(&'a str),
}

/// The result of parsing one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsed<'a> {
    /// The record is valid.
    Record,
    /// An empty line or row, or a repeated header.
    Blank,
    /// A line that the schema's pattern doesn't match.
    OtherLine,
    /// The record is invalid, for this reason.
    Unreadable(&'a str),
}

/// Consecutive records of a block, with the places of their fields.
pub struct Batch<'a> {
    /// The part of the block that the ranges refer to, and its offset there.
    pub(super) bytes: &'a [u8],
    pub(super) offset: usize,
    /// The same as `bytes`, or empty if the batch is one record that is not UTF-8.
    pub(super) text: &'a str,
    pub(super) slots: &'a Slots,
    /// If the records are items of an array: the hash of the object that holds it.
    pub(super) holder_hash: Option<u64>,
    /// The text of the computed fields that have been read.
    pub(super) computed: &'a Bump,
    pub(super) schema: &'a Schema,
    pub(super) layout: &'a Layout,
    /// `None` if the records are JSON that is kept whole.
    pub(super) kept: Option<&'a [KeptMember]>,
}

impl Batch<'_> {
    /// Its records in order, the blank and the invalid ones too.
    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let slots = &self.slots.slots[..];
        self.slots.entries.iter().map(move |entry| Row {
            batch: self,
            entry,
            slots: &slots[entry.first_slot..entry.end_slot],
        })
    }
}

/// One record of a [`Batch`].
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) batch: &'a Batch<'a>,
    pub(super) entry: &'a Entry,
    pub(super) slots: &'a [Slot],
}

impl<'a> Row<'a> {
    /// Whether it is valid. Only then do its fields and its JSON mean anything.
    #[inline(always)]
    pub fn parsed(self) -> Parsed<'a> {
        match self.entry.status {
            Status::Valid | Status::Compact | Status::NonFinite => Parsed::Record,
            Status::Blank => Parsed::Blank,
            Status::OtherLine => Parsed::OtherLine,
            Status::Unreadable(index) => Parsed::Unreadable(&self.batch.slots.reasons[index as usize]),
        }
    }

    /// The layout of its input.
    pub fn layout(self) -> &'a Layout {
        self.batch.layout
    }

    /// Where it starts in its block.
    #[inline]
    pub fn offset(self) -> usize {
        self.batch.offset + self.entry.record.start
    }

    /// The record as it is written, without its line ending.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.batch.bytes[self.entry.record.clone()]
    }

    /// The same, or nothing if it is not UTF-8.
    #[inline(always)]
    pub fn text(self) -> &'a str {
        self.batch.text.get(self.entry.record.clone()).unwrap_or_default()
    }

    /// A hash by which a record that is sent again is known. For an item of an array it covers the whole object around it, and the
    /// item's place there, if the projection [needs whole records](crate::Projection::needs_whole_records).
    pub fn fingerprint(self) -> u64 {
        let seed = self.batch.holder_hash.map_or(0, |hash| hash.wrapping_add(self.entry.record.start as u64));
        xxh3_64_with_seed(self.bytes().trim_ascii(), seed)
    }

    /// The value of a field.
    #[inline(always)]
    pub fn get(self, field: FieldId) -> Value<'a> {
        let slot = self.slots[field];
        if slot.is_in_text() {
            Value::Text(trim(&self.batch.text[slot.range()]))
        } else if let Some(stamp) = slot.timestamp() {
            Value::Timestamp(stamp)
        } else {
            self.value_elsewhere(field, slot)
        }
    }

    /// Appends the kept fields as a JSON object on one line.
    ///
    /// It appends nothing if the record is already exactly that, so the caller can use the record without a copy.
    #[inline(always)]
    pub fn write_json(self, out: &mut Vec<u8>) {
        match self.batch.kept {
            Some(members) => kept::write_members(self, members, out),
            None if self.entry.status == Status::Compact => {}
            None => kept::write_whole(self, out),
        }
    }

    #[inline(never)]
    fn value_elsewhere(self, field: FieldId, slot: Slot) -> Value<'a> {
        let Batch { slots: Slots { copied, replaced, .. }, layout, schema, .. } = self.batch;
        Value::Text(trim(match slot.kind() {
            Kind::CopiedCell => &copied[slot.range()],
            Kind::Replaced => &copied[replaced[slot.range().start].0.clone()],
            Kind::Nested => return Value::Nested,
            Kind::Missing => match layout.folder_fields.iter().find(|(given, _)| *given == field) {
                Some((_, value)) => value,
                None => return schema.computation(field).map_or(Value::Missing, |it| it.value(self)),
            },
            _ => "",
        }))
    }
}
