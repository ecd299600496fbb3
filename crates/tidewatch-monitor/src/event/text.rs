//! The text that an event carries: its key, its record, and the JSON that lines show for it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use prefetch_index::prefetch_index;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The text of many records, so that a record costs no allocation of its own.
///
/// It is aligned so that reading it doesn't share a cache line with counting its references.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct TextArena {
    /// Each record's key, followed by the record.
    records: String,
    /// The JSON objects that lines show, for records that aren't such an object themselves.
    json: String,
}

/// Where one record's key, text and JSON are in their buffer. A buffer holds about a block, so 32 bits are enough.
#[derive(Clone)]
pub(crate) struct TextRanges {
    key_from: u32,
    raw: Range<u32>,
    /// Empty if the record's own text serves as its JSON.
    json: Range<u32>,
}

impl TextArena {
    pub(crate) fn with_capacity_of(other: &Self) -> Self {
        let room = |text: &String| String::with_capacity(text.len() + text.len() / 16);
        Self { records: room(&other.records), json: room(&other.json) }
    }

    /// Adds a record. `write_json` appends its JSON, or nothing if `raw` serves as that.
    #[inline]
    pub(crate) fn add(&mut self, key: &str, raw: &str, write_json: impl FnOnce(&mut String)) -> TextRanges {
        let (key_from, json_from) = (self.records.len() as u32, self.json.len() as u32);
        self.records.push_str(key);
        self.records.push_str(raw);
        write_json(&mut self.json);
        let raw = key_from + key.len() as u32..self.records.len() as u32;
        TextRanges { key_from, raw, json: json_from..self.json.len() as u32 }
    }
}

/// A record's key, its own text, and the JSON object that outcomes show for it.
pub(crate) struct RecordText {
    backing: Backing,
    ranges: TextRanges,
}

enum Backing {
    Shared(Arc<TextArena>),
    /// The key, the record and the JSON, one after another in one allocation.
    Own(String),
}

impl RecordText {
    /// Text that stays in `arena`, and keeps the whole arena in memory for as long as it lives.
    #[inline]
    pub(crate) fn shared(arena: &Arc<TextArena>, ranges: TextRanges) -> Self {
        Self { backing: Backing::Shared(Arc::clone(arena)), ranges }
    }

    #[inline]
    pub(crate) fn owned(key: &str, raw: &str, json: &str) -> Self {
        Self::owned_with(key, raw, json.len(), |out| out.push_str(json))
    }

    /// `write_json` appends the JSON, of about `json_bytes`, or nothing if `raw` serves as that.
    #[inline]
    pub(crate) fn owned_with(
        key: &str,
        raw: &str,
        json_bytes: usize,
        write_json: impl FnOnce(&mut String),
    ) -> Self {
        let mut text = String::with_capacity(key.len() + raw.len() + json_bytes);
        text.push_str(key);
        text.push_str(raw);
        let raw = key.len() as u32..text.len() as u32;
        write_json(&mut text);
        let ranges = TextRanges { key_from: 0, json: raw.end..text.len() as u32, raw };
        Self { backing: Backing::Own(text), ranges }
    }

    /// Starts loading the JSON into the cache. It was written thousands of records ago, perhaps by another core.
    #[inline]
    pub(crate) fn prefetch_json(&self) {
        let (TextRanges { raw, json, .. }, (records, jsons)) = (&self.ranges, self.texts());
        let (text, range) = if json.is_empty() { (records, raw) } else { (jsons, json) };
        let ends = [range.start, range.start.midpoint(range.end), range.end.saturating_sub(1)];
        ends.into_iter().for_each(|at| prefetch_index(text.as_bytes(), at as usize));
    }

    /// An owned copy, which doesn't keep the other records' text in memory.
    pub(crate) fn detached(&self) -> Self {
        Self::owned(self.key(), self.raw(), self.own_json())
    }

    /// The buffer with the key and the record, and the buffer with the JSON.
    #[inline]
    fn texts(&self) -> (&str, &str) {
        match &self.backing {
            Backing::Shared(arena) => (&arena.records, &arena.json),
            Backing::Own(text) => (text, text),
        }
    }

    #[inline]
    pub(crate) fn key(&self) -> &str {
        &self.texts().0[self.ranges.key_from as usize..self.ranges.raw.start as usize]
    }

    #[inline]
    pub(super) fn raw(&self) -> &str {
        &self.texts().0[self.ranges.raw.start as usize..self.ranges.raw.end as usize]
    }

    #[inline]
    fn own_json(&self) -> &str {
        &self.texts().1[self.ranges.json.start as usize..self.ranges.json.end as usize]
    }

    #[inline]
    pub(crate) fn json(&self) -> &str {
        if self.ranges.json.is_empty() { self.raw() } else { self.own_json() }
    }
}

impl Serialize for RecordText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.key(), self.raw(), self.own_json()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RecordText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

        let (Text(key), Text(raw), Text(json)) = Deserialize::deserialize(deserializer)?;
        Ok(Self::owned(&key, &raw, &json))
    }
}
