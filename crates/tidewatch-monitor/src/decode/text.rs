//! Makes the text that a record's events and rejections carry.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::{Parsed, Row};

use super::Decoded;
use crate::event::{RawText, RecordJson, RecordText};
use crate::outcome::{Position, Rejection};
use crate::watch::{Selection, now};

/// A `rejected` line shows at most this many bytes of its record.
const LONGEST_RAW: usize = 64 << 10;
const STAGED_BYTES: usize = 32 << 10;

pub(super) struct TextWriter {
    /// Whether `--keep` is not given.
    keeps_all: bool,
    /// Whether events carry their raw record too, to break ties.
    carries_raw: bool,
    /// The JSON and the raw records that have been staged.
    json: Vec<u8>,
    raw: String,
    raws: usize,
    shares: Vec<Arc<str>>,
}

/// Where a record's texts are in a [`TextWriter`]. `raw` is empty if the event carries none.
pub(super) struct StagedText {
    json: Range<u32>,
    raw: Range<u32>,
}

/// The texts of a batch of records, of which events can now be made.
pub(super) struct Texts<'a> {
    json: &'a [u8],
    /// A share of the raw text for each record that has one. Counting them one by one would wait for each event's write.
    shares: &'a mut Vec<Arc<str>>,
}

impl Texts<'_> {
    /// An event that may wait much longer than the others must not `share` their text, or it would keep all of that.
    #[inline(always)]
    pub(super) fn get(&mut self, StagedText { json, raw }: &StagedText, share: bool) -> RecordText {
        let raw = (!raw.is_empty()).then(|| self.shares.pop()).flatten().map(|shared| match share {
            true => RawText { shared, range: raw.clone() },
            false => shared[raw.start as usize..raw.end as usize].into(),
        });
        RecordText { json: RecordJson::from_prefix(&self.json[json.start as usize..], json.len()), raw }
    }
}

impl TextWriter {
    /// Checkpoints store an event's raw record and `explain` shows it, so `--keep` leaves it out unless the job
    /// `is_unobserved`: it has no state and no page.
    pub(super) fn new(selection: &Selection, is_unobserved: bool) -> Self {
        let keeps_all = selection.keep.is_none();
        Self {
            keeps_all,
            carries_raw: keeps_all || is_unobserved,
            json: Vec::new(),
            raw: String::new(),
            raws: 0,
            shares: Vec::new(),
        }
    }

    /// The text of one record by itself. Nothing else may be staged.
    #[inline(always)]
    pub(super) fn text(&mut self, row: Row) -> RecordText {
        let staged = self.stage(row);
        self.with_texts(|mut texts| texts.get(&staged, true))
    }

    #[inline(always)]
    pub(super) fn stage(&mut self, row: Row) -> StagedText {
        let (json, raw) = (self.json.len(), self.raw.len());
        row.write_json(&mut self.json);
        if self.json.len() == json {
            self.json.extend_from_slice(row.bytes());
        } else if self.carries_raw {
            self.raw.push_str(row.text());
            self.raws += 1;
        }
        StagedText { json: json as u32..self.json.len() as u32, raw: raw as u32..self.raw.len() as u32 }
    }

    /// Stages an empty object, for an event whose record no line will show.
    #[inline(always)]
    pub(super) fn stage_unshown(&mut self) -> StagedText {
        let start = self.json.len() as u32;
        self.json.extend_from_slice(b"{}");
        StagedText { json: start..start + 2, raw: 0..0 }
    }

    /// Whether so much is staged that it should be taken before more comes.
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.json.len() + self.raw.len() > STAGED_BYTES
    }

    /// Shows `take` all that is staged, and then drops it.
    #[inline(always)]
    pub(super) fn with_texts<T>(&mut self, take: impl FnOnce(Texts) -> T) -> T {
        // With bytes to spare after it, a short text is copied without a call.
        self.json.extend_from_slice(&[0; size_of::<RecordJson>()]);
        if !self.raw.is_empty() {
            self.shares.resize(self.raws, self.raw.as_str().into());
        }
        let taken = take(Texts { json: &self.json, shares: &mut self.shares });
        self.raws = 0;
        self.shares.clear();
        self.json.clear();
        self.raw.clear();
        taken
    }

    #[cold]
    pub(super) fn rejected(
        &self,
        row: Row,
        key: Option<&str>,
        reason: &str,
        time: Option<EventTime>,
        position: Position,
    ) -> Decoded {
        let raw = match self.keeps_all {
            true => Some(shown_text(row.bytes())),
            false => (row.parsed() == Parsed::Record).then(|| {
                let mut json = Vec::new();
                row.write_json(&mut json);
                shown_text(&json)
            }),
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
