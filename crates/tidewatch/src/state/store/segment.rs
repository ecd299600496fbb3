//! A segment file: entries, then their index, then for each timer kind a run of [`TimerRef`]s.

use std::ops::Range;

use super::bit_set::BitSet;
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::snapshot::SegmentRef;
use crate::state::storage::{Files, RunWriter, StoreContext, frame};
use crate::time::timer::TimerKind;

const OFFSET_BITS: u32 = 24;
const ORDINAL_BITS: u32 = 20;
pub(super) const MAX_SEGMENTS: usize = (1 << (u64::BITS - OFFSET_BITS - ORDINAL_BITS)) - 1;
/// An entry's hash and size, as the index stores them.
const INDEX_ITEM_BYTES: usize = 12;
/// A timer ref's time, hash and ordinal, as a run stores them.
const TIMER_REF_BYTES: usize = 20;

/// An entry's segment, its *ordinal* (number in that segment) and its offset, packed since each cold key has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct EntryPos(u64);

impl EntryPos {
    pub(super) const NOWHERE: Self = Self(u64::MAX);

    pub(super) fn new(segment: usize, ordinal: usize, offset: usize) -> Self {
        Self(((segment as u64) << ORDINAL_BITS | ordinal as u64) << OFFSET_BITS | offset as u64)
    }

    pub(super) fn segment(self) -> usize {
        (self.0 >> (OFFSET_BITS + ORDINAL_BITS)) as usize
    }

    pub(super) fn ordinal(self) -> usize {
        (self.0 >> OFFSET_BITS) as usize % (1 << ORDINAL_BITS)
    }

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

pub(super) struct SegmentWriter {
    bytes: Vec<u8>,
    index: Vec<u8>,
    timer_refs: [Vec<TimerRef>; TimerKind::COUNT],
}

impl SegmentWriter {
    pub(super) fn for_entries_of(likely_bytes: usize) -> Self {
        let mut bytes = Files::header();
        // The index and the timer refs follow, and for small entries take as much again.
        bytes.reserve(2 * likely_bytes);
        Self { bytes, index: Vec::new(), timer_refs: Default::default() }
    }

    pub(super) fn entries(&self) -> usize {
        self.index.len() / INDEX_ITEM_BYTES
    }

    pub(super) fn entry_bytes(&self) -> usize {
        self.bytes.len() - Files::HEADER_BYTES
    }

    pub(super) fn is_full(&self, file_bytes: usize) -> bool {
        self.bytes.len() >= file_bytes.min(1 << OFFSET_BITS) || self.entries() == 1 << ORDINAL_BITS
    }

    /// Appends an entry, and returns its position and size. `segment` is the number that this segment will get.
    #[inline]
    pub(super) fn add(
        &mut self,
        segment: usize,
        hash: KeyHash,
        earliest_ms: [Option<i64>; TimerKind::COUNT],
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<(EntryPos, u32)> {
        let (ordinal, offset) = (self.entries(), self.bytes.len());
        frame::append(&mut self.bytes, write)?;
        let size = u32::try_from(self.bytes.len() - offset)?;
        self.index.extend_from_slice(&hash.0.to_le_bytes());
        self.index.extend_from_slice(&size.to_le_bytes());
        for (timer_refs, at_ms) in self.timer_refs.iter_mut().zip(earliest_ms) {
            timer_refs.extend(at_ms.map(|at_ms| TimerRef { at_ms, hash, ordinal: ordinal as u32 }));
        }
        Ok((EntryPos::new(segment, ordinal, offset), size))
    }

    /// Writes the file, and leaves the writer ready for another.
    pub(super) fn finish(&mut self, context: &StoreContext, groups: Range<usize>) -> Result<SegmentRef> {
        let index_offset = self.bytes.len() as u64;
        frame::append(&mut self.bytes, |out| {
            out.append(&mut self.index);
            Ok(())
        })?;
        let (mut run, mut timer_refs) = (RunWriter::new(context.tuning.chunk_bytes), Vec::new());
        for kind in &mut self.timer_refs {
            kind.sort_unstable_by_key(|timer_ref| {
                i128::from(timer_ref.at_ms) << u64::BITS | i128::from(timer_ref.hash.0)
            });
            for TimerRef { at_ms, hash, ordinal } in kind.drain(..) {
                let chunk = run.item(&mut self.bytes, at_ms, hash)?;
                chunk.extend_from_slice([at_ms.to_le_bytes(), hash.0.to_le_bytes()].as_flattened());
                chunk.extend_from_slice(&ordinal.to_le_bytes());
            }
            timer_refs.push(run.finish(&mut self.bytes)?);
        }
        let file = context.files.put("keys", &self.bytes)?;
        self.bytes.truncate(Files::HEADER_BYTES);
        Ok(SegmentRef { file, groups, index_offset, timer_refs })
    }
}

/// Reads a segment's index. `segment` is the number to put in the entries' positions.
pub(super) fn read_index(files: &Files, stored: &SegmentRef, segment: usize) -> Result<Vec<IndexItem>> {
    let index = files.read_frame(&stored.file, stored.index_offset, 0)?;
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
) -> impl Iterator<Item = TimerRef> {
    let all = chunk.as_chunks::<TIMER_REF_BYTES>().0.iter().map(|&[ref head @ .., a, b, c, d]| {
        let (head, ordinal) = (u128::from_le_bytes(*head), u32::from_le_bytes([a, b, c, d]));
        TimerRef { at_ms: head as i64, hash: KeyHash((head >> 64) as u64), ordinal }
    });
    all.filter(|timer_ref| is_live(stored, dead, timer_ref.hash, timer_ref.ordinal as usize))
}
