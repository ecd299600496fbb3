//! Keys, and which worker owns each: key → stable hash → key group → worker.

use std::fmt::Debug;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::codec::Data;
use crate::error::{Error, Result};
use crate::topology::Worker;

/// A value that a stream can be keyed by: a string, an integer, or a tuple or struct of them.
///
/// A key's serialized form picks its worker, so keys that are equal must serialize alike. Derived
/// implementations do, unless the key holds a hash map or hash set.
pub trait Key: Data + Eq + Debug {}

impl<T: Data + Eq + Debug> Key for T {}

const KEY_GROUP_BITS: u32 = 10;
pub(crate) const KEY_GROUPS: usize = 1 << KEY_GROUP_BITS;

/// A key's hash, which is the same on every machine and in every release. Its top bits are the key group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct KeyHash(pub(crate) u64);

impl KeyHash {
    #[inline]
    pub(crate) fn group(self) -> usize {
        (self.0 >> (u64::BITS - KEY_GROUP_BITS)) as usize
    }

    /// Hashes `number` into this hash's key group, so that a key's tree nodes move between workers with the key.
    #[inline]
    pub(crate) fn in_same_group(self, number: u64) -> Self {
        let rest = u64::MAX >> KEY_GROUP_BITS;
        Self(self.0 & !rest | xxh3_64(&number.to_le_bytes()) & rest)
    }

    #[inline]
    pub(crate) fn worker(self, workers: usize) -> usize {
        (self.group() * workers) >> KEY_GROUP_BITS
    }
}

/// The contiguous range of key groups that a worker owns.
pub(crate) fn groups_of(worker: Worker) -> Range<usize> {
    let first = |index: usize| (index * KEY_GROUPS).div_ceil(worker.count);
    first(worker.index)..first(worker.index + 1)
}

/// Hashes a key's frozen encoding: MessagePack without field names.
#[derive(Default)]
pub(crate) struct KeyHasher {
    encoded: Vec<u8>,
    ends: Vec<usize>,
    hashes: Vec<KeyHash>,
}

impl KeyHasher {
    #[inline(always)]
    pub(crate) fn hash(&mut self, key: &impl Serialize) -> Result<KeyHash> {
        self.encoded.clear();
        rmp_serde::encode::write(&mut self.encoded, key)?;
        Ok(KeyHash(xxh3_64(&self.encoded)))
    }

    /// Encodes all the keys before it hashes any, since reading bytes that were just written stalls the processor.
    #[inline(always)]
    pub(crate) fn hash_all<'k, K: Key>(
        &mut self,
        keys: impl Iterator<Item = &'k K>,
    ) -> Result<std::vec::Drain<'_, KeyHash>, Error> {
        self.encoded.clear();
        self.ends.clear();
        for key in keys {
            rmp_serde::encode::write(&mut self.encoded, key)
                .map_err(|cause| Error::new(cause).for_key(key))?;
            self.ends.push(self.encoded.len());
        }
        let mut start = 0;
        let hash = |end| KeyHash(xxh3_64(&self.encoded[std::mem::replace(&mut start, end)..end]));
        self.hashes.extend(self.ends.drain(..).map(hash));
        Ok(self.hashes.drain(..))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(key: impl Serialize) -> KeyHash {
        KeyHasher::default().hash(&key).unwrap()
    }

    #[test]
    fn the_encoding_is_frozen() {
        assert_eq!(hash("A17").0, xxh3_64(b"\xa3A17"));
        assert_eq!(hash(("a", 300)).0, xxh3_64(b"\x92\xa1a\xcd\x01\x2c"));
        assert_eq!(hash(7_u8), hash(7_i64));
        assert_eq!(xxh3_64(b""), 0x2d06_8005_38d3_94c2);
    }

    #[test]
    fn keys_spread_evenly_over_any_number_of_workers() {
        for workers in [1, 2, 5, 7] {
            let mut owned = vec![0; workers];
            (0..70_000).for_each(|key| owned[hash(key).worker(workers)] += 1);
            let owner = |hash: KeyHash| Worker { index: hash.worker(workers), count: workers };
            assert!((0..9_000).map(hash).all(|hash| groups_of(owner(hash)).contains(&hash.group())));
            assert!(owned.iter().all(|&keys| keys * workers > 66_000), "{owned:?}");
        }
        assert_eq!(KeyHash(u64::MAX).worker(KEY_GROUPS), KEY_GROUPS - 1);
    }
}
