//! Restore, snapshot and compaction: the part of [`KeyStore`] that keeps the log in step with the keys.

use std::ops::Range;

use super::hot::Saved;
use super::{KeyStore, KeyValueSampler};
use crate::codec::Data;
use crate::error::{Error, Result};
use crate::key::Key;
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
                store.cold.index.reserve(group, keys / covered.len());
            }
            store.log.restore(snapshot, |entries| {
                entries.iter().enumerate().all(|(index, &(hash, pos, _))| {
                    entries.get(index + 16).inspect(|ahead| store.cold.prefetch(ahead.0));
                    store.cold.index.insert(hash, pos)
                })
            })?;
        }
        Ok(store)
    }

    pub(crate) fn snapshot(&mut self) -> Result<StoreSnapshot> {
        self.save_changed()?;
        self.pace.keys_left = None;
        let (segments, tombstones) = self.log.snapshot()?;
        let (keys, timers) = (self.key_count(), self.timer_counts());
        Ok(StoreSnapshot { segments, tombstones, keys, timers, samples: self.samples.stored() })
    }

    /// Rewrites some entries of segments that are mostly dead or too many, and does a step of spilling. Returns whether
    /// there may be more to do.
    ///
    /// To rewrite entries, it only marks their keys as changed. The next save does the rest, and a segment goes with
    /// its last live entry.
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
        Ok(self.spread_spill()? || done > 0)
    }

    fn rewrite_some(&mut self) -> Result<usize> {
        if self.to_rewrite.is_empty() {
            self.to_rewrite = self.log.entries_to_rewrite()?;
        }
        let rest = self.to_rewrite.len().saturating_sub(self.context.tuning.callbacks_per_step);
        let now = self.to_rewrite.split_off(rest);
        if !now.is_empty() {
            self.read_ahead(now.iter().map(|entry| entry.0));
        }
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

    /// Marks a saved key, and any that share its hash, as changed, and their entry on disk as dead.
    #[inline]
    pub(super) fn mark_changed(&mut self, slot: usize) -> Result<()> {
        let Some(Saved { pos, entry_bytes, .. }) = self.hot.slots[slot].saved else { return Ok(()) };
        match self.colliding(slot) {
            None => self.forget_saved(slot),
            Some(slots) => slots.into_iter().for_each(|slot| self.forget_saved(slot)),
        }
        self.log.mark_dead(pos, entry_bytes.get())
    }

    #[inline(always)]
    fn forget_saved(&mut self, slot: usize) {
        self.saved_heap_bytes -=
            self.hot.slots[slot].saved.take().map_or(0, |saved| saved.heap_bytes as usize);
        self.hot.changed.insert(slot);
    }

    /// The slots of all the keys with this key's hash. `None` if the store has had no hash collision.
    #[inline]
    pub(super) fn colliding(&self, slot: usize) -> Option<Vec<usize>> {
        self.collisions.then(|| self.hot.with_hash(self.hot.slots[slot].hash).collect())
    }
}
