//! Writes segment files. Entries pass through a buffer that fits the CPU's cache, and all buffers are kept for the next
//! segment, since fresh memory costs a page fault for every few entries.

use std::num::NonZero;
use std::ops::Range;

use super::listing::{EntryListing, StoredListing};
use super::segment::{EntryPos, INDEX_ITEM_BYTES, OFFSET_BITS, TimerRef};
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::snapshot::SegmentRef;
use crate::state::storage::{FileRef, Files, RunWriter, StoreContext, frame};
use crate::time::timer::{QueueEntry, RawTimer, Sorter, TimerKind};

/// Sorting a segment's timer refs, and reading its index to compact it, can't be cut into steps. This keeps both short.
pub(super) const MAX_ENTRIES: usize = 1 << 16;
/// Entries are written to the file in blocks of this size. Whole blocks let the kernel use large pages.
const BLOCK_BYTES: usize = 128 << 10;

pub(super) struct SegmentWriter {
    context: StoreContext,
    /// The part of the segment that has been written.
    file: Option<FileRef>,
    /// The bytes that follow it.
    bytes: Vec<u8>,
    /// The frames in `bytes` that have no checksum yet. Reading bytes back just after writing them stalls the CPU.
    unsealed: Vec<Range<usize>>,
    /// The segment's size up to the end of its last entry.
    size: usize,
    index: Vec<[u8; INDEX_ITEM_BYTES]>,
    /// One for each entry, or none at all.
    listings: Vec<StoredListing>,
    /// Each has its entry's ordinal as its `slot`.
    timer_refs: [Vec<QueueEntry>; TimerKind::COUNT],
    sorter: Sorter,
    sorted: Vec<QueueEntry>,
}

impl SegmentWriter {
    pub(super) fn new(context: StoreContext) -> Self {
        let (unsealed, index, listings, timer_refs, sorter, sorted) = Default::default();
        let (bytes, size) = (Files::header(), Files::HEADER_BYTES);
        Self { context, file: None, bytes, unsealed, size, index, listings, timer_refs, sorter, sorted }
    }

    #[inline]
    pub(super) fn entries(&self) -> usize {
        self.index.len()
    }

    #[inline]
    pub(super) fn entry_bytes(&self) -> usize {
        self.size - Files::HEADER_BYTES
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.size >= self.context.tuning.file_bytes.min(1 << OFFSET_BITS) || self.entries() == MAX_ENTRIES
    }

    /// Notes a timer of the entry that is added next.
    #[inline(always)]
    pub(super) fn add_timer(&mut self, hash: KeyHash, RawTimer { kind, at_ms, .. }: RawTimer) {
        let (ordinal, timer_refs) = (self.index.len() as u32, &mut self.timer_refs[kind as usize]);
        match timer_refs.last_mut() {
            Some(last) if last.slot == ordinal => last.at_ms = last.at_ms.min(at_ms),
            _ => timer_refs.push(QueueEntry { at_ms, hash, slot: ordinal, version: 0 }),
        }
    }

    /// Notes the listing of the entry that is added next.
    #[inline(always)]
    pub(super) fn add_listing(&mut self, listing: &EntryListing) {
        self.listings.push(listing.to_bytes());
    }

    /// Begins an entry, which the caller appends to the buffer. Returns what `end_entry` takes as `start`.
    #[inline(always)]
    pub(super) fn begin_entry(&mut self) -> usize {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0; frame::OVERHEAD]);
        start
    }

    #[inline(always)]
    pub(super) fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Ends an entry, and returns its position and size. `segment` is the number that this segment will get.
    #[inline(always)]
    pub(super) fn end_entry(
        &mut self,
        start: usize,
        segment: usize,
        hash: KeyHash,
    ) -> Result<(EntryPos, NonZero<u32>)> {
        let (pos, frame) = (EntryPos::new(segment, self.entries(), self.size), start..self.bytes.len());
        let size = u32::try_from(frame.len()).ok().and_then(NonZero::new).ok_or_else(frame::too_large)?;
        let mut item = [0; INDEX_ITEM_BYTES];
        item[..8].copy_from_slice(&hash.0.to_le_bytes());
        item[8..].copy_from_slice(&size.get().to_le_bytes());
        self.index.push(item);
        self.size += frame.len();
        self.unsealed.push(frame);
        if self.bytes.len() >= BLOCK_BYTES {
            self.write(self.bytes.len() / BLOCK_BYTES * BLOCK_BYTES)?;
        }
        Ok((pos, size))
    }

    /// Moves the first `length` bytes of the buffer to the file.
    fn write(&mut self, length: usize) -> Result<()> {
        self.unsealed.drain(..).try_for_each(|frame| frame::seal(&mut self.bytes[frame]))?;
        let files = &self.context.files;
        files.append(self.file.get_or_insert_with(|| files.begin("keys")), &self.bytes[..length])?;
        self.bytes.drain(..length);
        Ok(())
    }

    /// Writes the rest of the file, and leaves the writer ready for another.
    pub(super) fn finish(&mut self, groups: Range<usize>) -> Result<SegmentRef> {
        frame::append(&mut self.bytes, |out| {
            out.extend_from_slice(self.index.as_flattened());
            Ok(())
        })?;
        let written = self.file.as_ref().map_or(0, |file| file.bytes);
        let listings_offset = (!self.listings.is_empty()).then_some(written + self.bytes.len() as u64);
        if listings_offset.is_some() {
            frame::append(&mut self.bytes, |out| {
                out.extend_from_slice(self.listings.as_flattened());
                Ok(())
            })?;
            self.listings.clear();
        }
        let (mut run, mut timer_refs) = (RunWriter::new(self.context.tuning.chunk_bytes), Vec::new());
        for kind in &mut self.timer_refs {
            self.sorter.sort(kind, &mut self.sorted);
            for &QueueEntry { at_ms, hash, slot: ordinal, .. } in self.sorted.iter().rev() {
                let chunk = run.item(&mut self.bytes, at_ms, hash)?;
                chunk.extend_from_slice(&TimerRef { at_ms, hash, ordinal }.to_bytes());
            }
            kind.clear();
            timer_refs.push(run.finish(&mut self.bytes)?.map(|cursor| cursor.after(written)));
        }
        self.write(self.bytes.len())?;
        let file = self.file.take().expect("`write` has named the file");
        let index_offset = std::mem::replace(&mut self.size, Files::HEADER_BYTES) as u64;
        self.index.clear();
        // One huge entry must not keep its memory.
        self.bytes.shrink_to(self.context.tuning.file_bytes.clamp(2 * BLOCK_BYTES, 32 * BLOCK_BYTES));
        self.bytes.extend(Files::header());
        Ok(SegmentRef { file, groups, index_offset, listings_offset, timer_refs })
    }
}
