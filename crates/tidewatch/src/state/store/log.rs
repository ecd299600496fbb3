//! One worker's log of segments: which entries are live, when those are due, and which segments to compact.
//!
//! A key has at most one live entry. When the key changes, a tombstone names that entry by segment and ordinal. So a
//! restore needs no order among segments, and a tombstone is dropped along with its segment.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Instant;

use super::bits::Bits;
use super::read_guess::ReadGuess;
use super::segment::{self, IndexItem, MOST_SEGMENTS, Place, SegmentWriter};
use super::tombstones::{TombstoneList, Tombstones};
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::snapshot::{SegmentRef, StoreSnapshot, overlap};
use crate::state::storage::{Cursor, FileRef, Files, StoreContext, read_chunk};
use crate::time::timer::Track;
use crate::util::slots::Slots;

/// Compaction starts when dead entries take half as much as the live ones, plus up to this many full segments.
const PATIENCE_FILES: u64 = 16;
const FEW_SEGMENTS: usize = 256;

struct Segment {
    stored: SegmentRef,
    dead: Bits,
    /// The members of `dead` that are in no tombstone list yet.
    newly_dead: Vec<u32>,
    /// This count and the two sizes cover only the entries in this worker's key groups.
    entries: usize,
    bytes: u64,
    live_bytes: u64,
    /// Whether a checkpoint names the segment. If so, only the checkpoint store may remove its file.
    named: bool,
}

impl Segment {
    fn new(stored: SegmentRef, entries: usize, bytes: u64) -> Self {
        let (dead, newly_dead) = Default::default();
        Self { stored, dead, newly_dead, entries, bytes, live_bytes: bytes, named: false }
    }
}

pub(super) struct Log {
    space: StoreContext,
    groups: Range<usize>,
    segments: Slots<Segment>,
    /// For each timer kind: the next unread chunk of each segment's timer refs, with the segment's number.
    cursors: [BinaryHeap<Reverse<(Cursor, usize)>>; Track::COUNT],
    /// How many entries have died since compaction last ran.
    pub(super) recent_kills: usize,
    kill_lists: Vec<FileRef>,
    /// How many tombstones those lists hold. `None` after a restore, when the lists must be written anew.
    listed_kills: Option<usize>,
    guess: ReadGuess,
}

impl Log {
    pub(super) fn new(space: StoreContext, groups: Range<usize>) -> Self {
        Self {
            space,
            groups,
            segments: Slots::new(),
            cursors: Default::default(),
            recent_kills: 0,
            kill_lists: Vec::new(),
            listed_kills: None,
            guess: ReadGuess::new(),
        }
    }

    /// Takes over this worker's share of a snapshot. `found` gets the live entries, and returns false for a duplicate.
    pub(super) fn restore(
        &mut self,
        part: &StoreSnapshot,
        mut found: impl FnMut(&[IndexItem]) -> bool,
    ) -> Result<()> {
        let kills = Tombstones::read(&self.space.files, part)?;
        for stored in &part.segments {
            let Some(groups) = overlap(&stored.groups, &self.groups) else { continue };
            let mut entries = segment::read_index(&self.space.files, stored, self.next_number()?)?;
            let dead = kills.among(&stored.file.name, &entries, |hash| groups.contains(&hash.group()));
            let total = |entries: &[IndexItem]| entries.iter().map(|entry| u64::from(entry.2)).sum();
            entries.retain(|(hash, ..)| groups.contains(&hash.group()));
            let (count, bytes) = (entries.len(), total(&entries));
            entries.retain(|(_, place, _)| !dead.contains(place.ordinal()));
            if !found(&entries) {
                let how = "it has a key that another segment has too";
                return Err(self.space.files.damaged(&stored.file.name, how));
            }
            if !entries.is_empty() {
                let segment = Segment::new(SegmentRef { groups, ..stored.clone() }, count, bytes);
                self.insert(Segment { dead, live_bytes: total(&entries), named: true, ..segment });
            }
        }
        Ok(())
    }

    /// The number that the next segment will have.
    pub(super) fn next_number(&self) -> Result<usize> {
        Some(self.segments.next())
            .filter(|&next| next < MOST_SEGMENTS)
            .ok_or_else(|| "a worker has too many segments".into())
    }

    /// How much `save_ahead` writes at a time. A large log accepts longer pauses for a shorter manifest.
    pub(super) fn slice_bytes(&self) -> usize {
        self.space.tuning.file_bytes / if self.segments.len() > FEW_SEGMENTS { 2 } else { 8 }
    }

    /// Segments below this size are merged. It stays below `slice_bytes`, or merging would never end.
    fn small_bytes(&self) -> u64 {
        self.space.tuning.file_bytes as u64 / if self.segments.len() > 2 * FEW_SEGMENTS { 4 } else { 16 }
    }

    pub(super) fn append(&mut self, writer: &mut SegmentWriter) -> Result<()> {
        let (entries, bytes) = (writer.entries(), writer.entry_bytes() as u64);
        if bytes > 0 {
            let stored = writer.finish(&self.space, self.groups.clone())?;
            self.insert(Segment::new(stored, entries, bytes));
        }
        Ok(())
    }

    fn insert(&mut self, segment: Segment) {
        let number = self.segments.next();
        for (cursors, first) in self.cursors.iter_mut().zip(&segment.stored.wakes) {
            cursors.extend(first.map(|cursor| Reverse((cursor, number))));
        }
        self.segments.insert(segment);
    }

    pub(super) fn read(&self, place: Place) -> Result<Vec<u8>> {
        let (file, began) = (&self.segments[place.segment()].stored.file, Instant::now());
        let entry = self.space.files.read_frame(file, place.offset(), self.guess.likely_bytes())?;
        self.guess.note_read(entry.len(), began.elapsed());
        Ok(entry)
    }

    /// Whether reads seem to miss the page cache, so that `will_read` pays.
    pub(super) fn wants_hints(&self) -> bool {
        self.guess.wants_hints()
    }

    pub(super) fn will_read(&self, place: Place) {
        self.guess.note_hint();
        let file = &self.segments[place.segment()].stored.file;
        self.space.files.will_read(file, place.offset(), self.guess.likely_bytes());
    }

    #[inline]
    pub(super) fn kill(&mut self, place: Place, size: u32) -> Result<()> {
        let segment = &mut self.segments[place.segment()];
        self.recent_kills += 1;
        segment.dead.insert(place.ordinal());
        segment.newly_dead.extend(segment.named.then_some(place.ordinal() as u32));
        segment.live_bytes = segment.live_bytes.saturating_sub(size.into());
        // Go by the count, since a damaged index could bring `live_bytes` to zero while keys are still there.
        if segment.dead.len() == segment.entries { self.forget(place.segment()) } else { Ok(()) }
    }

    #[cold]
    fn forget(&mut self, number: usize) -> Result<()> {
        self.cursors.iter_mut().for_each(|cursors| cursors.retain(|cursor| cursor.0.1 != number));
        let unnamed = self.segments.remove(number).filter(|segment| !segment.named);
        unnamed.map_or(Ok(()), |segment| self.space.files.remove(&segment.stored.file.name))
    }

    /// The time and hash of the earliest timer ref that is still unread on disk.
    #[inline]
    pub(super) fn next_wake(&self, track: Track) -> Option<(i64, KeyHash)> {
        self.cursors[track as usize].peek().map(|Reverse((cursor, _))| (cursor.at_ms, cursor.hash))
    }

    /// Reads the chunk that starts at `next_timer_ref`, and returns its timer refs whose entries are live.
    pub(super) fn read_wakes(&mut self, track: Track) -> Result<Vec<(i64, KeyHash)>> {
        let Some(Reverse((cursor, number))) = self.cursors[track as usize].pop() else {
            return Ok(Vec::new());
        };
        let Segment { stored, dead, .. } = &self.segments[number];
        let (chunk, next) =
            read_chunk(&self.space.files, &stored.file, cursor, self.space.tuning.chunk_bytes)?;
        self.cursors[track as usize].extend(next.map(|next| Reverse((next, number))));
        Ok(segment::live_timer_refs(&chunk, stored, dead).map(|wake| (wake.at_ms, wake.hash)).collect())
    }

    /// The live entries of the segments to compact: the one with the most garbage, if much of the log is dead; or else
    /// the smallest ones, if there are many.
    pub(super) fn entries_to_rewrite(&self) -> Result<Vec<(KeyHash, Place)>> {
        let (file_bytes, small_files) = (self.space.tuning.file_bytes as u64, self.space.tuning.small_files);
        let small_bytes = self.small_bytes();
        let (mut bytes, mut live_bytes, mut small) = (0, 0, 0);
        for (_, segment) in self.segments.iter() {
            (bytes, live_bytes) = (bytes + segment.bytes, live_bytes + segment.live_bytes);
            small += usize::from(segment.live_bytes < small_bytes);
        }
        let mut chosen = Vec::new();
        // Most entries die if they are left a little longer, and a small log can afford to wait for that.
        let patience = live_bytes.min(PATIENCE_FILES * file_bytes).max(file_bytes);
        if bytes > live_bytes + live_bytes / 2 + patience {
            chosen.extend(self.segments.iter().min_by_key(|(_, it)| (it.live_bytes << 10) / it.bytes));
        } else if small > small_files {
            chosen.extend(self.segments.iter());
            chosen.sort_by_key(|(_, segment)| segment.live_bytes);
            chosen.truncate(small_files / 2 + 1);
        }
        let mut entries = Vec::new();
        for (number, Segment { stored, dead, .. }) in chosen {
            let index = segment::read_index(&self.space.files, stored, number)?.into_iter();
            let live =
                index.filter(|&(hash, place, _)| segment::is_live(stored, dead, hash, place.ordinal()));
            entries.extend(live.map(|(hash, place, _)| (hash, place)));
        }
        Ok(entries)
    }

    /// Writes the new tombstones, and returns the segments and tombstone lists that a restore needs.
    pub(super) fn snapshot(&mut self) -> Result<(Vec<SegmentRef>, Vec<FileRef>)> {
        let dead: usize = self.segments.iter().map(|(_, segment)| segment.dead.len()).sum();
        let worth_keeping =
            |&listed: &usize| listed <= 2 * dead && self.kill_lists.len() < self.space.tuning.small_files;
        let listed = self.listed_kills.filter(worth_keeping);
        if listed.is_none() {
            self.kill_lists.clear();
        }
        let mut list = TombstoneList::new();
        for segment in self.segments.iter_mut() {
            let mut ordinals = std::mem::take(&mut segment.newly_dead);
            if !std::mem::replace(&mut segment.named, true) || listed.is_none() {
                ordinals = segment.dead.iter().map(|ordinal| ordinal as u32).collect();
            }
            ordinals.sort_unstable();
            ordinals.iter_mut().fold(0, |before, ordinal| std::mem::replace(ordinal, *ordinal - before));
            list.extend((!ordinals.is_empty()).then(|| (segment.stored.file.name.clone(), ordinals)));
        }
        self.listed_kills =
            Some(listed.unwrap_or(0) + list.iter().map(|(_, steps)| steps.len()).sum::<usize>());
        if !list.is_empty() {
            self.kill_lists.push(self.space.files.put("kills", &Files::encode(&list)?)?);
        }
        let segments = self.segments.iter().map(|(_, segment)| segment.stored.clone());
        Ok((segments.collect(), self.kill_lists.clone()))
    }
}
