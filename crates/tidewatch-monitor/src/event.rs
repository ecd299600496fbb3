//! What the rules are given: a record, reduced to what it means.

use std::cmp::Ordering;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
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
    pub(crate) key: CompactString,
    pub(crate) kind: Kind,
    /// A start's deadline. For other kinds, the event's own time.
    pub(crate) deadline: EventTime,
    pub(crate) text: RecordText,
}

impl Event {
    /// The order of one key's events at one instant, which leaves nothing to the order of arrival.
    pub(crate) fn order_at_one_instant(&self, other: &Self) -> Ordering {
        (self.kind, self.deadline, self.text.parts()).cmp(&(other.kind, other.deadline, other.text.parts()))
    }
}

/// A record's own text and the JSON object that outcomes show for it, in one allocation.
#[derive(Serialize, Deserialize)]
pub(crate) struct RecordText {
    both: Box<str>,
    /// Where the JSON begins; 0 if the record is its own JSON.
    json_from: u32,
}

impl RecordText {
    pub(crate) fn new(raw: &str, json: Option<&str>) -> Self {
        match json {
            // Records are far shorter than 4 GB.
            Some(json) => Self { both: [raw, json].concat().into(), json_from: raw.len() as u32 },
            None => Self { both: raw.into(), json_from: 0 },
        }
    }

    fn parts(&self) -> (&str, &str) {
        match self.both.split_at_checked(self.json_from as usize) {
            Some((raw, json)) if !raw.is_empty() => (raw, json),
            _ => (&self.both, &self.both),
        }
    }

    pub(crate) fn into_json(self) -> Box<str> {
        if self.json_from == 0 { self.both } else { self.parts().1.into() }
    }
}
