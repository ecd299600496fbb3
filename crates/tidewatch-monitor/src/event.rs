//! What the rules are given: a record, reduced to what it means.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use prefetch_index::prefetch_index;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tidewatch::EventTime;

/// In the order in which they are taken at one instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
// With `basis` and `limit_shift_s` it fills a word, so that an event is copied in whole words.
#[repr(u16)]
pub(crate) enum Kind {
    Start,
    End,
    Cancel,
    SignOfLife,
}

/// What an event was derived from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u16)]
pub(crate) enum Basis {
    #[default]
    Record,
    /// Under `--repeat`: an end or a cancel whose record is a start too. It goes before that start, to an earlier case.
    AlsoStart,
    /// An end or a cancel whose record was rejected. It closes nothing, and makes the key's next timeout `undecided`.
    Rejected,
    /// No sign of life, but the instant from which a series with no key is watched.
    WatchBegins,
}

impl Basis {
    fn is_record(&self) -> bool {
        *self == Self::Record
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) kind: Kind,
    #[serde(default, skip_serializing_if = "Basis::is_record")]
    pub(crate) basis: Basis,
    /// How much later than its time the limit counts from: for a sign of life because the clocks change, and for a start
    /// because it came late.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) limit_shift_s: i32,
    /// A start's deadline. For other kinds, the event's own time.
    pub(crate) deadline: EventTime,
    pub(crate) text: RecordText,
}

fn is_zero(seconds: &i32) -> bool {
    *seconds == 0
}

impl Event {
    /// For a sign of life, `deadline` is the instant from which the limit counts.
    #[inline]
    pub(crate) fn new(kind: Kind, time: EventTime, deadline: EventTime, text: RecordText) -> Self {
        if kind != Kind::SignOfLife {
            return Self { kind, basis: Basis::Record, limit_shift_s: 0, deadline, text };
        }
        let limit_shift_s = (deadline.unix_millis().saturating_sub(time.unix_millis()) / 1000) as i32;
        Self { kind, basis: Basis::Record, limit_shift_s, deadline: time, text }
    }

    /// Gives a live start its whole limit from its partition's `clock`, if it is further behind that than `max_delay`.
    ///
    /// The watermark can't tell that it is late, since another partition may be holding that back.
    #[inline]
    pub(crate) fn read_at(mut self, time: EventTime, clock: Option<EventTime>, max_delay: Duration) -> Self {
        let late_by = clock.map_or(Duration::ZERO, |clock| clock.since(time));
        if self.kind == Kind::Start && late_by > max_delay {
            self.limit_shift_s = i32::try_from(late_by.as_secs() + 1).unwrap_or(i32::MAX);
        }
        self
    }

    /// Stands for a rejected end or cancel of `key`, which was read when time had come to about `time`.
    pub(crate) fn rejected_end(key: &str, time: EventTime) -> Self {
        Self { basis: Basis::Rejected, ..Self::new(Kind::End, time, time, RecordText::alone(key, "", "{}")) }
    }

    /// Has the series with no key watched from `time`, unless it already is.
    pub(crate) fn watch_begins(time: EventTime) -> Self {
        Self {
            basis: Basis::WatchBegins,
            ..Self::new(Kind::SignOfLife, time, time, RecordText::alone("", "", "{}"))
        }
    }

    /// For a sign of life that is applied at `now`, which is after its own time if it is late.
    #[inline]
    pub(crate) fn limit_counts_from(&self, now: EventTime) -> EventTime {
        let shift_ms = i64::from(self.limit_shift_s) * 1000;
        let own = EventTime::from_unix_millis(self.deadline.unix_millis().saturating_add(shift_ms));
        if now > self.deadline { own.max(now) } else { own }
    }

    /// The order of one key's events at one instant, which leaves nothing to the order of arrival.
    pub(crate) fn order_at_one_instant(&self, other: &Self) -> Ordering {
        let rank = |it: &Self| (it.basis != Basis::AlsoStart, it.kind, it.deadline, it.limit_shift_s);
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
    paper: Paper,
    entry: Entry,
}

enum Paper {
    Shared(Arc<Sheet>),
    /// All three, one after another, in one allocation.
    Own(String),
}

impl RecordText {
    /// Keeps the whole sheet in memory for as long as it lives.
    #[inline]
    pub(crate) fn on(sheet: &Arc<Sheet>, entry: Entry) -> Self {
        Self { paper: Paper::Shared(Arc::clone(sheet)), entry }
    }

    #[inline]
    pub(crate) fn alone(key: &str, raw: &str, json: &str) -> Self {
        Self::written(key, raw, json.len(), |out| out.push_str(json))
    }

    /// `write_json` appends its JSON, of about `json_bytes`, or nothing if the record is its own.
    #[inline]
    pub(crate) fn written(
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
        let entry = Entry { key_from: 0, json: raw.end..text.len() as u32, raw };
        Self { paper: Paper::Own(text), entry }
    }

    /// It was written some thousands of records ago, perhaps by another core.
    #[inline]
    pub(crate) fn prefetch_json(&self) {
        let (Entry { raw, json, .. }, (records, jsons)) = (&self.entry, self.texts());
        let (text, range) = if json.is_empty() { (records, raw) } else { (jsons, json) };
        let ends = [range.start, range.start.midpoint(range.end), range.end.saturating_sub(1)];
        ends.into_iter().for_each(|at| prefetch_index(text.as_bytes(), at as usize));
    }

    /// A copy for keeping, which doesn't hold the other records' text in memory.
    pub(crate) fn detached(&self) -> Self {
        Self::alone(self.key(), self.raw(), self.own_json())
    }

    /// What has its key and the record, and what has its JSON.
    #[inline]
    fn texts(&self) -> (&str, &str) {
        match &self.paper {
            Paper::Shared(sheet) => (&sheet.records, &sheet.json),
            Paper::Own(text) => (text, text),
        }
    }

    #[inline]
    pub(crate) fn key(&self) -> &str {
        &self.texts().0[self.entry.key_from as usize..self.entry.raw.start as usize]
    }

    #[inline]
    fn raw(&self) -> &str {
        &self.texts().0[self.entry.raw.start as usize..self.entry.raw.end as usize]
    }

    #[inline]
    fn own_json(&self) -> &str {
        &self.texts().1[self.entry.json.start as usize..self.entry.json.end as usize]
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
        #[derive(Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

        let (Text(key), Text(raw), Text(json)) = Deserialize::deserialize(deserializer)?;
        Ok(Self::alone(&key, &raw, &json))
    }
}
