//! One worker's log of segments: which entries are live, when those are due, and which segments to compact.
//!
//! A key has at most one live entry. When the key changes, a tombstone names that entry by segment and ordinal. So a
//! restore needs no order among segments, and a tombstone is dropped along with its segment.

mod compaction;
mod read_predictor;
mod reads;
mod timer_runs;

use std::cell::RefCell;
use std::ops::Range;

use self::read_predictor::ReadPredictor;
use self::reads::{ReadBuffer, Scratch};
use self::timer_runs::{RunHeads, TimerRun};
use super::bit_set::BitSet;
use super::segment::{self, EntryPos, IndexItem, MAX_SEGMENTS};
use super::segment_writer::{MAX_ENTRIES, SegmentWriter};
use super::tombstones::{TombstoneList, Tombstones};
use crate::error::Result;
use crate::state::storage::snapshot::{SegmentRef, StoreSnapshot, overlap};
use crate::state::storage::{FileHandle, FileRef, Files, StoreContext};
use crate::time::timer::TimerKind;
use crate::util::slots::Slots;

const FEW_SEGMENTS: usize = 256;
/// The most entries that are saved between two steps of a worker.
pub(super) const SLICE_ENTRIES: usize = MAX_ENTRIES / 2;
/// Deaths are recorded in their segments this many at a time, so that the cache misses overlap.
const DEATHS_AT_A_TIME: usize = 512;

struct Segment {
    stored: SegmentRef,
    handle: FileHandle,
    dead: BitSet,
    /// The members of `dead` that are in no tombstone list yet. Kept only once the segment is checkpointed.
    newly_dead: BitSet,
    /// This count and the two sizes cover only the entries in this worker's key groups.
    entries: usize,
    bytes: u64,
    live_bytes: u64,
    /// Whether a checkpoint names the segment. If so, only the checkpoint store may remove its file.
    is_checkpointed: bool,
    timer_runs: Box<[TimerRun; TimerKind::COUNT]>,
}

impl Segment {
    fn new(stored: SegmentRef, entries: usize, bytes: u64) -> Self {
        let (handle, dead, newly_dead) = Default::default();
        let first = |kind: usize| stored.timer_refs.get(kind).copied().flatten();
        let timer_runs = Box::new(std::array::from_fn(|kind| TimerRun::starting_at(first(kind))));
        Self {
            stored,
            handle,
            dead,
            newly_dead,
            entries,
            bytes,
            live_bytes: bytes,
            is_checkpointed: false,
            timer_runs,
        }
    }
}

pub(super) struct Log {
    context: StoreContext,
    groups: Range<usize>,
    segments: Slots<Segment>,
    /// The segment that a save is filling. It is empty between saves.
    pub(super) writer: SegmentWriter,
    run_heads: [RunHeads; TimerKind::COUNT],
    /// The positions and sizes of dead entries that their segments still count as live.
    deaths: Vec<(EntryPos, u32)>,
    /// How many entries have died since compaction last ran.
    pub(super) recently_dead: usize,
    /// The segments that compaction has chosen and not yet begun.
    to_compact: Vec<usize>,
    tombstone_lists: Vec<FileRef>,
    /// How many tombstones those lists hold. `None` after a restore, when the lists must be written anew.
    listed_tombstones: Option<usize>,
    predictor: ReadPredictor,
    /// The entries that were read ahead for coming records.
    for_records: RefCell<ReadBuffer>,
    scratch: RefCell<Scratch>,
}

impl Log {
    pub(super) fn new(context: StoreContext, groups: Range<usize>) -> Self {
        Self {
            writer: SegmentWriter::new(context.clone()),
            context,
            groups,
            segments: Slots::new(),
            run_heads: Default::default(),
            deaths: Vec::new(),
            recently_dead: 0,
            to_compact: Vec::new(),
            tombstone_lists: Vec::new(),
            listed_tombstones: None,
            predictor: ReadPredictor::new(),
            for_records: RefCell::default(),
            scratch: RefCell::default(),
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

    /// How much is saved between two steps of a worker. A large log accepts longer pauses for a shorter manifest.
    pub(super) fn slice_bytes(&self) -> usize {
        self.context.tuning.file_bytes / if self.segments.len() > FEW_SEGMENTS { 2 } else { 8 }
    }

    /// Makes a segment of the writer's entries, if it has any.
    pub(super) fn close_segment(&mut self) -> Result<()> {
        let (entries, bytes) = (self.writer.entries(), self.writer.entry_bytes() as u64);
        if entries > 0 {
            let stored = self.writer.finish(self.groups.clone())?;
            self.insert(Segment::new(stored, entries, bytes));
        }
        Ok(())
    }

    fn insert(&mut self, segment: Segment) {
        let number = self.segments.next();
        for (heads, run) in self.run_heads.iter_mut().zip(&*segment.timer_runs) {
            heads.add(run, number);
        }
        self.segments.insert(segment);
    }

    #[inline]
    pub(super) fn mark_dead(&mut self, pos: EntryPos, size: u32) -> Result<()> {
        self.deaths.push((pos, size));
        self.recently_dead += 1;
        if self.deaths.len() < DEATHS_AT_A_TIME { Ok(()) } else { self.record_deaths() }
    }

    /// Brings the segments' dead sets up to date, and removes those that have no live entry left.
    fn record_deaths(&mut self) -> Result<()> {
        for (pos, _) in &self.deaths {
            let segment = &self.segments[pos.segment()];
            segment.dead.prefetch(pos.ordinal());
            segment.newly_dead.prefetch(pos.ordinal());
        }
        while let Some((pos, size)) = self.deaths.pop() {
            let segment = &mut self.segments[pos.segment()];
            segment.dead.insert(pos.ordinal());
            if segment.is_checkpointed {
                segment.newly_dead.insert(pos.ordinal());
            }
            segment.live_bytes = segment.live_bytes.saturating_sub(size.into());
            // Go by the count, since a damaged index could bring `live_bytes` to zero while keys are still there.
            if segment.dead.len() == segment.entries {
                self.remove_segment(pos.segment())?;
            }
        }
        Ok(())
    }

    /// Forgets all that names the segment by its number, which the next segment may get.
    #[cold]
    fn remove_segment(&mut self, number: usize) -> Result<()> {
        self.run_heads.iter_mut().for_each(|heads| heads.remove(number));
        self.to_compact.retain(|&chosen| chosen != number);
        self.for_records.get_mut().forget_segment(number);
        let unnamed = self.segments.remove(number).filter(|segment| !segment.is_checkpointed);
        unnamed.map_or(Ok(()), |segment| self.context.files.remove(&segment.stored.file.name))
    }

    /// Writes the new tombstones, and returns the segments and tombstone lists that a restore needs.
    pub(super) fn snapshot(&mut self) -> Result<(Vec<SegmentRef>, Vec<FileRef>)> {
        self.record_deaths()?;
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
            let newly_dead = std::mem::take(&mut segment.newly_dead);
            let is_listed = std::mem::replace(&mut segment.is_checkpointed, true) && listed.is_some();
            let unlisted = if is_listed { &newly_dead } else { &segment.dead };
            if unlisted.len() > 0 {
                let (mut deltas, mut before) = (Vec::with_capacity(unlisted.len()), 0);
                unlisted.iter().for_each(|ordinal| {
                    deltas.push((ordinal - std::mem::replace(&mut before, ordinal)) as u32)
                });
                list.push((segment.stored.file.name.clone(), deltas));
            }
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
