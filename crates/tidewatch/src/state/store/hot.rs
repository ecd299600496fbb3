//! The hot keys: those that are in memory as Rust values, with their index and their timers.

use super::bit_set::BitSet;
use super::directory::Directory;
use super::index::KeyIndex;
use super::segment::EntryPos;
use crate::key::KeyHash;
use crate::time::timer::{KeyTimers, QueueEntry, RawTimer, TimerKind, TimerService};
use crate::util::slots::Slots;

/// All that is held for one key. Its slot number stays the same for as long as it is in memory.
pub(crate) struct KeyState<K, S> {
    pub(crate) hash: KeyHash,
    pub(crate) key: K,
    pub(crate) value: Option<S>,
    pub(crate) timers: KeyTimers,
    pub(crate) directory: Option<Box<Directory>>,
    /// Where the key's entry is on disk. `None` if the key has changed since it was saved.
    pub(super) saved: Option<Saved>,
}

/// The estimated heap of each timer after a key's first.
const TIMER_BYTES: usize = 96;

impl<K, S> KeyState<K, S> {
    /// The heap memory of the timers and the directory, which is all but the key's and the value's.
    #[inline]
    pub(super) fn extra_heap_bytes(&self) -> usize {
        (self.timers.len().max(1) - 1) * TIMER_BYTES + self.directory.as_ref().map_or(0, |it| it.heap_bytes())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Saved {
    pub(super) pos: EntryPos,
    pub(super) entry_bytes: std::num::NonZero<u32>,
    pub(super) heap_bytes: u32,
}

pub(super) struct HotKeys<K, S> {
    pub(super) index: KeyIndex,
    pub(super) slots: Slots<KeyState<K, S>>,
    pub(super) timer_service: TimerService,
    /// The slots whose keys have changed since they were saved.
    pub(super) changed: BitSet,
}

impl<K: Eq, S> HotKeys<K, S> {
    pub(super) fn new() -> Self {
        Self {
            index: KeyIndex::new(),
            slots: Slots::new(),
            timer_service: TimerService::default(),
            changed: BitSet::default(),
        }
    }

    /// The slots of the keys with this hash.
    #[inline]
    pub(super) fn with_hash(&self, hash: KeyHash) -> impl Iterator<Item = usize> {
        self.index.candidates(hash).filter(move |&slot| self.slots[slot].hash == hash)
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, state: KeyState<K, S>) -> usize {
        let hash = state.hash;
        let slot = self.slots.insert(state);
        self.index.insert(hash, slot);
        slot
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, slot: usize) {
        self.index.remove(self.slots[slot].hash, slot);
        self.slots.discard(slot);
        self.changed.remove(slot);
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, slot: usize) {
        self.slots.prefetch(slot);
        self.changed.prefetch(slot);
        self.timer_service.prefetch(slot);
    }

    /// The memory of the tables, without the keys' and values' heap. Half is added, since tables grow by doubling.
    pub(super) fn table_bytes(&self) -> usize {
        let queued = self.timer_service.pending() + self.timer_service.stale_entries();
        Self::table_bytes_of(self.slots.high_water(), queued)
    }

    pub(super) const fn table_bytes_of(slots: usize, queued: usize) -> usize {
        (slots * (size_of::<KeyState<K, S>>() + 24) + queued * size_of::<QueueEntry>()) * 3 / 2
    }

    /// The earliest timer of a kind, if it is due by `limit_ms`. Stale queue entries before it are dropped.
    #[inline(always)]
    pub(super) fn first_due(&mut self, kind: TimerKind, limit_ms: i64) -> Option<(QueueEntry, RawTimer)> {
        loop {
            let due = self.timer_service.peek(kind, limit_ms)?;
            // A timer often frees its key, so prefetch all that removing the next keys will touch.
            let Self { index, slots, timer_service, changed } = self;
            timer_service.prefetch_upcoming(kind, |hash, slot| {
                index.prefetch(hash);
                slots.prefetch(slot);
                changed.prefetch(slot);
            });
            let state = self.slots.get(due.slot as usize).filter(|state| state.hash == due.hash);
            match state.and_then(|state| state.timers.first_at(kind, due.at_ms)) {
                Some(timer) => return Some((due, timer)),
                None => self.timer_service.queue(kind).pop(due),
            }
        }
    }

    /// Removes the timer that `first_due` has just returned.
    #[inline(always)]
    pub(super) fn take(&mut self, due: QueueEntry, timer: RawTimer) {
        let slot = due.slot as usize;
        self.timer_service.queue(timer.kind).pop(due);
        self.timer_service.remove(&mut self.slots[slot].timers, slot, timer);
    }

    /// Rebuilds the queues when most entries are stale, or a far-off timer that moves with every record would fill
    /// memory. The threshold keeps the cost constant for each stale entry.
    pub(super) fn drop_stale_timers(&mut self) {
        let Self { timer_service, slots, .. } = self;
        if timer_service.stale_entries() > 2 * timer_service.pending() + slots.high_water() + 1024 {
            timer_service.clear();
            slots.iter().for_each(|(slot, state)| timer_service.add_all(&state.timers, state.hash, slot));
        }
    }
}
