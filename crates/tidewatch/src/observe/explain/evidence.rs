//! The facts from which an explanation is worked out.

use crate::key::KeyHash;
use crate::metrics::view::{HeldView, KeyView};
use crate::observe::Status;
use crate::time::{EventTime, ProcessingTime};

/// What is known of the job and of the key, from its workers or from its folder.
pub(super) struct Evidence {
    pub(super) now: ProcessingTime,
    /// The job's last known status.
    pub(super) status: Option<Status>,
    /// Whether the job's process is running.
    pub(super) is_alive: bool,
    pub(super) keys: Vec<KeyEvidence>,
    /// The checkpoint's number and time, if the key was read from one.
    pub(super) checkpoint: Option<(u64, Option<ProcessingTime>)>,
    /// Whether the key's worker could be asked, or a checkpoint read.
    pub(super) has_looked: bool,
    /// Whether there was time to search the whole reorder buffer.
    pub(super) has_searched_all: bool,
    pub(super) other_keys: Vec<String>,
}

/// What one operator has for one key.
#[derive(Default)]
pub(super) struct KeyEvidence {
    pub(super) operator: String,
    pub(super) key: Option<(KeyHash, KeyView)>,
    pub(super) held: Vec<HeldView>,
    /// The operator's watermark in the checkpoint, if the key was read from one.
    pub(super) watermark: Option<EventTime>,
    /// The instant up to which the key's worker had made every callback, by that checkpoint.
    pub(super) settled: Option<EventTime>,
    /// If the key's first timer is overdue: how many of its worker's timers come before it, and whether that count is
    /// exact.
    pub(super) earlier_timers: Option<(u64, bool)>,
}

impl KeyEvidence {
    /// Groups the stored keys and held records by key. There may be several, since the text `7` may be a number or a
    /// string.
    pub(super) fn group_by_key(
        operator: &str,
        keys: Vec<(KeyHash, KeyView)>,
        mut held: Vec<HeldView>,
    ) -> Vec<Self> {
        held.sort_by_key(|record| record.time);
        let found = |key, held| Self { operator: operator.to_owned(), key, held, ..Self::default() };
        let mut groups = Vec::new();
        for (hash, key) in keys {
            let own = held.extract_if(.., |record| record.key.to_string() == key.key.to_string()).collect();
            groups.push(found(Some((hash, key)), own));
        }
        groups.extend((!held.is_empty()).then(|| found(None, held)));
        groups
    }
}
