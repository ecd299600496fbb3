//! Which entries of a checkpoint's segments are dead.

use std::collections::HashMap;

use super::bit_set::BitSet;
use super::segment::IndexItem;
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::Files;
use crate::state::storage::snapshot::StoreSnapshot;

/// The content of a `.kills` file: each segment file's name, with the delta-encoded ordinals of its dead entries.
pub(super) type TombstoneList = Vec<(String, Vec<u32>)>;

pub(super) struct Tombstones(HashMap<String, Vec<Vec<u32>>>);

impl Tombstones {
    pub(super) fn read(files: &Files, snapshot: &StoreSnapshot) -> Result<Self> {
        let mut tombstones = HashMap::<_, Vec<_>>::new();
        for list in &snapshot.tombstones {
            for (name, deltas) in files.decode::<TombstoneList>(list)? {
                tombstones.entry(name).or_default().push(deltas);
            }
        }
        Ok(Self(tombstones))
    }

    /// The ordinals of a segment's dead entries, among those whose hashes are wanted.
    pub(super) fn dead_in(
        &self,
        file: &str,
        entries: &[IndexItem],
        is_wanted: impl Fn(KeyHash) -> bool,
    ) -> BitSet {
        let mut dead = BitSet::default();
        for deltas in self.0.get(file).into_iter().flatten() {
            let ordinals = deltas.iter().scan(0, |sum: &mut usize, &delta| {
                *sum += delta as usize;
                Some(*sum)
            });
            let is_ours = |&ordinal: &usize| entries.get(ordinal).is_some_and(|entry| is_wanted(entry.0));
            ordinals.filter(is_ours).for_each(|ordinal| dead.insert(ordinal));
        }
        dead
    }
}
