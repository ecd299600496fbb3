//! The keyed state and timers of one operator on one worker, and how a callback is given those of one key.

use std::ops::Range;

use super::{CallbackTime, Environment, KeyedContext};
use crate::api::handle::StateScope;
use crate::codec::Data;
use crate::error::{Error, Result, guarded};
use crate::key::{Key, KeyHash};
use crate::state::collection::CollectionStore;
use crate::state::store::{KeyScan, KeyState, KeyStore};
use crate::time::EventTime;
use crate::time::timer::{Timer, TimerKind, TimerService};

const EXPIRY_KINDS: [TimerKind; 2] = [TimerKind::EventExpiry, TimerKind::ProcessingExpiry];

/// Joins the store of values and timers with the store of the state handles, as Flink's `KeyedStateBackend` does.
pub(crate) struct KeyedBackend<K, S> {
    pub(crate) store: KeyStore<K, S>,
    pub(crate) collections: CollectionStore,
    pub(crate) groups: Range<usize>,
    /// Every callback up to this instant has been made. State expires up to here and not up to the watermark,
    /// so that a timer sees the state of its own instant however far the watermark has jumped.
    pub(crate) processed_to: EventTime,
    has_handles: bool,
}

impl<K: Key, S: Data> KeyedBackend<K, S> {
    pub(crate) fn new(
        store: KeyStore<K, S>,
        collections: CollectionStore,
        groups: Range<usize>,
        processed_to: EventTime,
    ) -> Self {
        Self { store, has_handles: !collections.is_unused(), collections, groups, processed_to }
    }

    /// Runs `callback` with the state and context of the key in `slot`. The slot is released, and invalid afterwards.
    #[inline(always)]
    pub(crate) fn call<T>(
        &mut self,
        env: &mut Environment<T>,
        slot: usize,
        when: CallbackTime,
        callback: impl FnOnce(&mut Option<S>, &mut KeyedContext<K, T>) -> Result<()>,
    ) -> Result<(), Error> {
        let ((state, timer_service), collections) = (self.store.open(slot)?, &self.collections);
        if self.has_handles {
            collections.enter(state.hash, &mut state.directory, when.timestamp, self.processed_to);
        }
        let KeyState { hash, key, value, timers, .. } = state;
        env.probe.as_ref().inspect(|probe| probe.enter(key));
        let mut cx = KeyedContext { env, when, key, hash: *hash, slot, timers, timer_service, collections };
        let mut result = guarded(|| callback(value, &mut cx).and_then(|()| cx.env.check()));
        env.probe.as_ref().inspect(|probe| probe.leave());
        // Most callbacks of most functions use no handle.
        if self.has_handles && (state.directory.is_some() || collections.was_opened()) {
            result = collections.end_callback().map_err(Error::from).and(result);
            leave(collections, state, timer_service, slot);
        }
        if let Err(error) = result {
            return Err(error.for_key(&state.key));
        }
        Ok(self.store.release(slot)?)
    }

    /// Shows `look` a key's value, handles and timers. Nothing is changed, so the next checkpoint has nothing to write.
    pub(crate) fn look_at(
        &mut self,
        hash: KeyHash,
        key: K,
        look: impl FnOnce(Option<&S>, &StateScope, Vec<Timer>),
    ) -> Result<()> {
        let slot = self.store.acquire(hash, key)?;
        let state = self.store.peek(slot);
        let mut directory = state.directory.clone();
        self.collections.enter(hash, &mut directory, self.processed_to, self.processed_to);
        self.collections.read_only(|| {
            look(state.value.as_ref(), &StateScope::new(&self.collections, None), state.timers.of_functions())
        });
        self.collections.leave(&mut directory);
        self.store.release(slot)
    }

    /// Calls `visit` with the slot of each key, in memory or on disk, whose key group `includes` accepts.
    pub(crate) fn walk(
        &mut self,
        includes: impl Fn(usize) -> bool,
        mut visit: impl FnMut(&mut Self, usize) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut walk = KeyScan::new(&self.store, self.groups.clone());
        while let Some(slot) = walk.next(&mut self.store)? {
            match includes(self.store.peek(slot).hash.group()) {
                true => visit(self, slot)?,
                false => self.store.release(slot)?,
            }
        }
        Ok(())
    }

    /// Removes expired state, about a key or a leaf for each unit of `budget`. Returns whether there is more.
    pub(crate) fn expire(&mut self, now_ms: impl Fn() -> i64, mut budget: usize) -> Result<bool> {
        // One callback can write any number of items with a TTL, so the budget grows with them and expiry keeps pace.
        budget = budget.saturating_add(2 * self.collections.take_stamped());
        for kind in EXPIRY_KINDS {
            if self.store.earliest_ms(kind).is_none() {
                continue;
            }
            let by_event_time = kind == TimerKind::EventExpiry;
            let now_ms = if by_event_time { self.processed_to.unix_millis() } else { now_ms() };
            while budget > 0
                && let Some((slot, _)) = self.store.pop_timer(kind, now_ms)?
            {
                self.edit_handles(slot, |handles| handles.expire(by_event_time, now_ms, &mut budget))?;
                budget = budget.saturating_sub(1);
            }
        }
        Ok(budget == 0)
    }

    /// Removes the state of handles that are no longer declared.
    pub(crate) fn drop_unclaimed(&mut self) -> Result<(), Error> {
        if !self.collections.has_unclaimed() {
            return Ok(());
        }
        self.walk(|_| true, |keys, slot| Ok(keys.edit_handles(slot, CollectionStore::drop_unclaimed)?))
    }

    /// Rebalances the memory and does one step of compaction. Returns whether there is more to compact.
    pub(crate) fn maintain(&mut self, memory_bytes: usize, reserved_bytes: usize) -> Result<bool> {
        self.share_memory(memory_bytes, reserved_bytes);
        Ok(self.store.compact()? | self.collections.compact()?)
    }

    /// Divides the budget between the two stores. Each may take what the other leaves, and half in any case.
    pub(crate) fn share_memory(&mut self, memory_bytes: usize, reserved_bytes: usize) {
        let half = memory_bytes.saturating_sub(reserved_bytes + self.index_bytes()) / 2;
        let (chunk_bytes, chunk_index_bytes) = self.collections.memory_bytes();
        self.store.reserved_bytes = reserved_bytes + chunk_index_bytes + chunk_bytes.min(half);
        self.collections
            .reserve(reserved_bytes + self.store.index_bytes() + self.store.hot_bytes().min(half));
    }

    /// The memory that can't be freed by spilling.
    pub(crate) fn index_bytes(&self) -> usize {
        self.store.index_bytes() + self.collections.memory_bytes().1
    }

    /// Changes a key's lists and maps outside any callback.
    fn edit_handles(&mut self, slot: usize, edit: impl FnOnce(&CollectionStore) -> Result<()>) -> Result<()> {
        let (state, timer_service) = self.store.open(slot)?;
        self.collections.enter(state.hash, &mut state.directory, self.processed_to, self.processed_to);
        edit(&self.collections)?;
        leave(&self.collections, state, timer_service, slot);
        self.store.release(slot)
    }
}

/// Ends access to a key's lists and maps, and sets the timers for their next expiry.
#[inline]
fn leave<K, S>(
    collections: &CollectionStore,
    state: &mut KeyState<K, S>,
    timer_service: &mut TimerService,
    slot: usize,
) {
    let expiries = collections.leave(&mut state.directory);
    for (kind, at_ms) in EXPIRY_KINDS.into_iter().zip(expiries) {
        timer_service.set_expiry(&mut state.timers, state.hash, slot, kind, at_ms);
    }
}
