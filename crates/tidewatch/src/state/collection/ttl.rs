//! The time to live (TTL) of a state handle's items.

use std::time::Duration;

use crate::state::store::{TreeRoot, UNSTAMPED};
use crate::time::whole_millis;

const LARGE_COLLECTION_ITEMS: u64 = 1_000;

/// How long a value, a list's item or a map's entry lives after it was last written.
///
/// From then on it is never returned, and it is soon removed, whether or not its key is seen again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ttl {
    length: Duration,
    pub(crate) by_event_time: bool,
    pub(crate) renewed_on_read: bool,
}

impl Ttl {
    /// Counts in event time, so state expires in a replay just as it did live.
    ///
    /// The time of a read or write is the callback's timestamp or, if that is late, the watermark.
    pub const fn event_time(length: Duration) -> Self {
        Self { length, by_event_time: true, renewed_on_read: false }
    }

    /// Counts by the wall clock, as Flink does. That includes the time for which the job is down.
    pub const fn processing_time(length: Duration) -> Self {
        Self { length, by_event_time: false, renewed_on_read: false }
    }

    /// Starts the time again whenever the item is read, too.
    #[must_use]
    pub const fn renewed_on_read(self) -> Self {
        Self { renewed_on_read: true, ..self }
    }

    pub(super) fn is_zero(self) -> bool {
        whole_millis(self.length) == 0
    }

    /// The cutoff at `now_ms`: items stamped at or before it have expired.
    #[inline]
    pub(super) fn cutoff_ms(self, now_ms: i64) -> Option<i64> {
        now_ms.checked_sub_unsigned(whole_millis(self.length))
    }

    /// When to remove a collection's expired items. A large one waits a little, so that each leaf loses several at once.
    #[inline]
    pub(super) fn removal_ms(self, root: &TreeRoot) -> Option<i64> {
        let (length_ms, waits) = (whole_millis(self.length), root.len > LARGE_COLLECTION_ITEMS);
        let expiry_ms =
            root.oldest_ms.checked_add_unsigned(length_ms).filter(|_| root.oldest_ms != UNSTAMPED)?;
        Some(expiry_ms.saturating_add_unsigned(if waits { length_ms / 8 } else { 0 }))
    }
}
