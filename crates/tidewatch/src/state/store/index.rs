//! Maps the hash of a hot key to its slot. A look-up in a large table is a cache miss. This table has a single address
//! to look at, which can be prefetched; the standard `HashMap` has two, and exposes neither.

use std::hash::{BuildHasher, RandomState};

use prefetch_index::prefetch_index;

use crate::key::KeyHash;

const SLOT_BITS: u32 = 32;
const EMPTY: u64 = 0;
const SHARD_BITS: u32 = 6;

/// A key's *tag* is 32 bits of its hash, whose first bits pick a shard. Shards grow one by one, so no pause is long.
pub(super) struct KeyIndex {
    shards: Box<[Shard; 1 << SHARD_BITS]>,
    /// A worker's keys share their hash's top bits, and anyone can compute the rest. Multiplying by a random odd
    /// number spreads them over the tables, and keeps crafted keys from piling up in one.
    spread: u64,
}

/// Open addressing with linear probing. A cell is a tag above the slot's number plus one, so a shard can grow without
/// visiting the slots.
struct Shard {
    cells: Box<[u64]>,
    len: usize,
}

impl KeyIndex {
    pub(super) fn new() -> Self {
        let shards = Box::new(std::array::from_fn(|_| Shard { cells: [EMPTY; 2].into(), len: 0 }));
        Self { shards, spread: RandomState::new().hash_one(0) | 1 }
    }

    /// The slots whose keys may have this hash.
    #[inline(always)]
    pub(super) fn candidates(&self, hash: KeyHash) -> impl Iterator<Item = usize> {
        let tag = self.tag(hash);
        let shard = &self.shards[shard_of(tag)];
        let run = shard.probe(tag).map(|at| shard.cells[at]).take_while(|&cell| cell != EMPTY);
        run.filter(move |cell| cell >> SLOT_BITS == tag).map(|cell| (cell as u32 - 1) as usize)
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: KeyHash) {
        let tag = self.tag(hash);
        let shard = &self.shards[shard_of(tag)];
        prefetch_index(&shard.cells, shard.home(tag));
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, hash: KeyHash, slot: usize) {
        let tag = self.tag(hash);
        self.shards[shard_of(tag)].insert(cell(tag, slot));
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, hash: KeyHash, slot: usize) {
        let tag = self.tag(hash);
        self.shards[shard_of(tag)].remove(cell(tag, slot));
    }

    #[inline]
    fn tag(&self, hash: KeyHash) -> u64 {
        hash.0.wrapping_mul(self.spread) >> SLOT_BITS
    }
}

#[inline]
fn shard_of(tag: u64) -> usize {
    (tag >> (u64::BITS - SLOT_BITS - SHARD_BITS)) as usize
}

#[inline]
fn cell(tag: u64, slot: usize) -> u64 {
    let number = u32::try_from(slot + 1).expect("memory runs out long before one worker has 2³² keys");
    tag << SLOT_BITS | u64::from(number)
}

impl Shard {
    #[inline(always)]
    fn insert(&mut self, cell: u64) {
        self.len += 1;
        if self.len * 2 > self.cells.len() {
            self.grow();
        }
        self.put(cell);
    }

    /// Removes a cell by shifting later ones back, so that the shard needs no deletion markers.
    #[inline(always)]
    fn remove(&mut self, cell: u64) {
        let (mut run, mask) = (self.probe(cell >> SLOT_BITS), self.cells.len() - 1);
        let found = run.find(|&at| [cell, EMPTY].contains(&self.cells[at]));
        let mut gap = found.filter(|&at| self.cells[at] == cell).expect("a key in memory is in the index");
        for at in run {
            let later = self.cells[at];
            if later == EMPTY {
                break;
            }
            if at.wrapping_sub(self.home(later >> SLOT_BITS)) & mask >= at.wrapping_sub(gap) & mask {
                self.cells[std::mem::replace(&mut gap, at)] = later;
            }
        }
        self.cells[gap] = EMPTY;
        self.len -= 1;
    }

    #[cold]
    fn grow(&mut self) {
        let doubled = vec![EMPTY; self.cells.len() * 2].into();
        let old = std::mem::replace(&mut self.cells, doubled);
        old.into_iter().filter(|&cell| cell != EMPTY).for_each(|cell| self.put(cell));
    }

    #[inline(always)]
    fn put(&mut self, cell: u64) {
        if let Some(at) = self.probe(cell >> SLOT_BITS).find(|&at| self.cells[at] == EMPTY) {
            self.cells[at] = cell;
        }
    }

    /// The endless probe sequence of a tag. A shard is at most half full, so an empty cell ends every search.
    #[inline]
    fn probe(&self, tag: u64) -> impl Iterator<Item = usize> + use<> {
        let mask = self.cells.len() - 1;
        (self.home(tag)..).map(move |at| at & mask)
    }

    #[inline]
    fn home(&self, tag: u64) -> usize {
        tag as usize & (self.cells.len() - 1)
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
        fn finds_exactly_what_is_in_it(spread: u64, toggled in prop::collection::vec(0..60_usize, 0..300)) {
            let (mut index, mut model) = (KeyIndex { spread: spread | 1, ..KeyIndex::new() }, BTreeSet::new());
            let hash = |slot: usize| KeyHash(slot as u64 % 20);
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
