//! Reads one worker's keys straight from a checkpoint, without their types and without writing anything.

use std::collections::HashMap;

use super::listing::{self, EntryListing};
use super::segment::{self, EntryPos, IndexItem};
use super::tombstones::Tombstones;
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::snapshot::StoreSnapshot;
use crate::state::storage::{FileRef, Files, frame, read_chunk};
use crate::time::timer::TimerKind;

const CHUNK_BYTES: usize = 16 << 10;

/// Where a live entry is stored.
#[derive(Clone, Copy)]
pub(crate) struct EntryRef<'a> {
    pub(crate) hash: KeyHash,
    pub(crate) file: &'a FileRef,
    pub(crate) offset: u32,
    pub(crate) size: u32,
}

pub(crate) struct StoreReader<'a> {
    files: &'a Files,
    snapshot: &'a StoreSnapshot,
    tombstones: Tombstones,
    /// The position and size of every live entry by hash, built on the first `get`.
    index: Option<HashMap<u64, (EntryPos, u32)>>,
}

impl<'a> StoreReader<'a> {
    pub(crate) fn open(files: &'a Files, snapshot: &'a StoreSnapshot) -> Result<Self> {
        Ok(Self { files, snapshot, tombstones: Tombstones::read(files, snapshot)?, index: None })
    }

    /// Reads the entries with these hashes. It scans every segment's index and keeps none, which suits a few keys.
    pub(crate) fn find(&self, hashes: &[KeyHash]) -> Result<Vec<(KeyHash, Vec<u8>)>> {
        let mut found = Vec::new();
        for segment in 0..self.snapshot.segments.len() {
            for (hash, pos, size) in self.live_entries(segment, |hash| hashes.contains(&hash))? {
                found.push((hash, self.read(pos, size)?));
            }
        }
        Ok(found)
    }

    /// Reads one entry through an index in memory, which suits many look-ups.
    pub(crate) fn get(&mut self, hash: KeyHash) -> Result<Option<Vec<u8>>> {
        if self.index.is_none() {
            let mut index = HashMap::new();
            for segment in 0..self.snapshot.segments.len() {
                let entries = self.live_entries(segment, |_| true)?.into_iter();
                index.extend(entries.map(|(hash, pos, size)| (hash.0, (pos, size))));
            }
            self.index = Some(index);
        }
        let found = self.index.as_ref().and_then(|index| index.get(&hash.0));
        found.map(|&(pos, size)| self.read(pos, size)).transpose()
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(KeyHash, &[u8]) -> Result<()>) -> Result<()> {
        for (segment, stored) in self.snapshot.segments.iter().enumerate() {
            let bytes = self.files.read_verified(&stored.file)?;
            for (hash, pos, _) in self.live_entries(segment, |_| true)? {
                let entry = bytes.get(pos.offset() as usize..).and_then(frame::payload);
                let entry = entry.ok_or_else(|| self.files.damaged(&stored.file.name, "its index is wrong"));
                visit(hash, entry?)?;
            }
        }
        Ok(())
    }

    /// Shows `visit` each live entry's listing, and reads none of the entries.
    pub(crate) fn for_each_listing(
        &self,
        mut visit: impl FnMut(EntryRef<'a>, EntryListing) -> Result<()>,
    ) -> Result<()> {
        for (number, stored) in self.snapshot.segments.iter().enumerate() {
            let entries = segment::read_index(self.files, stored, number)?;
            let dead = self.tombstones.dead_in(&stored.file.name, &entries, |_| true);
            let listings = listing::read(self.files, stored, &entries)?;
            for (ordinal, &(hash, pos, size)) in entries.iter().enumerate() {
                if segment::is_live(stored, &dead, hash, ordinal) {
                    let listing = listings.as_chunks().0.get(ordinal);
                    let entry = EntryRef { hash, file: &stored.file, offset: pos.offset() as u32, size };
                    visit(entry, listing.map_or(EntryListing::Unknown, EntryListing::from_bytes))?;
                }
            }
        }
        Ok(())
    }

    /// Counts the keys that have a timer of this kind due before `at_ms`.
    pub(crate) fn due_before(&self, kind: TimerKind, at_ms: i64) -> Result<u64> {
        let mut count = 0;
        for (segment, stored) in self.snapshot.segments.iter().enumerate() {
            let first = stored.timer_refs.get(kind as usize).copied().flatten();
            let Some(first) = first.filter(|cursor| cursor.at_ms < at_ms) else { continue };
            let (entries, mut next) = (segment::read_index(self.files, stored, segment)?, Some(first));
            let dead = self.tombstones.dead_in(&stored.file.name, &entries, |_| true);
            while let Some(cursor) = next.filter(|cursor| cursor.at_ms < at_ms) {
                let chunk;
                (chunk, next) = read_chunk(self.files, &stored.file, cursor, CHUNK_BYTES)?;
                let live = segment::live_timer_refs(&chunk, stored, &dead);
                count += live.filter(|timer_ref| timer_ref.at_ms < at_ms).count() as u64;
            }
        }
        Ok(count)
    }

    fn live_entries(&self, segment: usize, is_wanted: impl Fn(KeyHash) -> bool) -> Result<Vec<IndexItem>> {
        let stored = &self.snapshot.segments[segment];
        let mut entries = segment::read_index(self.files, stored, segment)?;
        let is_wanted = |hash: KeyHash| is_wanted(hash) && stored.groups.contains(&hash.group());
        if !entries.iter().any(|entry| is_wanted(entry.0)) {
            return Ok(Vec::new());
        }
        let dead = self.tombstones.dead_in(&stored.file.name, &entries, is_wanted);
        entries.retain(|&(hash, pos, _)| is_wanted(hash) && !dead.contains(pos.ordinal()));
        Ok(entries)
    }

    fn read(&self, pos: EntryPos, size: u32) -> Result<Vec<u8>> {
        self.files.read_frame(&self.snapshot.segments[pos.segment()].file, pos.offset(), size as usize)
    }
}
