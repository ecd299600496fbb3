//! Makes the text that a record's events and rejections carry.

use std::fmt::Write;
use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::{Parsed, Row};

use super::Decoded;
use crate::event::{RecordJson, RecordText};
use crate::outcome::{Position, Rejection};
use crate::watch::{Selection, now};

/// A `rejected` line shows at most this many bytes of its record.
const LONGEST_RAW: usize = 64 << 10;

pub(super) struct TextWriter {
    /// Whether `--keep` is not given.
    keeps_all: bool,
    /// Whether events carry their raw record too, to break ties.
    carries_raw: bool,
    json: Vec<u8>,
}

impl TextWriter {
    /// Checkpoints store an event's raw record and `explain` shows it, so `--keep` leaves it out unless the job
    /// `carries_whole_records`.
    pub(super) fn new(selection: &Selection, carries_whole_records: bool) -> Self {
        let keeps_all = selection.keep.is_none();
        Self { keeps_all, carries_raw: keeps_all || carries_whole_records, json: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn text(&mut self, row: Row) -> RecordText {
        self.json.clear();
        row.write_json(&mut self.json);
        let length = self.json.len();
        if length == 0 {
            return row.text().into();
        }
        // With bytes to spare after it, a short text is copied without a call.
        self.json.extend_from_slice(&[0; size_of::<RecordJson>()]);
        let raw = self.carries_raw.then(|| row.text()).filter(|raw| !raw.is_empty()).map(Into::into);
        RecordText { json: RecordJson::from_prefix(&self.json, length), raw }
    }

    #[cold]
    pub(super) fn rejected(
        &mut self,
        row: Row,
        key: Option<&str>,
        reason: &str,
        time: Option<EventTime>,
        position: Position,
    ) -> Decoded {
        let raw = match self.keeps_all {
            true => Some(shown_text(row.bytes())),
            false => (row.parsed() == Parsed::Record).then(|| shown_text(self.text(row).json.as_bytes())),
        };
        // Under `--keep`, hide a time far in the future: it may be another column's value, such as a card number.
        let next_year = now() + Duration::from_secs(366 * 24 * 60 * 60);
        Decoded::Rejected(Box::new(Rejection {
            key: key.map(str::to_owned),
            time: time.filter(|time| self.keeps_all || *time < next_year),
            reason: reason.to_owned(),
            position,
            rule: None,
            raw,
        }))
    }
}

fn shown_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes[..bytes.len().min(LONGEST_RAW)].utf8_chunks() {
        // Writing to a string can't fail.
        _ = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    }
    text.extend((bytes.len() > LONGEST_RAW).then_some('…'));
    text
}
