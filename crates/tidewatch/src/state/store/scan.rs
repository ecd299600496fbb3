//! A scan of all of a store's keys, hot or cold, during which they may be changed.

use std::ops::Range;

use super::KeyStore;
use crate::codec::{self, Data};
use crate::error::Result;
use crate::key::{Key, KeyHash};

/// This many cold keys are asked of the disk at once.
const READ_AHEAD: usize = 256;

/// Visits each key once, in order of hash, and holds one key group's hashes at a time.
pub(crate) struct KeyScan<K> {
    groups: Range<usize>,
    /// The hashes that were hot at the start, in descending order. Other keys stay cold until they are visited.
    hot: Vec<KeyHash>,
    in_group: Vec<KeyHash>,
    colliding: Vec<(KeyHash, K)>,
}

impl<K: Key> KeyScan<K> {
    pub(crate) fn new<S: Data>(store: &KeyStore<K, S>, groups: Range<usize>) -> Self {
        let mut hot: Vec<_> = store.hot.slots.iter().map(|(_, state)| state.hash).collect();
        hot.sort_unstable_by(|a, b| b.cmp(a));
        Self { groups, hot, in_group: Vec::new(), colliding: Vec::new() }
    }

    /// The next key's slot. Call `open` and then `release`.
    pub(crate) fn next<S: Data>(&mut self, store: &mut KeyStore<K, S>) -> Result<Option<usize>> {
        loop {
            if let Some((hash, key)) = self.colliding.pop() {
                return store.acquire(hash, key).map(Some);
            }
            if self.in_group.len().is_multiple_of(READ_AHEAD) {
                store.read_ahead(self.in_group.iter().rev().take(READ_AHEAD).copied());
            }
            let Some(hash) = self.in_group.pop() else {
                let Some(group) = self.groups.next() else { return Ok(None) };
                self.in_group.extend(std::iter::from_fn(|| self.hot.pop_if(|hash| hash.group() <= group)));
                self.in_group.retain(|hash| hash.group() == group);
                store.cold.index_spilled(usize::MAX)?;
                self.in_group.extend(store.cold.index.hashes(group));
                self.in_group.sort_unstable_by(|a, b| b.cmp(a));
                self.in_group.dedup();
                continue;
            };
            store.load_if_cold(hash)?;
            let slots: Vec<_> = store.hot.with_hash(hash).collect();
            if let [only] = slots[..] {
                return Ok(Some(only));
            }
            // A hash collision. Slot numbers don't outlast a visit and keys need not be `Clone`, so copy by encoding.
            for slot in slots {
                self.colliding.push((hash, codec::decode(&codec::encode(&store.hot.slots[slot].key)?)?));
            }
        }
    }
}
