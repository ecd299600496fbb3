//! Reads entries from the log. Those that will be needed soon are sorted into file order, and neighbours are read
//! together, since a system call costs as much as copying some kilobytes. Even scattered entries are read more quickly
//! in a row, while the kernel's data on each file is in the CPU's cache.

use super::Log;
use crate::error::Result;
use crate::state::storage::frame;
use crate::state::store::segment::EntryPos;
use crate::time::timer::TimerKind;

/// Two entries are read together if no more than this lies between them.
const MAX_GAP_BYTES: u64 = 2 << 10;
/// One read takes entries that start within this many bytes.
const MAX_SPAN_BYTES: u64 = 64 << 10;

/// Entries that were read before they were needed. Their checksums are not yet verified.
#[derive(Default)]
pub(super) struct ReadBuffer {
    /// Each entry's position, and where its frame starts in `bytes`, in file order.
    starts: Vec<(EntryPos, usize)>,
    bytes: Vec<u8>,
}

impl ReadBuffer {
    /// The bytes from the start of the entry's frame on.
    #[inline]
    fn get(&self, pos: EntryPos) -> Option<&[u8]> {
        let index = self.starts.binary_search_by_key(&pos, |start| start.0).ok()?;
        Some(&self.bytes[self.starts[index].1..])
    }

    pub(super) fn forget_segment(&mut self, number: usize) {
        self.starts.retain(|(pos, _)| pos.segment() != number);
    }
}

/// The buffer that every read goes to first.
#[derive(Default)]
pub(super) struct Scratch(Vec<u8>);

impl Scratch {
    #[inline]
    fn first(&mut self, bytes: usize) -> &mut [u8] {
        if self.0.len() < bytes {
            self.0.resize(bytes, 0);
        }
        &mut self.0[..bytes]
    }
}

impl Log {
    /// Gives an entry to `decode`. `due` is the kind of the timer ref that asks for it, if one does.
    #[inline]
    pub(in crate::state::store) fn read<T>(
        &self,
        pos: EntryPos,
        due: Option<TimerKind>,
        decode: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let (segment, files) = (&self.segments[pos.segment()], &self.context.files);
        let (for_records, mut scratch) = (self.for_records.borrow(), self.scratch.borrow_mut());
        let buffer = due.map_or(&*for_records, |kind| &segment.timer_runs[kind as usize].entries);
        let bytes = match buffer.get(pos) {
            Some(bytes) => bytes,
            None => self.read_span(pos, scratch.first(self.predictor.likely_bytes()))?,
        };
        let whole;
        let entry = match frame::payload(bytes) {
            Some(entry) => entry,
            // It is larger than expected, or damaged.
            None => {
                whole =
                    files.read_frame(&segment.stored.file, pos.offset(), frame::size(bytes).unwrap_or(0))?;
                &whole
            }
        };
        self.predictor.note_size(entry.len());
        decode(entry)
    }

    fn read_span<'a>(&self, from: EntryPos, into: &'a mut [u8]) -> Result<&'a [u8]> {
        let segment = &self.segments[from.segment()];
        self.predictor.timed(|| {
            self.context.files.read_into(&segment.stored.file, &segment.handle, from.offset(), into)
        })
    }

    /// Prepares for records that will soon need these entries, in place of those of the last call.
    pub(in crate::state::store) fn read_ahead(&self, mut positions: Vec<EntryPos>) {
        positions.sort_unstable();
        positions.dedup();
        self.hint(&positions);
        self.fill(&mut self.for_records.borrow_mut(), &positions, self.read_ahead_bytes());
    }

    /// The memory for entries that are read ahead for records, and as much again for each kind of timer.
    pub(super) fn read_ahead_bytes(&self) -> usize {
        self.context.tuning.file_bytes / 2
    }

    /// Asks the disk to start on sorted positions if they seem not to be in the page cache, so that the reads overlap.
    pub(super) fn hint(&self, positions: &[EntryPos]) {
        for (span, bytes) in self.spans(positions).take_while(|_| self.predictor.wants_hints()) {
            self.predictor.note_hint();
            self.context.files.will_read(
                &self.segments[span[0].segment()].stored.file,
                span[0].offset(),
                bytes,
            );
        }
    }

    /// Refills a buffer with the entries at sorted positions, until it has `enough_bytes`.
    pub(super) fn fill(&self, buffer: &mut ReadBuffer, positions: &[EntryPos], enough_bytes: usize) {
        let mut scratch = self.scratch.borrow_mut();
        buffer.starts.clear();
        buffer.bytes.clear();
        for (span, bytes) in self.spans(positions) {
            // An error is reported when the entry is needed, and read again.
            let Ok(read) = self.read_span(span[0], scratch.first(bytes)) else { return };
            for &pos in span {
                let rest = read.get((pos.offset() - span[0].offset()) as usize..).unwrap_or_default();
                if let Some(frame) = frame::size(rest).and_then(|size| rest.get(..size)) {
                    buffer.starts.push((pos, buffer.bytes.len()));
                    buffer.bytes.extend_from_slice(frame);
                }
            }
            if buffer.bytes.len() >= enough_bytes {
                return;
            }
        }
    }

    /// Groups sorted positions into spans that one read should cover, each with the size of that read.
    fn spans<'a>(&self, mut positions: &'a [EntryPos]) -> impl Iterator<Item = (&'a [EntryPos], usize)> {
        let likely_bytes = self.predictor.likely_bytes();
        std::iter::from_fn(move || {
            let first = *positions.first()?;
            let follows = |[last, next]: &&[EntryPos; 2]| {
                next.segment() == first.segment()
                    && next.offset() - last.offset() <= MAX_GAP_BYTES + likely_bytes as u64
                    && next.offset() - first.offset() <= MAX_SPAN_BYTES
            };
            let span = positions.split_off(..=positions.array_windows().take_while(follows).count())?;
            Some((span, (span.last()?.offset() - first.offset()) as usize + likely_bytes))
        })
    }
}
