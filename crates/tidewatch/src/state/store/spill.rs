//! The part of [`KeyStore`] that sends the hot keys to disk when memory is short.
//!
//! All of them go. Spilling only some would keep the tables at their largest; this way they shrink as the cold index
//! grows, and the keys in use come back from the page cache. The work is spread over the steps before and after.

use super::KeyStore;
use super::hot::HotKeys;
use super::log::SLICE_ENTRIES;
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;

/// Indexing a key is quicker than saving it, so a step takes this many times as many.
const INDEXED_FOR_EACH_SAVED: usize = 2;

impl<K: Key, S: Data> KeyStore<K, S> {
    /// The estimated memory of the hot keys, which spilling would free.
    pub(crate) fn hot_bytes(&self) -> usize {
        self.hot.table_bytes() + self.saved_heap_bytes + self.hot.changed.len() * self.sizes.average_bytes
    }

    fn max_hot_bytes(&self) -> usize {
        // A spill may make the whole index grow while the hot keys are still in memory.
        let index_bytes = self.cold.bytes() + self.cold.bytes() / 5;
        let room = self.context.memory_bytes.saturating_sub(index_bytes + self.reserved_bytes);
        room.max(self.context.memory_bytes / 16)
    }

    /// If memory is short, spills every key.
    pub(super) fn spill_if_needed(&mut self) -> Result<()> {
        if self.hot_bytes() <= self.max_hot_bytes() {
            return Ok(());
        }
        self.save_changed()?;
        self.cold_timers = self.timer_counts();
        let hot = std::mem::replace(&mut self.hot, HotKeys::new());
        self.hot.timer_service.policy = hot.timer_service.policy;
        self.saved_heap_bytes = 0;
        self.cold.add(hot)?;
        self.index_spilled().map(drop)
    }

    /// Does a step's share of the last spill or of the next. Returns whether there may be more to do now.
    pub(super) fn spread_spill(&mut self) -> Result<bool> {
        Ok(self.index_spilled()? || self.save_before_spill()?)
    }

    /// A slice is bounded by the segments' size too, so that a test's small store takes several.
    fn index_spilled(&mut self) -> Result<bool> {
        let slots = INDEXED_FOR_EACH_SAVED * SLICE_ENTRIES;
        self.cold.index_spilled(slots.min(self.context.tuning.file_bytes.div_ceil(32)))
    }

    /// Saves a slice if memory could run out in fewer steps than saving all the changed keys would take.
    fn save_before_spill(&mut self) -> Result<bool> {
        let slices = self.slices_to_save();
        let key_bytes = Self::TABLE_BYTES_PER_KEY + self.sizes.average_bytes;
        let growth = (slices * self.context.tuning.callbacks_per_step).saturating_mul(2 * key_bytes);
        // A job that stays somewhat below its budget must not save all the time.
        let is_near = self.hot_bytes() + growth.min(self.max_hot_bytes() / 8) > self.max_hot_bytes();
        let is_long = self.time_to_save() > self.context.tuning.snapshot_pause;
        if is_near && is_long {
            self.save_slice()?;
        }
        Ok(is_near && is_long)
    }
}
