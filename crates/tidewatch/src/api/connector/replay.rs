//! The position of a source that starts over at a resume, and must then find the items that it had read.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::Result;
use crate::time::EventTime;

/// How many items an [`IterSource`](super::IterSource) or a [`ListSource`](super::ListSource) has read, and what they were.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "StoredPosition")]
pub struct ItemsRead {
    pub(super) items: usize,
    /// A hash of the items' timestamps and identities, in order. `None` if the checkpoint has only their number.
    digest: Option<u64>,
}

/// The stored forms of [`ItemsRead`]. Release 0.1.0 stored a bare number.
#[derive(Deserialize)]
#[serde(untagged)]
enum StoredPosition {
    Number(usize),
    Hashed { items: usize, digest: Option<u64> },
}

impl From<StoredPosition> for ItemsRead {
    fn from(stored: StoredPosition) -> Self {
        match stored {
            StoredPosition::Number(items) => Self { items, digest: None },
            StoredPosition::Hashed { items, digest } => Self { items, digest },
        }
    }
}

impl ItemsRead {
    pub(super) const NONE: Self = Self { items: 0, digest: Some(0) };

    #[inline]
    pub(super) fn add(&mut self, time: EventTime, identity: u64) {
        self.items += 1;
        self.digest =
            self.digest.map(|digest| xxh3_64_with_seed(&time.unix_millis().to_le_bytes(), digest ^ identity));
    }

    /// Passes over as many `items` as were read, and fails unless they are the same.
    pub(super) fn skip(self, items: impl Iterator<Item = (EventTime, u64)>) -> Result<Self> {
        let mut skipped = Self::NONE;
        items.take(self.items).for_each(|(time, identity)| skipped.add(time, identity));
        if skipped.items < self.items {
            Err("its input is shorter than it was at the checkpoint".into())
        } else if self.digest.is_some_and(|digest| Some(digest) != skipped.digest) {
            Err(format!(
                "its input has been replaced or changed: the first {} items are not those that were read before the checkpoint. \
                 Put it back, or start afresh with other checkpoints",
                self.items
            )
            .into())
        } else {
            Ok(skipped)
        }
    }
}
