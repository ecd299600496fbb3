//! A followed file's read position, and its entry in a checkpoint. The field names here are the stored format.

use serde::{Deserialize, Serialize};
use tidewatch::ProcessingTime;

use super::{FileStat, Fingerprint};
use crate::decode::TextPosition;

/// Each fingerprint that is kept lies at least this many times as far into the file as the one before.
const SPACING: u64 = 4;

/// The checkpointed part of a [`FollowedFile`](super::FollowedFile), which explains the fields of the same names.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredFile {
    pub(crate) path: String,
    /// The file's live path, if it has been rotated.
    pub(crate) rotated_from: Option<String>,
    pub(crate) is_latest: bool,
    pub(crate) stamp: FileStat,
    pub(crate) gone_at: Option<ProcessingTime>,
    pub(crate) unread_to: Option<u64>,
    pub(crate) progress: Option<ReadProgress>,
    /// Whether the file has gone with records at risk, so that the job fails unless a successor is found.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_missed: bool,
}

/// How much of a file has been emitted, with the fingerprints that identify that content in any other file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReadProgress {
    pub(crate) next: TextPosition,
    /// Fingerprints after the first record, and then ever further apart, so that a partial copy can be verified too.
    #[serde(rename = "marks")]
    pub(crate) sparse: Vec<Fingerprint>,
    /// The fingerprint after the first record with a timestamp. Up to there, unrelated files may well be identical.
    pub(crate) first_timed: Option<Fingerprint>,
    pub(crate) last: Fingerprint,
}

impl ReadProgress {
    pub(crate) fn new(next: TextPosition, fingerprint: Fingerprint) -> Self {
        Self { next, sparse: vec![fingerprint], first_timed: None, last: fingerprint }
    }

    pub(crate) fn advance(&mut self, next: TextPosition, fingerprint: Fingerprint, is_timed: bool) {
        if self.sparse.last().is_none_or(|latest| fingerprint.0 / SPACING >= latest.0) {
            self.sparse.push(fingerprint);
        }
        self.first_timed = self.first_timed.or(is_timed.then_some(fingerprint));
        (self.next, self.last) = (next, fingerprint);
    }

    /// All fingerprints, sorted by offset, so that a compressed file is verified in one pass.
    pub(crate) fn fingerprints(&self) -> Vec<Fingerprint> {
        let mut fingerprints = [&self.sparse, self.first_timed.as_slice(), &[self.last]].concat();
        fingerprints.sort_by_key(|fingerprint| fingerprint.0);
        fingerprints
    }
}
