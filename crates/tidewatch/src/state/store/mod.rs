//! Keyed state: each key's value and timers, on the worker that owns the key.
//!
//! There is one store, and it is also the checkpoint. A key is *hot*, in memory as a Rust value, or *cold*, with only
//! its hash in an index. Changed keys are appended to segment files at each checkpoint and whenever memory is short;
//! in the second case all keys then go cold. A cold key comes back when a record or a timer needs it.

mod bit_set;
mod cold;
mod cold_index;
mod cold_keys;
mod directory;
mod entry;
mod hot;
mod index;
mod inspect;
mod listing;
mod log;
mod node;
mod persist;
mod reader;
mod save;
mod scan;
mod segment;
mod segment_writer;
mod size_estimator;
mod spill;
mod tombstones;
mod type_samples;

use std::ops::Range;

use self::cold_keys::ColdKeys;
pub(crate) use self::directory::{Directory, TreeAddress, TreeRoot, damaged_tree};
pub(crate) use self::entry::{read as read_entry, read_node};
use self::hot::HotKeys;
pub(crate) use self::hot::KeyState;
pub(crate) use self::inspect::KeySample;
pub(crate) use self::listing::EntryListing;
pub use self::listing::{Lister, Listing};
use self::log::Log;
pub(crate) use self::node::{Item, TreeNode, UNSTAMPED};
pub(crate) use self::reader::{EntryRef, StoreReader};
use self::save::SavePace;
pub(crate) use self::scan::KeyScan;
use self::segment::EntryPos;
pub(crate) use self::size_estimator::SizeEstimator;
pub(crate) use self::type_samples::{KeyValueSampler, TypeSampler, changed_type};
use super::storage::StoreContext;
use crate::codec::{self, Data};
use crate::error::Result;
use crate::key::{Key, KeyHash};
use crate::time::timer::{ByClock, KeyTimers, Timer, TimerCounts, TimerKind, TimerService};

pub(crate) struct KeyStore<K, S> {
    context: StoreContext,
    hot: HotKeys<K, S>,
    cold: ColdKeys<K, S>,
    cold_timers: TimerCounts,
    log: Log,
    /// Whether two hot keys have ever had the same hash. Such keys share an entry, so they change and are saved
    /// together.
    collisions: bool,
    /// The live entries that compaction has yet to move out of the segments that it chose.
    to_rewrite: Vec<(KeyHash, EntryPos)>,
    samples: KeyValueSampler,
    /// The measured heap of the hot keys that are saved. That of the changed keys is estimated by `sizes`.
    saved_heap_bytes: usize,
    sizes: SizeEstimator,
    /// The word of the `changed` bit set at which the next save begins.
    sweep: usize,
    pace: SavePace,
    /// The part of the memory budget that the operator uses for other things.
    pub(crate) reserved_bytes: usize,
    /// If set, each segment stores the listings of its keys.
    pub(crate) lister: Option<Lister<S>>,
}

impl<K: Key, S: Data> KeyStore<K, S> {
    /// The memory that the tables take for a hot key with one timer.
    pub(crate) const TABLE_BYTES_PER_KEY: usize = HotKeys::<K, S>::table_bytes_of(1, 1);

    pub(crate) fn new(context: StoreContext, groups: Range<usize>) -> Self {
        Self {
            hot: HotKeys::new(),
            cold: ColdKeys::new(),
            cold_timers: TimerCounts::default(),
            log: Log::new(context.clone(), groups),
            collisions: false,
            to_rewrite: Vec::new(),
            samples: KeyValueSampler::default(),
            saved_heap_bytes: 0,
            sizes: SizeEstimator::new(context.tuning.measure_every),
            sweep: 0,
            pace: SavePace::default(),
            reserved_bytes: 0,
            lister: None,
            context,
        }
    }

    pub(crate) fn key_count(&self) -> usize {
        self.hot.slots.len() + self.cold.len()
    }

    /// Counts the timers that functions have set. Only the sum over all workers is right.
    pub(crate) fn timers(&self) -> ByClock<i64> {
        self.timer_counts().into()
    }

    fn timer_counts(&self) -> TimerCounts {
        let hot = &self.hot.timer_service.counts;
        std::array::from_fn(|kind| self.cold_timers[kind].saturating_add(hot[kind]))
    }

    /// The memory of the cold index, which spilling can't free.
    pub(crate) fn index_bytes(&self) -> usize {
        self.cold.bytes()
    }

    /// The timer service, which has the timers of hot keys only.
    pub(crate) fn timer_service(&mut self) -> &mut TimerService {
        &mut self.hot.timer_service
    }

    #[cfg(feature = "testing")]
    pub(crate) fn hot_keys(&self) -> impl Iterator<Item = &KeyState<K, S>> {
        self.hot.slots.iter().map(|(_, state)| state)
    }

    #[cfg(feature = "testing")]
    pub(crate) fn get_hot(&self, hash: KeyHash, key: &K) -> Option<&KeyState<K, S>> {
        self.hot.with_hash(hash).map(|slot| &self.hot.slots[slot]).find(|state| state.key == *key)
    }

    /// Prefetches coming keys in two stages: the index buckets of the `far` ones, and the slots of the `near` ones, whose
    /// index buckets an earlier call has fetched.
    #[inline(always)]
    pub(crate) fn prefetch(&self, near: impl Iterator<Item = KeyHash>, far: impl Iterator<Item = KeyHash>) {
        near.for_each(|hash| self.hot.prefetch(self.hot.index.likely_slot(hash)));
        for hash in far {
            self.hot.index.prefetch(hash);
            if !self.cold.is_empty() {
                self.cold.prefetch(hash);
            }
        }
    }

    /// A third stage, for keys whose text is on the heap: prefetches that for keys whose slots have been fetched.
    #[inline(always)]
    pub(crate) fn prefetch_key_text(&self, hash: KeyHash) {
        if let Some(state) = self.hot.slots.get(self.hot.index.likely_slot(hash)) {
            codec::prefetch_texts(&state.key);
        }
    }

    /// Returns the key's slot, loading or creating the key if need be. Call `open` or `peek`, and then `release`.
    #[inline(always)]
    pub(crate) fn acquire(&mut self, hash: KeyHash, key: K) -> Result<usize> {
        if !self.cold.is_empty() {
            self.load_if_cold(hash)?;
        }
        let mut collision = None;
        for slot in self.hot.with_hash(hash) {
            if self.hot.slots[slot].key == key {
                return Ok(slot);
            }
            collision = Some(slot);
        }
        if let Some(slot) = collision {
            self.collisions = true;
            self.mark_changed(slot)?;
        }
        let empty =
            KeyState { hash, key, value: None, timers: KeyTimers::None, directory: None, saved: None };
        let slot = self.hot.insert(empty);
        self.hot.changed.insert(slot);
        Ok(slot)
    }

    /// Borrows a key's state without marking it as changed.
    #[inline]
    pub(crate) fn peek(&self, slot: usize) -> &KeyState<K, S> {
        &self.hot.slots[slot]
    }

    /// Borrows a key's state to change it, which makes its entry on disk dead.
    #[inline(always)]
    pub(crate) fn open(&mut self, slot: usize) -> Result<(&mut KeyState<K, S>, &mut TimerService)> {
        if self.hot.slots[slot].saved.is_some() {
            self.mark_changed(slot)?;
        }
        Ok((&mut self.hot.slots[slot], &mut self.hot.timer_service))
    }

    /// Ends a key's use: frees it if it is empty, and spills if memory is short. That may invalidate every slot number.
    #[inline(always)]
    pub(crate) fn release(&mut self, slot: usize) -> Result<()> {
        let state = &self.hot.slots[slot];
        if state.value.is_none() && state.timers.is_empty() && state.directory.is_none() {
            self.hot.remove(slot);
            return Ok(());
        }
        let is_due = self.sizes.is_due();
        if is_due || self.samples.is_eager() { self.check_key(slot, is_due) } else { Ok(()) }
    }

    /// Checks that a key can be stored. If it `is_due` to be measured, also spills if memory is short.
    #[inline(never)]
    fn check_key(&mut self, slot: usize, is_due: bool) -> Result<()> {
        let state = &self.hot.slots[slot];
        self.samples.check(&state.key, state.value.as_ref())?;
        if is_due {
            self.sizes.measure(&(&state.key, state.value.as_slice()), state.extra_heap_bytes())?;
            self.hot.drop_stale_timers();
            self.spill_if_needed()?;
        }
        Ok(())
    }

    /// A lower bound on the time of every timer of a kind, hot or cold.
    #[inline(always)]
    pub(crate) fn earliest_ms(&self, kind: TimerKind) -> Option<i64> {
        let hot = self.hot.timer_service.earliest_ms(kind);
        if self.cold.is_empty() {
            return hot;
        }
        let cold = self.log.next_timer_ref(kind).map(|timer_ref| timer_ref.0);
        [cold, hot].into_iter().flatten().min()
    }

    /// Takes the earliest timer of a kind, if it is due by `limit_ms`. Call `open` with its slot.
    #[inline(always)]
    pub(crate) fn pop_timer(&mut self, kind: TimerKind, limit_ms: i64) -> Result<Option<(usize, Timer)>> {
        // A function that runs in time order asks this before every record, and usually nothing is due.
        match self.earliest_ms(kind) {
            Some(earliest_ms) if earliest_ms <= limit_ms => self.pop_due_timer(kind, limit_ms),
            _ => Ok(None),
        }
    }

    fn pop_due_timer(&mut self, kind: TimerKind, limit_ms: i64) -> Result<Option<(usize, Timer)>> {
        loop {
            let first_hot = self.hot.first_due(kind, limit_ms);
            let bound = first_hot.map_or((limit_ms, KeyHash(u64::MAX)), |(due, _)| (due.at_ms, due.hash));
            if self.cold.is_empty() || !self.load_due_key(kind, bound)? {
                first_hot.inspect(|&(due, timer)| self.hot.take(due, timer));
                return Ok(first_hot.map(|(due, timer)| (due.slot as usize, timer.into())));
            }
        }
    }
}

#[cfg(test)]
mod tests;
