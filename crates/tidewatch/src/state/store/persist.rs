//! Restore, snapshot, compaction and spilling: the part of [`KeyStore`] that moves keys between memory and the log.

use std::num::NonZero;
use std::ops::Range;

use super::hot::{HotKeys, Saved};
use super::segment::EntryPos;
use super::{KeyStore, KeyValueSampler, entry};
use crate::codec::{Data, Shape};
use crate::error::{Error, Result, broken_invariant};
use crate::key::{Key, KeyHash};
use crate::state::storage::snapshot::{StoreSnapshot, overlap};
use crate::state::storage::{StoreContext, frame};
use crate::util::tuning::PREFETCH_BATCH;

impl<K: Key, S: Data> KeyStore<K, S> {
    /// Restores `groups` from snapshots, each with its own key groups. Only indexes are read: every key starts cold.
    pub(crate) fn restore(
        context: StoreContext,
        groups: Range<usize>,
        snapshots: &[(&Range<usize>, &StoreSnapshot)],
        may_drop: bool,
    ) -> Result<Self, Error> {
        let mut store = Self::new(context, groups.clone());
        let samples = snapshots.iter().map(|(_, snapshot)| &snapshot.samples);
        store.samples = KeyValueSampler::restore::<K, S>(samples, "state", may_drop)?;
        for (covered, snapshot) in snapshots {
            let timers = store.cold_timers.iter_mut().zip(snapshot.timers);
            for (ours, theirs) in timers.filter(|_| groups.contains(&covered.start)) {
                *ours = ours.saturating_add(theirs);
            }
            // The stored count only presizes the index. It may be damaged, so cap it at what the files could hold.
            let stored_bytes: u64 = snapshot.segments.iter().map(|segment| segment.file.bytes).sum();
            let keys = snapshot.keys.min(stored_bytes as usize / frame::OVERHEAD);
            for group in overlap(covered, &groups).into_iter().flatten().filter(|_| keys > covered.len()) {
                store.cold.reserve(group, keys / covered.len());
            }
            store.log.restore(snapshot, |entries| {
                entries.iter().enumerate().all(|(index, &(hash, pos, _))| {
                    entries.get(index + 16).inspect(|ahead| store.cold.prefetch(ahead.0));
                    store.cold.insert(hash, pos)
                })
            })?;
        }
        Ok(store)
    }

    pub(crate) fn snapshot(&mut self) -> Result<StoreSnapshot> {
        self.save_changed()?;
        self.saves_ahead_left = None;
        let (segments, tombstones) = self.log.snapshot()?;
        let (keys, timers) = (self.key_count(), self.timer_counts());
        Ok(StoreSnapshot { segments, tombstones, keys, timers, samples: self.samples.stored() })
    }

    /// Rewrites some entries of segments that are mostly dead or too many. Returns whether there may be more.
    ///
    /// It only marks their keys as changed. The next save does the rest, and a segment goes with its last live entry.
    pub(crate) fn compact(&mut self) -> Result<bool> {
        // The chosen segment has at most two live entries for each dead one, so this keeps up with any step.
        let (needed, mut done) = (2 * self.log.recently_dead, 0);
        while let rewritten @ 1.. = self.rewrite_some()? {
            done += rewritten;
            if done >= needed {
                break;
            }
        }
        self.log.recently_dead = 0;
        Ok(done > 0)
    }

    fn rewrite_some(&mut self) -> Result<usize> {
        if self.to_rewrite.is_empty() {
            self.to_rewrite = self.log.entries_to_rewrite()?;
        }
        let rest = self.to_rewrite.len().saturating_sub(self.context.tuning.callbacks_per_step);
        let now = self.to_rewrite.split_off(rest);
        self.read_ahead(now.iter().map(|entry| entry.0));
        for (index, &(hash, pos)) in now.iter().enumerate() {
            if index.is_multiple_of(PREFETCH_BATCH) {
                let from = |index: usize| now.iter().skip(index).take(PREFETCH_BATCH).map(|entry| entry.0);
                self.prefetch(from(index), from(index + PREFETCH_BATCH));
            }
            if self.cold.get(hash) == Some(pos) {
                self.load_if_cold(hash)?;
            }
            let is_there = |&slot: &usize| self.hot.slots[slot].saved.is_some_and(|saved| saved.pos == pos);
            let found = self.hot.with_hash(hash).find(is_there);
            if let Some(slot) = found {
                self.mark_changed(slot)?;
            }
        }
        self.spill_if_needed()?;
        Ok(now.len())
    }

    /// Brings the keys with this hash into memory, if they are cold.
    #[inline]
    pub(super) fn load_if_cold(&mut self, hash: KeyHash) -> Result<()> {
        self.cold.remove(hash).map_or(Ok(()), |pos| self.load(hash, pos))
    }

    #[inline(never)]
    fn load(&mut self, hash: KeyHash, pos: EntryPos) -> Result<()> {
        let bytes = self.log.read(pos)?;
        let entry_bytes = NonZero::try_from(u32::try_from(frame::OVERHEAD + bytes.len())?)?;
        let keys = entry::read::<K, S>(hash, &bytes)?;
        self.collisions |= keys.len() > 1;
        for mut state in keys {
            let heap_bytes = Shape::of(&(&state.key, state.value.as_slice()), None)?.heap_bytes;
            let heap_bytes = (heap_bytes + state.extra_heap_bytes()).min(u32::MAX as usize);
            self.saved_heap_bytes += heap_bytes;
            state.saved = Some(Saved { pos, entry_bytes, heap_bytes: heap_bytes as u32 });
            state.timers.iter().for_each(|timer| self.cold_timers[timer.kind as usize] -= 1);
            let slot = self.hot.insert(state);
            self.hot.timer_service.add_all(&self.hot.slots[slot].timers, hash, slot);
        }
        Ok(())
    }

    /// Marks a saved key, and any that share its hash, as changed, and their entry on disk as dead.
    pub(super) fn mark_changed(&mut self, slot: usize) -> Result<()> {
        let Some(Saved { pos, entry_bytes, .. }) = self.hot.slots[slot].saved else { return Ok(()) };
        let colliding = self.colliding(slot);
        for &slot in colliding.as_deref().unwrap_or(&[slot]) {
            self.saved_heap_bytes -=
                self.hot.slots[slot].saved.take().map_or(0, |saved| saved.heap_bytes as usize);
            self.hot.changed.insert(slot);
        }
        self.log.mark_dead(pos, entry_bytes.get())
    }

    /// The slots of all the keys with this key's hash. `None` if the store has had no hash collision.
    #[inline]
    pub(super) fn colliding(&self, slot: usize) -> Option<Vec<usize>> {
        self.collisions.then(|| self.hot.with_hash(self.hot.slots[slot].hash).collect())
    }

    /// The estimated memory of the hot keys, which spilling would free.
    pub(crate) fn hot_bytes(&self) -> usize {
        self.hot.table_bytes() + self.saved_heap_bytes + self.hot.changed.len() * self.sizes.average_bytes
    }

    /// If memory is short, spills every key. Spilling only some would keep the tables at their largest; this way they
    /// shrink as the cold index grows, and the keys in use come back from the page cache.
    pub(super) fn spill_if_needed(&mut self) -> Result<()> {
        let room = self.context.memory_bytes.saturating_sub(self.cold.bytes() + self.reserved_bytes);
        if self.hot_bytes() <= room.max(self.context.memory_bytes / 16) {
            return Ok(());
        }
        self.save_changed()?;
        self.cold_timers = self.timer_counts();
        let hot = std::mem::replace(&mut self.hot, HotKeys::new());
        self.hot.timer_service.policy = hot.timer_service.policy;
        self.saved_heap_bytes = 0;
        for (slot, state) in hot.slots.iter() {
            hot.slots.get(slot + 16).inspect(|ahead| self.cold.prefetch(ahead.hash));
            let saved =
                state.saved.ok_or_else(|| broken_invariant("a key was about to leave memory unsaved"))?;
            // Keys with the same hash share an entry, so only the first of them inserts its position.
            if !self.cold.insert(state.hash, saved.pos) && self.cold.get(state.hash) != Some(saved.pos) {
                return Err(broken_invariant("a key is both in memory and on disk"));
            }
        }
        Ok(())
    }
}
