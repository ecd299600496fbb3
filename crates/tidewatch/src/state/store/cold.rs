//! The part of [`KeyStore`] that brings cold keys back when a record or a timer needs them.

use std::num::NonZero;

use super::hot::{HotKeys, Saved};
use super::segment::{EntryPos, TimerRef};
use super::{KeyStore, entry};
use crate::codec::{Data, Shape};
use crate::error::Result;
use crate::key::{Key, KeyHash};
use crate::state::storage::frame;
use crate::time::timer::TimerKind;

impl<K: Key, S: Data> KeyStore<K, S> {
    /// Prepares the reads of the cold ones among the keys that will be needed next. It replaces the last call's work.
    pub(crate) fn read_ahead(&self, hashes: impl Iterator<Item = KeyHash> + Clone) {
        if !self.cold.is_empty() {
            self.log.read_ahead(self.cold.locate(hashes));
        }
    }

    /// Takes one step towards loading every cold key that is due by `bound`. Returns false if none was left to take.
    #[inline]
    pub(super) fn load_due_key(&mut self, kind: TimerKind, bound: (i64, KeyHash)) -> Result<bool> {
        let is_due = self.log.next_timer_ref(kind).is_some_and(|next| next <= bound);
        if is_due {
            self.follow_timer_ref(kind)?;
        }
        Ok(is_due)
    }

    /// A ref is used up here, so its key is marked as changed. If it goes cold before its timer fires, it gets a new one.
    #[inline(never)]
    fn follow_timer_ref(&mut self, kind: TimerKind) -> Result<()> {
        let locate = |timer_refs: &[TimerRef]| self.cold.locate(timer_refs.iter().map(|it| it.hash));
        let Some(hash) = self.log.pop_timer_ref(kind, &locate)? else { return Ok(()) };
        let slot = match self.cold.remove(hash) {
            Some(pos) => Some(self.load(hash, pos, Some(kind))?),
            None => self.hot.with_hash(hash).next(),
        };
        slot.map_or(Ok(()), |slot| self.mark_changed(slot))
    }

    /// Brings the keys with this hash into memory, if they are cold.
    #[inline]
    pub(super) fn load_if_cold(&mut self, hash: KeyHash) -> Result<()> {
        self.cold.remove(hash).map_or(Ok(()), |pos| self.load(hash, pos, None).map(drop))
    }

    /// Loads an entry, and returns the slot of one of its keys. `due` is the kind of timer that needs it, if any.
    #[inline(never)]
    fn load(&mut self, hash: KeyHash, pos: EntryPos, due: Option<TimerKind>) -> Result<usize> {
        let Self { log, hot, cold_timers, saved_heap_bytes, collisions, .. } = self;
        log.read(pos, due, |bytes| {
            let entry_bytes = NonZero::try_from(u32::try_from(frame::OVERHEAD + bytes.len())?)?;
            // It takes the slot and not the key, since each move of a key that has just been decoded stalls the CPU.
            let mut register = |hot: &mut HotKeys<K, S>, slot: usize| -> Result<usize> {
                let state = &mut hot.slots[slot];
                let heap_bytes = Shape::of(&(&state.key, state.value.as_slice()), None)?.heap_bytes;
                let heap_bytes = u32::try_from(heap_bytes + state.extra_heap_bytes()).unwrap_or(u32::MAX);
                *saved_heap_bytes += heap_bytes as usize;
                state.saved = Some(Saved { pos, entry_bytes, heap_bytes });
                state.timers.iter().for_each(|timer| cold_timers[timer.kind as usize] -= 1);
                hot.timer_service.add_all(&state.timers, hash, slot);
                Ok(slot)
            };
            hot.index.prefetch(hash);
            if let Some(only) = entry::read_single(hash, bytes) {
                let slot = hot.insert(only);
                return register(hot, slot);
            }
            let keys = entry::read(hash, bytes)?;
            *collisions |= keys.len() > 1;
            keys.into_iter().try_fold(0, |_, state| {
                let slot = hot.insert(state);
                register(hot, slot)
            })
        })
    }
}
