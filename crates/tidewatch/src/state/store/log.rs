//! One worker's log of segments: which entries are live, when those are due, and which segments to compact.
//!
//! A key has at most one live entry. When the key changes, a tombstone names that entry by segment and ordinal. So a
//! restore needs no order among segments, and a tombstone is dropped along with its segment.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Instant;

use super::bit_set::BitSet;
use super::read_predictor::ReadPredictor;
use super::segment::{self, EntryPos, IndexItem, MAX_SEGMENTS, SegmentWriter};
use super::tombstones::{TombstoneList, Tombstones};
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::snapshot::{SegmentRef, StoreSnapshot, overlap};
use crate::state::storage::{FileRef, Files, RunCursor, StoreContext, read_chunk};
use crate::time::timer::TimerKind;
use crate::util::slots::Slots;

/// Compaction starts when dead entries take half as much as the live ones, plus up to this many full segments.
const SLACK_FILES: u64 = 16;
const FEW_SEGMENTS: usize = 256;

struct Segment {
    stored: SegmentRef,
    dead: BitSet,
    /// The members of `dead` that are in no tombstone list yet.
    newly_dead: Vec<u32>,
    /// This count and the two sizes cover only the entries in this worker's key groups.
    entries: usize,
    bytes: u64,
    live_bytes: u64,
    /// Whether a checkpoint names the segment. If so, only the checkpoint store may remove its file.
    is_checkpointed: bool,
}

impl Segment {
    fn new(stored: SegmentRef, entries: usize, bytes: u64) -> Self {
        let (dead, newly_dead) = Default::default();
        Self { stored, dead, newly_dead, entries, bytes, live_bytes: bytes, is_checkpointed: false }
    }
}

pub(super) struct Log {
    context: StoreContext,
    groups: Range<usize>,
    segments: Slots<Segment>,
    /// For each timer kind: the next unread chunk of each segment's timer refs, with the segment's number.
    cursors: [BinaryHeap<Reverse<(RunCursor, usize)>>; TimerKind::COUNT],
    /// How many entries have died since compaction last ran.
    pub(super) recently_dead: usize,
    tombstone_lists: Vec<FileRef>,
    /// How many tombstones those lists hold. `None` after a restore, when the lists must be written anew.
    listed_tombstones: Option<usize>,
    pub(super) predictor: ReadPredictor,
}

impl Log {
    pub(super) fn new(context: StoreContext, groups: Range<usize>) -> Self {
        Self {
            context,
            groups,
            segments: Slots::new(),
            cursors: Default::default(),
            recently_dead: 0,
            tombstone_lists: Vec::new(),
            listed_tombstones: None,
            predictor: ReadPredictor::new(),
        }
    }

    /// Takes over this worker's share of a snapshot. `found` gets the live entries, and returns false for a duplicate.
    pub(super) fn restore(
        &mut self,
        snapshot: &StoreSnapshot,
        mut found: impl FnMut(&[IndexItem]) -> bool,
    ) -> Result<()> {
        let tombstones = Tombstones::read(&self.context.files, snapshot)?;
        for stored in &snapshot.segments {
            let Some(groups) = overlap(&stored.groups, &self.groups) else { continue };
            let mut entries = segment::read_index(&self.context.files, stored, self.next_number()?)?;
            let dead = tombstones.dead_in(&stored.file.name, &entries, |hash| groups.contains(&hash.group()));
            let total = |entries: &[IndexItem]| entries.iter().map(|entry| u64::from(entry.2)).sum();
            entries.retain(|(hash, ..)| groups.contains(&hash.group()));
            let (count, bytes) = (entries.len(), total(&entries));
            entries.retain(|(_, pos, _)| !dead.contains(pos.ordinal()));
            if !found(&entries) {
                let how = "it has a key that another segment has too";
                return Err(self.context.files.damaged(&stored.file.name, how));
            }
            if !entries.is_empty() {
                let segment = Segment::new(SegmentRef { groups, ..stored.clone() }, count, bytes);
                self.insert(Segment { dead, live_bytes: total(&entries), is_checkpointed: true, ..segment });
            }
        }
        Ok(())
    }

    /// The number that the next segment will have.
    pub(super) fn next_number(&self) -> Result<usize> {
        let next = self.segments.next();
        if next < MAX_SEGMENTS { Ok(next) } else { Err("a worker has too many segments".into()) }
    }

    /// How much `save_ahead` writes at a time. A large log accepts longer pauses for a shorter manifest.
    pub(super) fn slice_bytes(&self) -> usize {
        self.context.tuning.file_bytes / if self.segments.len() > FEW_SEGMENTS { 2 } else { 8 }
    }

    pub(super) fn append(&mut self, writer: &mut SegmentWriter) -> Result<()> {
        let (entries, bytes) = (writer.entries(), writer.entry_bytes() as u64);
        if bytes > 0 {
            let stored = writer.finish(&self.context, self.groups.clone())?;
            self.insert(Segment::new(stored, entries, bytes));
        }
        Ok(())
    }

    fn insert(&mut self, segment: Segment) {
        let number = self.segments.next();
        for (cursors, first) in self.cursors.iter_mut().zip(&segment.stored.timer_refs) {
            cursors.extend(first.map(|cursor| Reverse((cursor, number))));
        }
        self.segments.insert(segment);
    }

    pub(super) fn read(&self, pos: EntryPos) -> Result<Vec<u8>> {
        let (file, began) = (&self.segments[pos.segment()].stored.file, Instant::now());
        let entry = self.context.files.read_frame(file, pos.offset(), self.predictor.likely_bytes())?;
        self.predictor.note_read(entry.len(), began.elapsed());
        Ok(entry)
    }

    pub(super) fn will_read(&self, pos: EntryPos) {
        self.predictor.note_hint();
        let file = &self.segments[pos.segment()].stored.file;
        self.context.files.will_read(file, pos.offset(), self.predictor.likely_bytes());
    }

    #[inline]
    pub(super) fn mark_dead(&mut self, pos: EntryPos, size: u32) -> Result<()> {
        let segment = &mut self.segments[pos.segment()];
        self.recently_dead += 1;
        segment.dead.insert(pos.ordinal());
        segment.newly_dead.extend(segment.is_checkpointed.then_some(pos.ordinal() as u32));
        segment.live_bytes = segment.live_bytes.saturating_sub(size.into());
        // Go by the count, since a damaged index could bring `live_bytes` to zero while keys are still there.
        if segment.dead.len() == segment.entries { self.remove_segment(pos.segment()) } else { Ok(()) }
    }

    #[cold]
    fn remove_segment(&mut self, number: usize) -> Result<()> {
        self.cursors.iter_mut().for_each(|cursors| cursors.retain(|cursor| cursor.0.1 != number));
        let unnamed = self.segments.remove(number).filter(|segment| !segment.is_checkpointed);
        unnamed.map_or(Ok(()), |segment| self.context.files.remove(&segment.stored.file.name))
    }

    /// The time and hash of the earliest timer ref that is still unread on disk.
    #[inline]
    pub(super) fn next_timer_ref(&self, kind: TimerKind) -> Option<(i64, KeyHash)> {
        self.cursors[kind as usize].peek().map(|Reverse((cursor, _))| (cursor.at_ms, cursor.hash))
    }

    /// Reads the chunk that starts at `next_timer_ref`, and returns its timer refs whose entries are live.
    pub(super) fn read_timer_refs(&mut self, kind: TimerKind) -> Result<Vec<(i64, KeyHash)>> {
        let Some(Reverse((cursor, number))) = self.cursors[kind as usize].pop() else {
            return Ok(Vec::new());
        };
        let Segment { stored, dead, .. } = &self.segments[number];
        let (chunk, next) =
            read_chunk(&self.context.files, &stored.file, cursor, self.context.tuning.chunk_bytes)?;
        self.cursors[kind as usize].extend(next.map(|next| Reverse((next, number))));
        let live = segment::live_timer_refs(&chunk, stored, dead);
        Ok(live.map(|timer_ref| (timer_ref.at_ms, timer_ref.hash)).collect())
    }

    /// The live entries of the segments to compact: the one with the most garbage, if much of the log is dead; or else
    /// the smallest ones, if there are many.
    pub(super) fn entries_to_rewrite(&self) -> Result<Vec<(KeyHash, EntryPos)>> {
        let file_bytes = self.context.tuning.file_bytes as u64;
        let small_files = self.context.tuning.small_files;
        // Segments below this size are merged. It stays below `slice_bytes`, or merging would never end.
        let small_bytes = file_bytes / if self.segments.len() > 2 * FEW_SEGMENTS { 4 } else { 16 };
        let (mut bytes, mut live_bytes, mut small) = (0, 0, 0);
        for (_, segment) in self.segments.iter() {
            (bytes, live_bytes) = (bytes + segment.bytes, live_bytes + segment.live_bytes);
            small += usize::from(segment.live_bytes < small_bytes);
        }
        let mut chosen = Vec::new();
        // Most entries die if they are left a little longer, and a small log can afford to wait for that.
        let slack = live_bytes.min(SLACK_FILES * file_bytes).max(file_bytes);
        if bytes > live_bytes + live_bytes / 2 + slack {
            chosen.extend(self.segments.iter().min_by_key(|(_, it)| (it.live_bytes << 10) / it.bytes));
        } else if small > small_files {
            chosen.extend(self.segments.iter());
            chosen.sort_by_key(|(_, segment)| segment.live_bytes);
            chosen.truncate(small_files / 2 + 1);
        }
        let mut entries = Vec::new();
        for (number, Segment { stored, dead, .. }) in chosen {
            let index = segment::read_index(&self.context.files, stored, number)?.into_iter();
            let live = index.filter(|&(hash, pos, _)| segment::is_live(stored, dead, hash, pos.ordinal()));
            entries.extend(live.map(|(hash, pos, _)| (hash, pos)));
        }
        Ok(entries)
    }

    /// Writes the new tombstones, and returns the segments and tombstone lists that a restore needs.
    pub(super) fn snapshot(&mut self) -> Result<(Vec<SegmentRef>, Vec<FileRef>)> {
        let dead: usize = self.segments.iter().map(|(_, segment)| segment.dead.len()).sum();
        let worth_keeping = |&listed: &usize| {
            listed <= 2 * dead && self.tombstone_lists.len() < self.context.tuning.small_files
        };
        let listed = self.listed_tombstones.filter(worth_keeping);
        if listed.is_none() {
            self.tombstone_lists.clear();
        }
        let mut list = TombstoneList::new();
        for segment in self.segments.iter_mut() {
            let mut ordinals = std::mem::take(&mut segment.newly_dead);
            if !std::mem::replace(&mut segment.is_checkpointed, true) || listed.is_none() {
                ordinals = segment.dead.iter().map(|ordinal| ordinal as u32).collect();
            }
            ordinals.sort_unstable();
            ordinals.iter_mut().fold(0, |before, ordinal| std::mem::replace(ordinal, *ordinal - before));
            list.extend((!ordinals.is_empty()).then(|| (segment.stored.file.name.clone(), ordinals)));
        }
        let added: usize = list.iter().map(|(_, deltas)| deltas.len()).sum();
        self.listed_tombstones = Some(listed.unwrap_or(0) + added);
        if !list.is_empty() {
            self.tombstone_lists.push(self.context.files.put("kills", &Files::encode(&list)?)?);
        }
        let segments = self.segments.iter().map(|(_, segment)| segment.stored.clone());
        Ok((segments.collect(), self.tombstone_lists.clone()))
    }
}
