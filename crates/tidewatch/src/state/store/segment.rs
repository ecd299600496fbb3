//! A segment file: entries, then their index and any listings, then for each timer kind a run of [`TimerRef`]s.

use super::bit_set::BitSet;
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::snapshot::SegmentRef;
use crate::state::storage::{Files, frame};

pub(super) const OFFSET_BITS: u32 = 24;
const ORDINAL_BITS: u32 = 20;
pub(super) const MAX_SEGMENTS: usize = (1 << (u64::BITS - OFFSET_BITS - ORDINAL_BITS)) - 1;
/// An entry's hash and size, as the index stores them.
pub(super) const INDEX_ITEM_BYTES: usize = 12;
/// A timer ref's time, hash and ordinal, as a run stores them.
const TIMER_REF_BYTES: usize = 20;

/// An entry's segment, its *ordinal* (number in that segment) and its offset, packed since each cold key has one.
/// Positions sort in file order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EntryPos(u64);

impl EntryPos {
    pub(super) const NOWHERE: Self = Self(u64::MAX);

    #[inline]
    pub(super) fn new(segment: usize, ordinal: usize, offset: usize) -> Self {
        Self(((segment as u64) << ORDINAL_BITS | ordinal as u64) << OFFSET_BITS | offset as u64)
    }

    #[inline]
    pub(super) fn segment(self) -> usize {
        (self.0 >> (OFFSET_BITS + ORDINAL_BITS)) as usize
    }

    #[inline]
    pub(super) fn ordinal(self) -> usize {
        (self.0 >> OFFSET_BITS) as usize % (1 << ORDINAL_BITS)
    }

    #[inline]
    pub(super) fn offset(self) -> u64 {
        self.0 % (1 << OFFSET_BITS)
    }
}

/// What a segment's index says of an entry: its hash, position and size.
pub(super) type IndexItem = (KeyHash, EntryPos, u32);

/// Says when an entry's earliest timer of some kind is due, so that a cold key is loaded in time to fire it.
#[derive(Clone, Copy)]
pub(super) struct TimerRef {
    pub(super) at_ms: i64,
    pub(super) hash: KeyHash,
    pub(super) ordinal: u32,
}

impl TimerRef {
    #[inline]
    pub(super) fn to_bytes(self) -> [u8; TIMER_REF_BYTES] {
        let mut bytes = [0; TIMER_REF_BYTES];
        bytes[..8].copy_from_slice(&self.at_ms.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.hash.0.to_le_bytes());
        bytes[16..].copy_from_slice(&self.ordinal.to_le_bytes());
        bytes
    }
}

/// Reads a segment's index. `segment` is the number to put in the entries' positions.
pub(super) fn read_index(files: &Files, stored: &SegmentRef, segment: usize) -> Result<Vec<IndexItem>> {
    // Any listings follow the index at once, which tells its size and so saves a request to S3.
    let size = stored.listings_offset.map_or(0, |end| end.saturating_sub(stored.index_offset));
    let index = files.read_frame(&stored.file, stored.index_offset, size as usize)?;
    let (mut entries, mut offset) = (Vec::with_capacity(index.len() / INDEX_ITEM_BYTES), Files::HEADER_BYTES);
    for (ordinal, &[ref hash @ .., a, b, c, d]) in index.as_chunks::<INDEX_ITEM_BYTES>().0.iter().enumerate()
    {
        let size = u32::from_le_bytes([a, b, c, d]);
        if offset >> OFFSET_BITS > 0 || ordinal >> ORDINAL_BITS > 0 || size as usize <= frame::OVERHEAD {
            return Err(files.damaged(&stored.file.name, "its index is out of bounds"));
        }
        entries.push((KeyHash(u64::from_le_bytes(*hash)), EntryPos::new(segment, ordinal, offset), size));
        offset += size as usize;
    }
    Ok(entries)
}

/// Whether an entry is in the key groups that `stored` covers, and is not `dead`.
#[inline]
pub(super) fn is_live(stored: &SegmentRef, dead: &BitSet, hash: KeyHash, ordinal: usize) -> bool {
    stored.groups.contains(&hash.group()) && !dead.contains(ordinal)
}

/// The timer refs in a chunk of a segment's run whose entries are live.
pub(super) fn live_timer_refs(
    chunk: &[u8],
    stored: &SegmentRef,
    dead: &BitSet,
) -> impl DoubleEndedIterator<Item = TimerRef> {
    let all = chunk.as_chunks::<TIMER_REF_BYTES>().0.iter().map(|&[ref head @ .., a, b, c, d]| {
        let (head, ordinal) = (u128::from_le_bytes(*head), u32::from_le_bytes([a, b, c, d]));
        TimerRef { at_ms: head as i64, hash: KeyHash((head >> 64) as u64), ordinal }
    });
    all.filter(|timer_ref| is_live(stored, dead, timer_ref.hash, timer_ref.ordinal as usize))
}
