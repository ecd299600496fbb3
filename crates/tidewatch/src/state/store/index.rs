//! Maps the hash of a hot key to its slot. A look-up in a large table is a cache miss. This table has a single address
//! to look at, which can be prefetched; the standard `HashMap` has two, and exposes neither.

use std::hash::{BuildHasher, RandomState};

use prefetch_index::prefetch_index;
use wide::{CmpEq, u32x8};

use crate::key::KeyHash;

const SHARD_BITS: u32 = 6;
const CELLS: usize = 7;
/// Where in a bucket's `slots` it counts the keys that have passed it by, because it was full.
const PASSED_BY: usize = CELLS;
/// The first shard grows beyond this many keys in 64 buckets, and each later one at one more, so that they don't all grow
/// in one step. Up to one bucket in twenty then overflows.
const LEAST_FULL_LOAD: usize = 3 * 64;
/// The tag of a cell with no key.
const EMPTY: u32 = 0;

/// Shards grow one by one, so no pause is long.
pub(super) struct KeyIndex {
    shards: Box<[Shard; 1 << SHARD_BITS]>,
    /// A worker's keys share their hash's top bits, and anyone can compute the rest. Multiplying by a random odd
    /// number spreads them over the tables, and keeps crafted keys from piling up in one.
    spread: u64,
}

/// A key is in its home bucket or, if that was full, in one of the next.
struct Shard {
    buckets: Box<[Bucket]>,
    len: usize,
}

/// One cache line, whose cells are searched at once. A search of one cell after another would end at a branch that the
/// processor can't predict.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Bucket {
    /// For each cell, 31 bits of its key's hash, so that a shard can grow without visiting the slots.
    tags: [u32; CELLS + 1],
    /// For each cell, its key's slot; and then the count at [`PASSED_BY`].
    slots: [u32; CELLS + 1],
}

impl KeyIndex {
    pub(super) fn new() -> Self {
        let shards = Box::new(std::array::from_fn(|_| Shard { buckets: [Bucket::default()].into(), len: 0 }));
        Self { shards, spread: RandomState::new().hash_one(0) | 1 }
    }

    /// The slots whose keys may have this hash.
    #[inline(always)]
    pub(super) fn candidates(&self, hash: KeyHash) -> impl Iterator<Item = usize> {
        let (shard, tag) = self.locate(hash);
        let shard = &self.shards[shard];
        let (mut bucket, mut passed) = (shard.bucket(tag, 0), 0);
        let mut cells = cells_with(&bucket.tags, tag);
        std::iter::from_fn(move || {
            while cells == 0 {
                passed += 1;
                if bucket.slots[PASSED_BY] == 0 || passed >= shard.buckets.len() {
                    return None;
                }
                bucket = shard.bucket(tag, passed);
                cells = cells_with(&bucket.tags, tag);
            }
            let cell = first_of(cells);
            cells &= cells - 1;
            Some(bucket.slots[cell] as usize)
        })
    }

    /// Usually the key's slot, and for an absent key some low number. It takes no branch, and serves to prefetch.
    #[inline(always)]
    pub(super) fn likely_slot(&self, hash: KeyHash) -> usize {
        let (shard, tag) = self.locate(hash);
        let bucket = self.shards[shard].bucket(tag, 0);
        bucket.slots[first_of(cells_with(&bucket.tags, tag))] as usize
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, hash: KeyHash) {
        let (shard, tag) = self.locate(hash);
        let shard = &self.shards[shard];
        prefetch_index(&shard.buckets, shard.place(tag, 0));
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, hash: KeyHash, slot: usize) {
        let (number, tag) = self.locate(hash);
        let shard = &mut self.shards[number];
        shard.len += 1;
        if 64 * shard.len > (LEAST_FULL_LOAD + number) * shard.buckets.len() {
            shard.grow();
        }
        shard.put(tag, slot as u32);
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, hash: KeyHash, slot: usize) {
        let (shard, tag) = self.locate(hash);
        let shard = &mut self.shards[shard];
        shard.len -= 1;
        for passed in 0.. {
            let bucket = &mut shard.buckets[shard.place(tag, passed)];
            match cells_with(&bucket.tags, tag) & cells_with(&bucket.slots, slot as u32) {
                0 => {
                    bucket.slots[PASSED_BY] =
                        bucket.slots[PASSED_BY].checked_sub(1).expect("a hot key is in the index")
                }
                cells => return bucket.tags[first_of(cells)] = EMPTY,
            }
        }
    }

    /// A key's shard, and its tag.
    #[inline(always)]
    fn locate(&self, hash: KeyHash) -> (usize, u32) {
        let mixed = hash.0.wrapping_mul(self.spread);
        (
            (mixed >> (u64::BITS - SHARD_BITS)) as usize,
            (mixed >> (u32::BITS - SHARD_BITS + 1)) as u32 | 1 << 31,
        )
    }
}

/// A bit for each cell that has this number.
#[inline(always)]
fn cells_with(numbers: &[u32; CELLS + 1], wanted: u32) -> u32 {
    u32x8::new(*numbers).simd_eq(u32x8::splat(wanted)).to_bitmask() & ((1 << CELLS) - 1)
}

/// The first of the cells, or [`CELLS`] if there is none.
#[inline(always)]
fn first_of(cells: u32) -> usize {
    (cells | 1 << CELLS).trailing_zeros() as usize % (CELLS + 1)
}

impl Shard {
    #[cold]
    fn grow(&mut self) {
        let doubled = vec![Bucket::default(); self.buckets.len() * 2].into();
        let old = std::mem::replace(&mut self.buckets, doubled);
        // Cell by cell, so that two keys in a row don't go to one bucket: reading it just after a write would stall.
        for part in old.chunks(64) {
            for cell in 0..CELLS {
                let taken = part.iter().filter(|bucket| bucket.tags[cell] != EMPTY);
                taken.for_each(|bucket| self.put(bucket.tags[cell], bucket.slots[cell]));
            }
        }
    }

    #[inline(always)]
    fn put(&mut self, tag: u32, slot: u32) {
        for passed in 0.. {
            let bucket = &mut self.buckets[self.place(tag, passed)];
            match first_of(cells_with(&bucket.tags, EMPTY)) {
                CELLS => bucket.slots[PASSED_BY] += 1,
                cell => return (bucket.tags[cell], bucket.slots[cell]) = (tag, slot),
            }
        }
    }

    #[inline(always)]
    fn bucket(&self, tag: u32, passed: usize) -> &Bucket {
        &self.buckets[self.place(tag, passed)]
    }

    /// The index of the bucket that is `passed` beyond the tag's home.
    #[inline(always)]
    fn place(&self, tag: u32, passed: usize) -> usize {
        (tag as usize + passed) & (self.buckets.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn finds_exactly_what_is_in_it(spread: u64, hashes in 1..20_u64, toggled in prop::collection::vec(0..60_usize, 0..300)) {
            let (mut index, mut model) = (KeyIndex { spread: spread | 1, ..KeyIndex::new() }, BTreeSet::new());
            let hash = |slot: usize| KeyHash(slot as u64 % hashes);
            for slot in toggled {
                if model.insert(slot) {
                    index.insert(hash(slot), slot);
                } else {
                    model.remove(&slot);
                    index.remove(hash(slot), slot);
                }
                for slot in 0..60 {
                    let found = index.candidates(hash(slot)).filter(|&it| it == slot).count();
                    prop_assert_eq!(found, usize::from(model.contains(&slot)));
                }
            }
        }
    }
}
