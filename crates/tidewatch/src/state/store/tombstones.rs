//! Which entries of a checkpoint's segments are dead.

use std::collections::HashMap;

use super::bits::Bits;
use super::segment::IndexItem;
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::Files;
use crate::state::storage::snapshot::StoreSnapshot;

/// A `.kills` file: each segment file's name, with the delta-encoded ordinals of its dead entries.
pub(super) type TombstoneList = Vec<(String, Vec<u32>)>;

pub(super) struct Tombstones(HashMap<String, Vec<Vec<u32>>>);

impl Tombstones {
    pub(super) fn read(files: &Files, part: &StoreSnapshot) -> Result<Self> {
        let mut kills = HashMap::<_, Vec<_>>::new();
        for list in &part.kills {
            for (name, steps) in files.decode::<TombstoneList>(list)? {
                kills.entry(name).or_default().push(steps);
            }
        }
        Ok(Self(kills))
    }

    /// The ordinals of a segment's dead entries, among those whose hashes are wanted.
    pub(super) fn among(
        &self,
        file: &str,
        entries: &[IndexItem],
        is_wanted: impl Fn(KeyHash) -> bool,
    ) -> Bits {
        let mut dead = Bits::default();
        for steps in self.0.get(file).into_iter().flatten() {
            let ordinals = steps.iter().scan(0, |sum: &mut usize, &step| {
                *sum += step as usize;
                Some(*sum)
            });
            let is_ours = |&ordinal: &usize| entries.get(ordinal).is_some_and(|entry| is_wanted(entry.0));
            ordinals.filter(is_ours).for_each(|ordinal| dead.insert(ordinal));
        }
        dead
    }
}
