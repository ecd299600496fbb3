//! What the rules are given: a record, reduced to what it means.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tidewatch::EventTime;

/// In the order in which they are taken at one instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kind {
    Start,
    End,
    Cancel,
    SignOfLife,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) kind: Kind,
    /// A start's deadline. For other kinds, the event's own time.
    pub(crate) deadline: EventTime,
    pub(crate) text: RecordText,
}

impl Event {
    /// The order of one key's events at one instant, which leaves nothing to the order of arrival.
    pub(crate) fn order_at_one_instant(&self, other: &Self) -> Ordering {
        let rank = |it: &Self| (it.kind, it.deadline);
        let (ours, theirs) = (&self.text, &other.text);
        rank(self)
            .cmp(&rank(other))
            .then_with(|| (ours.raw(), ours.json()).cmp(&(theirs.raw(), theirs.json())))
    }
}

/// The text of many records, so that a record costs no allocation of its own.
///
/// It is aligned so that reading it doesn't share a cache line with counting its references.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Sheet {
    /// Each record's key and then the record itself.
    records: String,
    /// The JSON objects that outcomes show, for records that are not their own.
    json: String,
}

/// Where one record is on a sheet. A sheet is a block's worth of text, far less than 4 GB.
#[derive(Clone)]
pub(crate) struct Entry {
    key_from: u32,
    raw: Range<u32>,
    /// Empty if the record is its own JSON.
    json: Range<u32>,
}

impl Sheet {
    pub(crate) fn with_room(bytes: usize) -> Self {
        Self { records: String::with_capacity(bytes), json: String::new() }
    }

    pub(crate) fn with_room_like(other: &Self) -> Self {
        let room = |text: &String| String::with_capacity(text.len() + text.len() / 16);
        Self { records: room(&other.records), json: room(&other.json) }
    }

    /// Adds a record. `write_json` appends its JSON, or nothing if the record is its own.
    #[inline]
    pub(crate) fn add(&mut self, key: &str, raw: &str, write_json: impl FnOnce(&mut String)) -> Entry {
        let (key_from, json_from) = (self.records.len() as u32, self.json.len() as u32);
        self.records.push_str(key);
        self.records.push_str(raw);
        write_json(&mut self.json);
        let raw = key_from + key.len() as u32..self.records.len() as u32;
        Entry { key_from, raw, json: json_from..self.json.len() as u32 }
    }
}

/// A record's key, its own text, and the JSON object that outcomes show for it.
pub(crate) struct RecordText {
    sheet: Arc<Sheet>,
    entry: Entry,
}

impl RecordText {
    /// Keeps the whole sheet in memory for as long as it lives.
    #[inline]
    pub(crate) fn on(sheet: &Arc<Sheet>, entry: Entry) -> Self {
        Self { sheet: Arc::clone(sheet), entry }
    }

    pub(crate) fn alone(key: &str, raw: &str, json: &str) -> Self {
        let mut sheet = Sheet::with_room(key.len() + raw.len());
        let entry = sheet.add(key, raw, |out| json.clone_into(out));
        Self { sheet: Arc::new(sheet), entry }
    }

    /// A copy for keeping, which doesn't hold the other records' text in memory.
    pub(crate) fn detached(&self) -> Self {
        Self::alone(self.key(), self.raw(), self.own_json())
    }

    #[inline]
    pub(crate) fn key(&self) -> &str {
        &self.sheet.records[self.entry.key_from as usize..self.entry.raw.start as usize]
    }

    #[inline]
    fn raw(&self) -> &str {
        &self.sheet.records[self.entry.raw.start as usize..self.entry.raw.end as usize]
    }

    #[inline]
    fn own_json(&self) -> &str {
        &self.sheet.json[self.entry.json.start as usize..self.entry.json.end as usize]
    }

    #[inline]
    pub(crate) fn json(&self) -> &str {
        if self.entry.json.is_empty() { self.raw() } else { self.own_json() }
    }
}

impl Serialize for RecordText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.key(), self.raw(), self.own_json()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RecordText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (key, raw, json) = <(String, String, String)>::deserialize(deserializer)?;
        Ok(Self::alone(&key, &raw, &json))
    }
}
