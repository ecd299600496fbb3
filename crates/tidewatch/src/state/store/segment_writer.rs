//! Writes segment files. Entries pass through a buffer that fits the CPU's cache, and all buffers are kept for the next
//! segment, since fresh memory costs a page fault for every few entries.

use std::num::NonZero;
use std::ops::Range;

use super::segment::{EntryPos, INDEX_ITEM_BYTES, OFFSET_BITS, TimerRef};
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::snapshot::SegmentRef;
use crate::state::storage::{FileRef, Files, RunWriter, StoreContext, frame};
use crate::time::timer::{RawTimer, TimerKind};

const ENTRY_BITS: u32 = 16;
/// Sorting a segment's timer refs, and reading its index to compact it, can't be cut into steps. This keeps both short.
pub(super) const MAX_ENTRIES: usize = 1 << ENTRY_BITS;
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
    timer_refs: [Vec<TimerRef>; TimerKind::COUNT],
    order: Vec<u64>,
}

impl SegmentWriter {
    pub(super) fn new(context: StoreContext) -> Self {
        let (unsealed, index, timer_refs, order) = Default::default();
        let (bytes, size) = (Files::header(), Files::HEADER_BYTES);
        Self { context, file: None, bytes, unsealed, size, index, timer_refs, order }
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
            Some(last) if last.ordinal == ordinal => last.at_ms = last.at_ms.min(at_ms),
            _ => timer_refs.push(TimerRef { at_ms, hash, ordinal }),
        }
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
        let (mut run, mut timer_refs) = (RunWriter::new(self.context.tuning.chunk_bytes), Vec::new());
        for kind in &mut self.timer_refs {
            for timer_ref in sorted(kind, &mut self.order) {
                let chunk = run.item(&mut self.bytes, timer_ref.at_ms, timer_ref.hash)?;
                chunk.extend_from_slice(&timer_ref.to_bytes());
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
        Ok(SegmentRef { file, groups, index_offset, timer_refs })
    }
}

/// The timer refs in order of time and hash. It sorts words: the first bits in which refs differ, above their index.
fn sorted<'a>(timer_refs: &'a [TimerRef], order: &'a mut Vec<u64>) -> impl Iterator<Item = &'a TimerRef> {
    let times = timer_refs.iter().map(|timer_ref| timer_ref.at_ms);
    let (first, last) = times.fold((i64::MAX, i64::MIN), |(first, last), at| (first.min(at), last.max(at)));
    let unused_bits = last.abs_diff(first).leading_zeros();
    let rank =
        |it: &TimerRef| (u128::from(it.at_ms.abs_diff(first)) << 64 | u128::from(it.hash.0)) << unused_bits;
    let timer_ref = move |word: &u64| &timer_refs[*word as usize % MAX_ENTRIES];
    order.clear();
    order.extend(
        timer_refs
            .iter()
            .zip(0..)
            .map(|(it, index)| ((rank(it) >> (64 + ENTRY_BITS)) as u64) << ENTRY_BITS | index),
    );
    order.sort_unstable();
    for tied in order.chunk_by_mut(|a, b| a >> ENTRY_BITS == b >> ENTRY_BITS).filter(|tied| tied.len() > 1) {
        tied.sort_unstable_by_key(|word| rank(timer_ref(word)));
    }
    order.iter().map(timer_ref)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn timer_refs_are_sorted_by_time_and_hash(drawn: Vec<(i64, u64, bool)>, shifts in (0..64_u32, 0..64_u32), first: i64) {
            let timer_ref = |&(at_ms, hash, is_near): &(i64, u64, bool)| {
                let at_ms = first.wrapping_add(at_ms >> if is_near { 60 } else { shifts.0 });
                TimerRef { at_ms, hash: KeyHash(hash >> shifts.1), ordinal: 0 }
            };
            let (timer_refs, key) = (Vec::from_iter(drawn.iter().map(timer_ref)), |it: &TimerRef| (it.at_ms, it.hash));
            let mut expected = Vec::from_iter(timer_refs.iter().map(key));
            expected.sort();
            prop_assert_eq!(Vec::from_iter(sorted(&timer_refs, &mut Vec::new()).map(key)), expected);
        }
    }
}
