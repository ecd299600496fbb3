//! All that a diagnosis goes by.

use crate::key::KeyHash;
use crate::metrics::view::{HeldView, KeyView};
use crate::observe::Status;
use crate::time::{EventTime, ProcessingTime};

pub(super) struct Evidence {
    pub(super) now: ProcessingTime,
    /// The last one, if any is known.
    pub(super) status: Option<Status>,
    /// Whether the job's process is there.
    pub(super) is_alive: bool,
    pub(super) clues: Vec<KeyEvidence>,
    /// If the clues are from one.
    pub(super) checkpoint: Option<(u64, Option<ProcessingTime>)>,
    /// Whether the key's worker could be asked, or a checkpoint read.
    pub(super) has_looked: bool,
    /// Whether there was time to search all the held records.
    pub(super) has_searched_all: bool,
    pub(super) other_keys: Vec<String>,
}

/// What one operator has for one key.
pub(super) struct KeyEvidence {
    pub(super) operator: String,
    pub(super) key: Option<(KeyHash, KeyView)>,
    pub(super) held: Vec<HeldView>,
    /// If it is from a checkpoint.
    pub(super) watermark: Option<EventTime>,
    /// Likewise: up to when its worker had made every callback.
    pub(super) settled: Option<EventTime>,
    /// How many of its worker's timers come before its first, if that is overdue, and whether that count is exact.
    pub(super) earlier_timers: Option<(u64, bool)>,
}

impl KeyEvidence {
    /// One for each key among these, since a text such as `7` may be several.
    pub(super) fn sort_out(
        operator: &str,
        keys: Vec<(KeyHash, KeyView)>,
        mut held: Vec<HeldView>,
    ) -> Vec<Self> {
        held.sort_by_key(|record| record.time);
        let clue = |key, held| Self {
            operator: operator.to_owned(),
            key,
            held,
            watermark: None,
            settled: None,
            earlier_timers: None,
        };
        let mut clues = Vec::new();
        for (hash, key) in keys {
            let own = held.extract_if(.., |record| record.key.to_string() == key.key.to_string()).collect();
            clues.push(clue(Some((hash, key)), own));
        }
        clues.extend((!held.is_empty()).then(|| clue(None, held)));
        clues
    }
}
