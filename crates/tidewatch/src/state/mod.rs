//! Keyed state: each key's value and timers, on the worker that owns the key.

mod index;

use self::index::KeyIndex;
use crate::key::KeyHash;
use crate::slots::Slots;
use crate::time::{EventTime, ProcessingTime, TimerTime};
use crate::timer::{Agenda, Due, KeyTimers, TimeQueue, Timer};

/// All that is held for one key. Its slot number stays the same for as long as it lives.
pub(crate) struct KeyState<K, S> {
    pub(crate) hash: KeyHash,
    pub(crate) key: K,
    pub(crate) value: Option<S>,
    pub(crate) timers: KeyTimers,
}

pub(crate) struct Store<K, S> {
    index: KeyIndex,
    slots: Slots<KeyState<K, S>>,
    agenda: Agenda,
}

impl<K: Eq, S> Store<K, S> {
    pub(crate) fn new() -> Self {
        Self { index: KeyIndex::new(), slots: Slots::new(), agenda: Agenda::default() }
    }

    pub(crate) fn key_count(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn timer_count(&self) -> usize {
        self.agenda.pending()
    }

    pub(crate) fn get(&self, hash: KeyHash, key: &K) -> Option<&KeyState<K, S>> {
        self.find(hash, key).map(|slot| &self.slots[slot])
    }

    #[inline]
    fn find(&self, hash: KeyHash, key: &K) -> Option<usize> {
        self.index.candidates(hash).find(|&slot| self.slots[slot].key == *key)
    }

    /// Hides the wait for memory: call it for each record, with the keys of two records that are still to come.
    /// The far one's index entry is fetched. The near one's has arrived by now, so its slot can be.
    #[inline]
    pub(crate) fn prefetch(&self, near: Option<KeyHash>, far: Option<KeyHash>) {
        if let Some(far) = far {
            self.index.prefetch(far);
        }
        if let Some(slot) = near.and_then(|near| self.index.candidates(near).next()) {
            self.slots.prefetch(slot);
        }
    }

    /// The key's slot, made if it has none. Call `release` when done with it.
    #[inline]
    pub(crate) fn claim(&mut self, hash: KeyHash, key: K) -> usize {
        if let Some(slot) = self.find(hash, &key) {
            return slot;
        }
        let slot = self.slots.insert(KeyState { hash, key, value: None, timers: KeyTimers::None });
        self.index.insert(hash, slot);
        slot
    }

    #[inline]
    pub(crate) fn open(&mut self, slot: usize) -> (&mut KeyState<K, S>, &mut Agenda) {
        (&mut self.slots[slot], &mut self.agenda)
    }

    /// Frees the slot if its key has neither a value nor a timer.
    #[inline]
    pub(crate) fn release(&mut self, slot: usize) {
        let state = &self.slots[slot];
        if state.value.is_none() && state.timers.is_empty() {
            self.index.remove(state.hash, slot);
            self.slots.remove(slot);
        }
        // Without this, a far-off timer that moves with every record would fill memory. The threshold keeps
        // the cost of a rebuild constant for each stale entry.
        if self.agenda.stale_entries() > 2 * self.agenda.pending() + self.slots.high_water() + 1024 {
            self.rebuild_queues();
        }
    }

    /// Takes the earliest event timer, if it is due by `limit`.
    #[inline(always)]
    pub(crate) fn pop_event_timer(&mut self, limit: EventTime) -> Option<(usize, Timer)> {
        // In time order this is asked before every record, and mostly nothing is due.
        if self.agenda.event.earliest_ms()? > limit.unix_millis() {
            None
        } else {
            self.pop_due_event_timer(limit)
        }
    }

    fn pop_due_event_timer(&mut self, limit: EventTime) -> Option<(usize, Timer)> {
        let found = pop_live(&mut self.agenda.event, &self.slots, limit.unix_millis(), event_time)?;
        // A key is often freed by its timer.
        self.prefetch(None, self.agenda.event.upcoming(4).map(|due| due.hash));
        Some(self.take(found))
    }

    /// Takes the earliest processing timer, if it is due by `limit`.
    pub(crate) fn pop_processing_timer(&mut self, limit: ProcessingTime) -> Option<(usize, Timer)> {
        let found = pop_live(&mut self.agenda.processing, &self.slots, limit.unix_millis(), processing_time)?;
        Some(self.take(found))
    }

    /// No processing timer is due before this.
    pub(crate) fn next_processing_time(&self) -> Option<ProcessingTime> {
        self.agenda.processing.earliest_ms().map(ProcessingTime::from_unix_millis)
    }

    /// Lists the timers pending now. Ones set later don't join the list, so working through it ends.
    pub(crate) fn freeze_timers(&mut self) -> FrozenTimers {
        self.rebuild_queues();
        FrozenTimers {
            event: std::mem::take(&mut self.agenda.event),
            processing: std::mem::take(&mut self.agenda.processing),
        }
    }

    pub(crate) fn pop_frozen_event_timer(&mut self, frozen: &mut FrozenTimers) -> Option<(usize, Timer)> {
        let found = pop_live(&mut frozen.event, &self.slots, i64::MAX, event_time)?;
        Some(self.take(found))
    }

    /// Takes the next frozen timer of either clock, event timers first.
    pub(crate) fn pop_frozen_timer(&mut self, frozen: &mut FrozenTimers) -> Option<(usize, Timer)> {
        self.pop_frozen_event_timer(frozen).or_else(|| {
            let found = pop_live(&mut frozen.processing, &self.slots, i64::MAX, processing_time)?;
            Some(self.take(found))
        })
    }

    #[inline]
    fn take(&mut self, (slot, timer): (usize, Timer)) -> (usize, Timer) {
        self.agenda.remove(&mut self.slots[slot].timers, timer);
        (slot, timer)
    }

    #[cold]
    fn rebuild_queues(&mut self) {
        (self.agenda.event, self.agenda.processing) = Default::default();
        for (slot, state) in self.slots.iter() {
            state.timers.iter().for_each(|timer| self.agenda.enqueue(timer.time, state.hash, slot));
        }
    }
}

pub(crate) struct FrozenTimers {
    event: TimeQueue,
    processing: TimeQueue,
}

fn event_time(at_ms: i64) -> TimerTime {
    EventTime::from_unix_millis(at_ms).into()
}

fn processing_time(at_ms: i64) -> TimerTime {
    ProcessingTime::from_unix_millis(at_ms).into()
}

/// Pops entries until one points at a timer that is still set.
#[inline]
fn pop_live<K, S>(
    queue: &mut TimeQueue,
    slots: &Slots<KeyState<K, S>>,
    limit_ms: i64,
    on_clock: impl Fn(i64) -> TimerTime,
) -> Option<(usize, Timer)> {
    let timer_of = |due: &Due| {
        slots.get(due.slot).filter(|state| state.hash == due.hash)?.timers.first_at(on_clock(due.at_ms))
    };
    let drop_stale = |bucket: &mut Vec<Due>| {
        let mut kept = 0;
        for next in 0..bucket.len() {
            bucket.get(next + 12).inspect(|ahead| slots.prefetch(ahead.slot));
            bucket[kept] = bucket[next];
            kept += usize::from(timer_of(&bucket[next]).is_some());
        }
        bucket.truncate(kept);
    };
    loop {
        let due = queue.peek(limit_ms, drop_stale)?;
        queue.pop(due);
        if let Some(timer) = timer_of(&due) {
            return Some((due.slot, timer));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timer::TimerName;

    #[test]
    fn a_timer_that_keeps_moving_leaves_bounded_garbage() {
        let mut store = Store::<u8, ()>::new();
        let name = Some(TimerName::new("far"));
        for at_ms in 0..100_000 {
            let slot = store.claim(KeyHash(1), 1);
            let (state, agenda) = store.open(slot);
            agenda.set(&mut state.timers, KeyHash(1), slot, Timer { time: event_time(at_ms), name });
            store.release(slot);
            assert!(store.agenda.stale_entries() < 2_000);
        }
        assert_eq!(store.pop_event_timer(EventTime::MAX).unwrap().1.time, event_time(99_999));
        assert!(store.pop_event_timer(EventTime::MAX).is_none());
    }

    #[test]
    fn keys_with_one_hash_stay_apart() {
        let mut store = Store::new();
        for key in ["a", "b"] {
            let slot = store.claim(KeyHash(1), key);
            store.open(slot).0.value = Some(key);
        }
        let slot = store.claim(KeyHash(1), "a");
        store.open(slot).0.value = None;
        store.release(slot);
        assert!(store.get(KeyHash(1), &"a").is_none());
        assert_eq!(store.get(KeyHash(1), &"b").unwrap().value, Some("b"));
    }
}
