//! Maps the hash of a cold key to its entry's position on disk. This is all the memory that a cold key takes.

use std::hash::{BuildHasher, RandomState};

use super::segment::EntryPos;
use crate::key::{KEY_GROUPS, KeyHash};

#[derive(Clone, Copy, PartialEq, Eq)]
struct Cell {
    rank: u64,
    pos: EntryPos,
}

/// A vacant cell, which sorts after every real one.
const EMPTY: Cell = Cell { rank: u64::MAX, pos: EntryPos::NOWHERE };

/// A table for each key group, so that growing one neither pauses the job nor needs much spare memory.
pub(super) struct ColdIndex {
    groups: Vec<GroupTable>,
    len: usize,
    bytes: usize,
    /// A random odd multiplier that turns a hash into its *rank*: reversibly, and so that crafted keys can't pile up.
    spread: u64,
}

/// Linear probing with the cells kept in order of rank, which makes a miss as quick as a hit even in a full table. It
/// can be any size, so it grows by a quarter and not by doubling: 19 to 24 bytes a key.
#[derive(Default)]
struct GroupTable {
    /// The `homes` cells that a rank can map to, followed by room for the last ones to overflow.
    cells: Vec<Cell>,
    homes: usize,
    len: usize,
}

impl ColdIndex {
    pub(super) fn new() -> Self {
        Self { groups: Vec::new(), len: 0, bytes: 0, spread: RandomState::new().hash_one(0) | 1 }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Sizes a key group's table for this many keys in all.
    pub(super) fn reserve(&mut self, group: usize, keys: usize) {
        self.change(group, |table| table.resize(keys.max(table.len) * 9 / 7));
    }

    #[inline]
    pub(super) fn get(&self, hash: KeyHash) -> Option<EntryPos> {
        self.find(hash).map(|(_, pos)| pos)
    }

    /// The index of the hash's cell in its table, and the position there.
    #[inline]
    fn find(&self, hash: KeyHash) -> Option<(usize, EntryPos)> {
        let (table, rank) = (self.groups.get(hash.group())?, self.rank(hash));
        let at = table.seek(rank);
        let cell = table.cells.get(at)?;
        (cell.rank == rank && *cell != EMPTY).then_some((at, cell.pos))
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: KeyHash) {
        if let Some(table) = self.groups.get(hash.group()) {
            // In a full table, a search usually goes on into the next cache line.
            let home = table.home(self.rank(hash));
            prefetch_index::prefetch_index(&table.cells, home);
            prefetch_index::prefetch_index(&table.cells, home + 64 / size_of::<Cell>());
        }
    }

    pub(super) fn hashes(&self, group: usize) -> impl Iterator<Item = KeyHash> {
        // Invert `spread` by Newton's method: an odd number is its own inverse in 3 bits, and each round doubles them.
        let refine =
            |inverse: u64, _| inverse.wrapping_mul(2_u64.wrapping_sub(self.spread.wrapping_mul(inverse)));
        let inverse = (0..5).fold(self.spread, refine);
        let cells = self.groups.get(group).into_iter().flat_map(|table| &table.cells);
        cells.filter(|cell| **cell != EMPTY).map(move |cell| KeyHash(cell.rank.wrapping_mul(inverse)))
    }

    /// Returns false if the hash was there already.
    pub(super) fn insert(&mut self, hash: KeyHash, pos: EntryPos) -> bool {
        let cell = Cell { rank: self.rank(hash), pos };
        self.change(hash.group(), |table| table.insert(cell))
    }

    #[inline]
    pub(super) fn remove(&mut self, hash: KeyHash) -> Option<EntryPos> {
        let (at, pos) = self.find(hash)?;
        self.change(hash.group(), |table| table.remove(at));
        Some(pos)
    }

    #[inline]
    fn rank(&self, hash: KeyHash) -> u64 {
        hash.0.wrapping_mul(self.spread)
    }

    #[inline]
    fn change<T>(&mut self, group: usize, change: impl FnOnce(&mut GroupTable) -> T) -> T {
        if self.groups.is_empty() {
            self.groups.resize_with(KEY_GROUPS, GroupTable::default);
        }
        let table = &mut self.groups[group];
        let (len, capacity) = (table.len, table.cells.capacity());
        let result = change(table);
        self.len = self.len + table.len - len;
        self.bytes = self.bytes + table.cells.capacity() * size_of::<Cell>() - capacity * size_of::<Cell>();
        result
    }
}

impl GroupTable {
    #[inline]
    fn home(&self, rank: u64) -> usize {
        ((u128::from(rank) * self.homes as u128) >> u64::BITS) as usize
    }

    /// The index of the cell where the rank is, or would be inserted.
    #[inline]
    fn seek(&self, rank: u64) -> usize {
        let home = self.home(rank);
        home + self.cells[home..].iter().take_while(|cell| cell.rank < rank).count()
    }

    fn insert(&mut self, mut cell: Cell) -> bool {
        if self.len * 20 >= self.homes * 17 {
            self.resize(self.homes + self.homes / 4 + 4);
        }
        let at = self.seek(cell.rank);
        if self.cells.get(at).is_some_and(|there| there.rank == cell.rank && *there != EMPTY) {
            return false;
        }
        self.len += 1;
        for later in &mut self.cells[at..] {
            cell = std::mem::replace(later, cell);
            if cell == EMPTY {
                return true;
            }
        }
        self.overflow(cell);
        true
    }

    fn remove(&mut self, mut gap: usize) {
        while let Some(&next) =
            self.cells.get(gap + 1).filter(|&&next| next != EMPTY && self.home(next.rank) <= gap)
        {
            self.cells[gap] = next;
            gap += 1;
        }
        self.cells[gap] = EMPTY;
        self.len -= 1;
        if self.len * 3 < self.homes && (self.len == 0 || self.homes > 16) {
            self.resize(self.len * 3 / 2);
        }
    }

    #[cold]
    fn resize(&mut self, homes: usize) {
        let old = std::mem::replace(&mut self.cells, vec![EMPTY; homes + homes.min(64) / 4]);
        self.homes = homes;
        let mut next = 0;
        for cell in old.into_iter().filter(|cell| *cell != EMPTY) {
            next = next.max(self.home(cell.rank));
            match self.cells.get_mut(next) {
                Some(vacant) => *vacant = cell,
                None => self.overflow(cell),
            }
            next += 1;
        }
    }

    fn overflow(&mut self, cell: Cell) {
        // A plain push would double the table.
        if self.cells.len() == self.cells.capacity() {
            self.cells.reserve_exact(1 + self.homes.min(256) / 4);
        }
        self.cells.push(cell);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

        #[test]
        fn behaves_like_a_map(spread in prop_oneof![Just(1), Just(u64::MAX), any::<u64>()], toggled in prop::collection::vec(0..80_u64, 0..400)) {
            let (mut index, mut model) = (ColdIndex { spread: spread | 1, ..ColdIndex::new() }, BTreeMap::new());
            for (step, hash) in toggled.into_iter().enumerate() {
                let (hash, pos) = (KeyHash(hash), EntryPos::new(0, step, 0));
                match model.remove(&hash) {
                    Some(old) => prop_assert!(!index.insert(hash, pos) && index.remove(hash) == Some(old)),
                    None => prop_assert!(index.insert(hash, pos) && model.insert(hash, pos).is_none()),
                }
                prop_assert_eq!(index.len(), model.len());
                prop_assert!((0..80).map(KeyHash).all(|hash| index.get(hash) == model.get(&hash).copied()));
            }
            prop_assert!(index.hashes(0).collect::<std::collections::BTreeSet<_>>().iter().eq(model.keys()));
            model.keys().for_each(|&hash| _ = index.remove(hash));
            prop_assert_eq!(index.bytes(), 0);
        }
    }
}
