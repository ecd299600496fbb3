//! The class and the time of each key, stored apart from the keys, so that a reader can count and order millions of them
//! without decoding any.

use super::segment::IndexItem;
use crate::error::Result;
use crate::state::storage::snapshot::SegmentRef;
use crate::state::storage::{Files, frame};
use crate::time::EventTime;

/// A key's place in a list that is [read from a checkpoint](crate::checkpoint::SavedState::for_each_listed).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listing {
    /// What kind of key it is, such as open or paused. The function chooses the numbers.
    pub class: u8,
    /// The time to order it by, such as its deadline.
    pub time: EventTime,
}

/// Gives the listing of a key with this state, or `None` if the key is not in the list.
pub type Lister<S> = fn(&S) -> Option<Listing>;

/// A tag, and a time in milliseconds.
pub(super) type StoredListing = [u8; 9];

const UNLISTED: u8 = 0;
/// Only the entry itself can tell, as when it has several keys. Any other tag is one more than the class.
const UNKNOWN: u8 = u8::MAX;

/// What a segment says of an entry, without the entry being read.
pub(crate) enum EntryListing {
    Known(Option<Listing>),
    Unknown,
}

impl EntryListing {
    #[inline(always)]
    pub(super) fn to_bytes(&self) -> StoredListing {
        let (tag, millis) = match self {
            Self::Known(None) => (UNLISTED, 0),
            Self::Known(Some(it)) => (it.class.saturating_add(1), it.time.unix_millis()),
            Self::Unknown => (UNKNOWN, 0),
        };
        let mut bytes = [tag; _];
        bytes[1..].copy_from_slice(&millis.to_le_bytes());
        bytes
    }

    #[inline(always)]
    pub(super) fn from_bytes(&[tag, millis @ ..]: &StoredListing) -> Self {
        let time = EventTime::from_unix_millis(i64::from_le_bytes(millis));
        match tag {
            UNKNOWN => Self::Unknown,
            _ => Self::Known(tag.checked_sub(1).map(|class| Listing { class, time })),
        }
    }
}

/// The listings of all of a segment's `entries`, end to end. Empty if it was written with none.
pub(super) fn read(files: &Files, stored: &SegmentRef, entries: &[IndexItem]) -> Result<Vec<u8>> {
    let Some(offset) = stored.listings_offset else { return Ok(Vec::new()) };
    let expected = entries.len() * size_of::<StoredListing>();
    let listings = files.read_frame(&stored.file, offset, frame::OVERHEAD + expected)?;
    if listings.len() != expected {
        return Err(files.damaged(&stored.file.name, "its listings don't fit its index"));
    }
    Ok(listings)
}
