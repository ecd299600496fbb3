//! Reads a running store's keys in their stored form, for observers. No key is loaded or changed.

use serde::{Deserialize, Serialize};

use super::hot::HotKeys;
use super::{KeyState, KeyStore, entry};
use crate::codec::Data;
use crate::error::Result;
use crate::key::{KEY_GROUPS, Key, KeyHash};

/// The most keys in a [`KeySample`].
const SAMPLED_KEYS: usize = 4096;
const SAMPLED_BYTES: usize = 4 << 20;
/// Slots are in order of arrival. Stepping by a prime above their number visits them all in a mixed order.
const STRIDE: u64 = 2_654_435_761;

/// Some of a store's entries, and the number of keys that they were drawn from.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct KeySample {
    pub(crate) entries: Vec<(KeyHash, Vec<u8>)>,
    pub(crate) of_keys: usize,
}

impl<K: Key, S: Data> KeyStore<K, S> {
    pub(crate) fn entry(&self, hash: KeyHash) -> Result<Option<Vec<u8>>> {
        if let Some(pos) = self.cold.get(hash) {
            return self.log.read(pos, None, |entry| Ok(Some(entry.to_vec())));
        }
        let keys = Vec::from_iter(self.hot.with_hash(hash).map(|slot| &self.hot.slots[slot]));
        let mut bytes = Vec::new();
        entry::begin(&mut bytes, keys.len());
        keys.iter().try_for_each(|state| entry::append_key(&mut bytes, state, None).map(drop))?;
        Ok((!keys.is_empty()).then_some(bytes))
    }

    /// Samples the hot keys, and the cold keys. A sample has all of them if they are few.
    pub(crate) fn samples(&self) -> Result<[KeySample; 2]> {
        let hot = mixed(&self.hot).map(|state| state.hash);
        let per_group = if self.cold.len() > SAMPLED_KEYS { SAMPLED_KEYS / KEY_GROUPS } else { SAMPLED_KEYS };
        let indexed = (0..KEY_GROUPS).flat_map(|group| self.cold.index.hashes(group).take(per_group));
        // The keys of the last spill that are not in the index yet get their share of the sample.
        let share =
            (SAMPLED_KEYS * (self.cold.len() - self.cold.index.len())).div_ceil(self.cold.len().max(1));
        let unindexed = self.cold.last_spill().into_iter().flat_map(mixed).filter(|it| it.saved.is_some());
        let share = if self.cold.len() > SAMPLED_KEYS { share } else { SAMPLED_KEYS };
        let cold = Vec::from_iter(unindexed.map(|state| state.hash).take(share).chain(indexed));
        self.read_ahead(cold.iter().copied());
        Ok([self.sample(hot, self.hot.slots.len())?, self.sample(cold.into_iter(), self.cold.len())?])
    }

    fn sample(&self, hashes: impl Iterator<Item = KeyHash>, of_keys: usize) -> Result<KeySample> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for hash in hashes.take(SAMPLED_KEYS) {
            let Some(entry) = self.entry(hash)? else { continue };
            bytes += entry.len();
            entries.push((hash, entry));
            if bytes > SAMPLED_BYTES {
                break;
            }
        }
        Ok(KeySample { entries, of_keys })
    }
}

/// Enough of the keys for a sample, in a mixed order.
fn mixed<K, S>(keys: &HotKeys<K, S>) -> impl Iterator<Item = &KeyState<K, S>> {
    let slots = keys.slots.high_water() as u64;
    (0..slots.min(64 * SAMPLED_KEYS as u64))
        .filter_map(move |step| keys.slots.get((step * STRIDE % slots) as usize))
}
