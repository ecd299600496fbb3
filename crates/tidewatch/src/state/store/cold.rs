//! The part of [`KeyStore`] that brings cold keys back when a record or a timer needs them.

use super::KeyStore;
use crate::codec::Data;
use crate::error::Result;
use crate::key::{Key, KeyHash};
use crate::time::timer::{QueueEntry, TimerKind};

impl<K: Key, S: Data> KeyStore<K, S> {
    /// Asks the disk to start reading the cold ones among keys that will be needed soon, so that the reads overlap.
    pub(crate) fn read_ahead(&self, hashes: impl Iterator<Item = KeyHash> + Clone) {
        if !self.cold.is_empty() && self.log.predictor.wants_hints() {
            let mut ahead = hashes.clone().skip(8);
            for hash in hashes {
                ahead.next().inspect(|&ahead| self.cold.prefetch(ahead));
                self.cold.get(hash).inspect(|&pos| self.log.will_read(pos));
            }
        }
    }

    /// Takes one step towards loading every cold key that is due by `bound`. Returns false if none was left to take.
    ///
    /// A timer ref is consumed here, and its key may go cold again. That loses nothing, because the key's timer is then
    /// the next to fire, which changes the key, and it is saved again with new timer refs.
    pub(super) fn load_due_key(&mut self, kind: TimerKind, bound: (i64, KeyHash)) -> Result<bool> {
        let timer_refs = &mut self.timer_refs[kind as usize];
        let read = timer_refs.peek(bound.0, bound.0, |_| true).filter(|due| (due.at_ms, due.hash) <= bound);
        let bound = read.map_or(bound, |due| (due.at_ms, due.hash));
        if self.log.next_timer_ref(kind).is_some_and(|unread| unread <= bound) {
            let more = self.log.read_timer_refs(kind)?;
            more.iter()
                .for_each(|&(at_ms, hash)| timer_refs.push(QueueEntry { at_ms, hash, slot: 0, version: 0 }));
            self.read_ahead(more.iter().map(|timer_ref| timer_ref.1));
        } else if let Some(due) = read {
            timer_refs.pop(due);
            for later in timer_refs.upcoming() {
                self.cold.prefetch(later.hash);
            }
            self.load_if_cold(due.hash)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
