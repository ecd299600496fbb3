//! What a checkpoint keeps of the followed files.

use serde::{Deserialize, Serialize};
use tidewatch::ProcessingTime;

use super::{FileStat, Fingerprint};
use crate::decode::Place;

/// Each mark is this many times as far into the file as the one before.
const MARK_SPACING: u64 = 4;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredFile {
    pub(crate) path: String,
    /// Where it was before it was rotated, if it has been.
    pub(crate) rotated_from: Option<String>,
    /// No other file has been in that place since.
    pub(crate) is_latest: bool,
    pub(crate) stamp: FileStat,
    pub(crate) gone_at: Option<ProcessingTime>,
    /// How long it is known to have been, if some of that is unread.
    pub(crate) unread_to: Option<u64>,
    pub(crate) progress: Option<Progress>,
    /// It has gone, and the job stops unless a successor is found.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_missed: bool,
}

/// How much of some content has been emitted, and how to know that content in any file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) next: Place,
    /// After the first record, and then ever further apart, so that a copy of only the start can be checked too.
    pub(crate) marks: Vec<Fingerprint>,
    /// After the first record with a time. Up to there, different files may well be the same.
    pub(crate) first_timed: Option<Fingerprint>,
    pub(crate) last: Fingerprint,
}

impl Progress {
    pub(crate) fn new(next: Place, mark: Fingerprint) -> Self {
        Self { next, marks: vec![mark], first_timed: None, last: mark }
    }

    pub(crate) fn advance(&mut self, next: Place, mark: Fingerprint, is_timed: bool) {
        if self.marks.last().is_none_or(|latest| mark.0 / MARK_SPACING >= latest.0) {
            self.marks.push(mark);
        }
        self.first_timed = self.first_timed.or(is_timed.then_some(mark));
        (self.next, self.last) = (next, mark);
    }

    /// The marks by which a copy is found.
    pub(crate) fn starts(&self) -> impl Iterator<Item = Fingerprint> + use<> {
        self.marks.first().copied().into_iter().chain(self.first_timed)
    }

    /// In the order of their offsets, which is the cheap one for a compressed file.
    pub(crate) fn all_marks(&self) -> Vec<Fingerprint> {
        let mut marks: Vec<_> =
            self.marks.iter().copied().chain(self.first_timed).chain([self.last]).collect();
        marks.sort_by_key(|mark| mark.0);
        marks
    }
}
