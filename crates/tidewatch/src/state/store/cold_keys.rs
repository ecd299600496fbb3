//! Where each cold key's entry is.
//!
//! A spill makes all hot keys cold at once, and indexing millions of them would pause the worker. So their old tables
//! serve as a second index, until the keys have been moved to the real one in steps.

use super::cold_index::ColdIndex;
use super::hot::HotKeys;
use super::segment::EntryPos;
use crate::codec::Data;
use crate::error::{Result, broken_invariant};
use crate::key::{Key, KeyHash};
use crate::util::tuning::PREFETCH_BATCH;

/// Tables with more slots than this are dropped by another thread.
const SLOTS_DROPPED_IN_PLACE: usize = 1 << 17;

pub(super) struct ColdKeys<K, S> {
    pub(super) index: ColdIndex,
    spilled: Option<Box<Spilled<K, S>>>,
}

/// The tables of the last spill. A key's `saved` is taken when it is indexed or loaded.
struct Spilled<K, S> {
    keys: HotKeys<K, S>,
    next_slot: usize,
    /// How many keys still have their `saved`.
    left: usize,
}

impl<K: Key, S: Data> ColdKeys<K, S> {
    pub(super) fn new() -> Self {
        Self { index: ColdIndex::new(), spilled: None }
    }

    pub(super) fn len(&self) -> usize {
        self.index.len() + self.spilled.as_ref().map_or(0, |spilled| spilled.left)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.index.is_empty() && self.spilled.is_none()
    }

    /// The tables of the last spill, while some of its keys are not in the index. Such a key's `saved` is not `None`.
    pub(super) fn last_spill(&self) -> Option<&HotKeys<K, S>> {
        self.spilled.as_ref().map(|spilled| &spilled.keys)
    }

    pub(super) fn bytes(&self) -> usize {
        self.index.bytes()
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: KeyHash) {
        self.index.prefetch(hash);
    }

    #[inline]
    pub(super) fn get(&self, hash: KeyHash) -> Option<EntryPos> {
        self.index.get(hash).or_else(|| self.spilled.as_ref()?.get(hash))
    }

    /// The positions of those of the keys that are cold.
    pub(super) fn locate(&self, hashes: impl Iterator<Item = KeyHash> + Clone) -> Vec<EntryPos> {
        let (mut ahead, mut positions) = (hashes.clone(), Vec::with_capacity(hashes.size_hint().0));
        ahead.by_ref().take(PREFETCH_BATCH).for_each(|hash| self.prefetch(hash));
        for hash in hashes {
            ahead.next().inspect(|&hash| self.prefetch(hash));
            positions.extend(self.get(hash));
        }
        positions
    }

    #[inline]
    pub(super) fn remove(&mut self, hash: KeyHash) -> Option<EntryPos> {
        // Of two keys with one hash, one may be in the index while the other is still in the old tables.
        let unindexed = self.spilled.as_mut().and_then(|spilled| spilled.remove(hash));
        self.index.remove(hash).or(unindexed)
    }

    /// Takes over the hot keys, which must all be saved.
    pub(super) fn add(&mut self, keys: HotKeys<K, S>) -> Result<()> {
        self.index_spilled(usize::MAX)?;
        self.spilled = Some(Box::new(Spilled { left: keys.slots.len(), next_slot: 0, keys }));
        Ok(())
    }

    /// Moves the keys in up to `slots` slots of the last spill to the index. Returns whether any are left.
    pub(super) fn index_spilled(&mut self, slots: usize) -> Result<bool> {
        let Some(Spilled { keys, next_slot, left }) = self.spilled.as_deref_mut() else { return Ok(false) };
        let end = next_slot.saturating_add(slots).min(keys.slots.high_water());
        for slot in std::mem::replace(next_slot, end)..end {
            keys.slots.prefetch(slot + 2 * PREFETCH_BATCH);
            keys.slots.get(slot + PREFETCH_BATCH).inspect(|ahead| self.index.prefetch(ahead.hash));
            let Some((hash, saved)) = keys.slots.get(slot).and_then(|it| Some((it.hash, it.saved?))) else {
                continue;
            };
            // Keys with the same hash share an entry, so only the first of them inserts its position.
            if !self.index.insert(hash, saved.pos) && self.index.get(hash) != Some(saved.pos) {
                return Err(broken_invariant("a key is both in memory and on disk"));
            }
            let state = &mut keys.slots[slot];
            (state.saved, state.value, state.directory, *left) = (None, None, None, *left - 1);
        }
        if end < keys.slots.high_water() {
            return Ok(true);
        }
        if *left > 0 {
            return Err(broken_invariant("a key was about to leave memory unsaved"));
        }
        if let Some(large) = self.spilled.take().filter(|_| end > SLOTS_DROPPED_IN_PLACE) {
            // If no thread can be started, the tables are dropped here.
            _ = std::thread::Builder::new().name("tidewatch-free".to_owned()).spawn(move || drop(large));
        }
        Ok(false)
    }
}

impl<K: Key, S: Data> Spilled<K, S> {
    #[inline(never)]
    fn get(&self, hash: KeyHash) -> Option<EntryPos> {
        self.keys.with_hash(hash).find_map(|slot| Some(self.keys.slots[slot].saved?.pos))
    }

    #[inline(never)]
    fn remove(&mut self, hash: KeyHash) -> Option<EntryPos> {
        let pos = self.get(hash)?;
        for slot in Vec::from_iter(self.keys.with_hash(hash)) {
            self.left -= usize::from(self.keys.slots[slot].saved.take().is_some());
        }
        Some(pos)
    }
}
