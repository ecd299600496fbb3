//! A key's directory: the root of a B-tree for each of its lists, maps and further values. A small tree is all root.

use std::collections::VecDeque;

use serde::{Deserialize, Deserializer, Serialize};

use super::node::{TreeNode, UNSTAMPED};
use crate::error::Cause;
use crate::state::storage::MAX_COUNT;

/// A bound for detecting damage. A branch has at least two children when it is made, so no tree is taller.
const MAX_HEIGHT: u8 = 64;

/// Identifies one of a key's collections: the window that it belongs to, if any, and its handle's number.
pub(crate) type TreeAddress = (Option<i64>, u32);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "StoredRoot", into = "StoredRoot")]
pub(crate) struct TreeRoot {
    pub(crate) address: TreeAddress,
    pub(crate) node: TreeNode,
    /// The number of levels below `node`.
    pub(crate) height: u8,
    pub(crate) len: u64,
    /// How many items were ever appended to a list, which is the position of the next.
    pub(crate) appended: u64,
    /// A lower bound on the TTL stamps of the tree's items.
    pub(crate) oldest_ms: i64,
}

/// A root's stored form: a tuple, since field names would be repeated for every key.
type StoredRoot = (Option<i64>, u32, TreeNode, u8, u64, u64, Option<i64>);

impl From<StoredRoot> for TreeRoot {
    fn from((window, handle, node, height, len, appended, oldest_ms): StoredRoot) -> Self {
        let oldest_ms = oldest_ms.unwrap_or(UNSTAMPED);
        Self { address: (window, handle), node, height, len, appended, oldest_ms }
    }
}

impl From<TreeRoot> for StoredRoot {
    fn from(TreeRoot { address, node, height, len, appended, oldest_ms }: TreeRoot) -> Self {
        (address.0, address.1, node, height, len, appended, Some(oldest_ms).filter(|&it| it != UNSTAMPED))
    }
}

/// The roots of a key's non-empty collections, in order of address.
#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub(crate) struct Directory {
    pub(crate) roots: VecDeque<TreeRoot>,
}

impl Directory {
    #[inline]
    pub(crate) fn find(&self, address: TreeAddress) -> Result<usize, usize> {
        self.roots.binary_search_by_key(&address, |root| root.address)
    }

    #[inline]
    pub(crate) fn find_or_add(&mut self, address: TreeAddress) -> usize {
        self.find(address).unwrap_or_else(|index| {
            // Most keys have one collection, and the first growth would make room for four.
            self.roots.reserve_exact(usize::from(self.roots.is_empty()));
            self.roots.insert(index, TreeRoot { address, oldest_ms: UNSTAMPED, ..TreeRoot::default() });
            index
        })
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let nodes: usize = self.roots.iter().map(|root| root.node.heap_bytes()).sum();
        nodes + self.roots.capacity() * size_of::<TreeRoot>() + 64
    }
}

impl<'de> Deserialize<'de> for Directory {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let roots = Vec::<TreeRoot>::deserialize(deserializer)?;
        let is_sound = |root: &TreeRoot| root.height <= MAX_HEIGHT && root.len.max(root.appended) < MAX_COUNT;
        match roots.iter().all(is_sound) && roots.is_sorted_by(|a, b| a.address < b.address) {
            true => Ok(Self { roots: roots.into() }),
            false => Err(serde::de::Error::custom(damaged_tree())),
        }
    }
}

#[cold]
pub(crate) fn damaged_tree() -> Cause {
    "a list or map is damaged: its parts don't match".into()
}
