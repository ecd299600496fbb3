//! Makes the text that a record's events and rejections carry.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::{Parsed, Row};

use super::Decoded;
use crate::event::{INLINE_BYTES, RecordJson, RecordText, SharedText};
use crate::outcome::{Position, Rejection};
use crate::watch::{Selection, now};

/// A `rejected` line shows at most this many bytes of its record.
const LONGEST_RAW: usize = 64 << 10;
const PENDING_BYTES: usize = 32 << 10;

pub(super) struct TextWriter {
    /// Whether `--keep` is not given.
    keeps_all: bool,
    /// Whether events carry their raw record too, to break ties.
    carries_raw: bool,
    /// The JSON and the raw records that have been added, and how many of those are to be shared.
    pending: Vec<u8>,
    shared: usize,
    shares: Vec<Arc<[u8]>>,
}

/// Where a record's texts are in a [`TextWriter`]: its JSON, and from there to `end` its raw text, if it carries that.
pub(super) struct PendingText {
    json: Range<u32>,
    end: u32,
}

/// The texts of a batch of records, of which events can now be made.
pub(super) struct Texts<'a> {
    pending: &'a [u8],
    /// Made in one go, since cloning an `Arc` between two events would wait for the first to reach memory.
    shares: &'a mut Vec<Arc<[u8]>>,
}

impl Texts<'_> {
    /// An event that may wait much longer than the others must not `share` their text, or it would keep all of that.
    #[inline(always)]
    pub(super) fn get(&mut self, &PendingText { ref json, end }: &PendingText, share: bool) -> RecordText {
        let mut shared = |range| Some(SharedText { whole: share.then(|| self.shares.pop())??, range });
        let own = |range: Range<u32>| self.pending[range.start as usize..range.end as usize].into();
        let raw = (json.end < end).then(|| shared(json.end..end).unwrap_or_else(|| own(json.end..end)));
        let json = match (json.len() > INLINE_BYTES).then(|| shared(json.clone())).flatten() {
            Some(text) => RecordJson::shared(text),
            None => RecordJson::from_prefix(&self.pending[json.start as usize..], json.len()),
        };
        RecordText { json, raw }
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
            pending: Vec::new(),
            shared: 0,
            shares: Vec::new(),
        }
    }

    /// The text of one record by itself. Nothing else may be pending.
    #[inline(always)]
    pub(super) fn text(&mut self, row: Row) -> RecordText {
        let pending = self.add(row);
        self.shared = 0;
        self.with_texts(|mut texts| texts.get(&pending, false))
    }

    #[inline(always)]
    pub(super) fn add(&mut self, row: Row) -> PendingText {
        let start = self.pending.len();
        row.write_json(&mut self.pending);
        let is_json_already = self.pending.len() == start;
        if is_json_already {
            self.pending.extend_from_slice(row.bytes());
        }
        let json = start as u32..self.pending.len() as u32;
        if self.carries_raw && !is_json_already {
            self.pending.extend_from_slice(row.bytes());
        }
        let end = self.pending.len() as u32;
        self.shared += usize::from(json.len() > INLINE_BYTES) + usize::from(json.end < end);
        PendingText { json, end }
    }

    /// Adds an empty object, for an event whose record no line will show.
    #[inline(always)]
    pub(super) fn add_unshown(&mut self) -> PendingText {
        let start = self.pending.len() as u32;
        self.pending.extend_from_slice(b"{}");
        PendingText { json: start..start + 2, end: start + 2 }
    }

    /// Whether so much is pending that it should be taken before more comes.
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.pending.len() > PENDING_BYTES
    }

    /// Shows `take` all that is pending, and then drops it.
    #[inline(always)]
    pub(super) fn with_texts<T>(&mut self, take: impl FnOnce(Texts) -> T) -> T {
        if self.shared > 0 {
            self.shares.resize(std::mem::take(&mut self.shared), self.pending[..].into());
        }
        // With bytes to spare after it, a short text is copied without a call.
        self.pending.extend_from_slice(&[0; size_of::<RecordJson>()]);
        let taken = take(Texts { pending: &self.pending, shares: &mut self.shares });
        self.shares.clear();
        self.pending.clear();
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
