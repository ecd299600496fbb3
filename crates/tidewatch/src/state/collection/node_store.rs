//! The store of all B-tree nodes below the roots. Each is an entry in the key group of the key that owns it.

use std::ops::Range;

use crate::error::{Cause, Error, Result};
use crate::key::KeyHash;
use crate::state::storage::StoreContext;
use crate::state::storage::snapshot::{CollectionsSnapshot, StoreSnapshot, TypeSamples};
use crate::state::store::{KeyStore, TreeNode, damaged_tree};

pub(super) struct NodeStore {
    pub(super) store: KeyStore<u64, TreeNode>,
    pub(super) leaf_bytes: usize,
    /// The hash of the current key, whose nodes are being read or changed.
    pub(super) owner: KeyHash,
    /// The highest node number so far. A key group's next worker counts on from it, so numbers are unique in a group.
    pub(super) last_number: u64,
    /// Counts the nodes added and taken. A cached path through a tree is valid only while this stays the same.
    pub(super) shape_version: u64,
    /// The first error. It may leave a tree half changed, so the callback fails even if it ignores the error.
    pub(super) failure: Option<Cause>,
}

impl NodeStore {
    pub(super) fn restore(
        context: StoreContext,
        groups: Range<usize>,
        snapshots: &[(&Range<usize>, &CollectionsSnapshot)],
    ) -> Result<Self, Error> {
        let stored: Vec<_> = snapshots.iter().map(|(groups, snapshot)| (*groups, &snapshot.nodes)).collect();
        Ok(Self {
            leaf_bytes: context.tuning.leaf_bytes,
            store: KeyStore::restore(context, groups, &stored, false)?,
            owner: KeyHash(0),
            last_number: snapshots.iter().map(|(_, snapshot)| snapshot.last_number).max().unwrap_or(0),
            shape_version: 0,
            failure: None,
        })
    }

    pub(super) fn snapshot(&mut self) -> Result<StoreSnapshot> {
        // Nodes are the engine's own type, so they need no samples.
        Ok(StoreSnapshot { samples: TypeSamples::default(), ..self.store.snapshot()? })
    }

    #[inline]
    pub(super) fn read<T>(&mut self, number: u64, read: impl FnOnce(&TreeNode) -> T) -> Result<T> {
        self.with_slot(number, |store, slot| Ok(store.peek(slot).value.as_ref().map(read)))
    }

    #[inline]
    pub(super) fn change<T>(&mut self, number: u64, change: impl FnOnce(&mut TreeNode) -> T) -> Result<T> {
        self.with_slot(number, |store, slot| Ok(store.open(slot)?.0.value.as_mut().map(change)))
    }

    pub(super) fn take(&mut self, number: u64) -> Result<TreeNode> {
        self.shape_version += 1;
        self.with_slot(number, |store, slot| Ok(store.open(slot)?.0.value.take()))
    }

    pub(super) fn add(&mut self, node: TreeNode) -> Result<u64> {
        (self.last_number, self.shape_version) = (self.last_number + 1, self.shape_version + 1);
        let number = self.last_number;
        self.with_slot(number, |store, slot| {
            Ok(store.open(slot)?.0.value.replace(node).is_none().then_some(number))
        })
    }

    #[inline]
    fn with_slot<T>(
        &mut self,
        number: u64,
        act: impl FnOnce(&mut KeyStore<u64, TreeNode>, usize) -> Result<Option<T>>,
    ) -> Result<T> {
        let (store, hash) = (&mut self.store, self.owner.in_same_group(number));
        let result = store.acquire(hash, number).and_then(|slot| {
            let result = act(store, slot)?.ok_or_else(damaged_tree)?;
            store.release(slot).map(|()| result)
        });
        result.map_err(|cause| self.fail(cause))
    }

    /// Records and returns the error for nodes that contradict each other.
    #[cold]
    pub(super) fn damaged(&mut self) -> Cause {
        self.fail(damaged_tree())
    }

    #[cold]
    fn fail(&mut self, cause: Cause) -> Cause {
        self.failure.get_or_insert_with(|| cause.to_string().into());
        cause
    }
}
