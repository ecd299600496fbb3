//! A B-tree of bytes, whose root is kept with its key and whose other nodes are in the [`NodeStore`].
//!
//! A branch's item holds the lowest key that a child may have (ignored in the first item), the child's number, and a
//! lower bound on the child's TTL stamps. So expired items are found with no index of their own. Nodes are removed when
//! they are empty, and never merged.

use super::node_store::NodeStore;
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::store::{Item, TreeNode, TreeRoot, UNSTAMPED};

/// A node's number in the node store, or `None` for the root.
pub(super) type NodeId = Option<u64>;

/// A branch on the path to a leaf, and the index of the child that was taken.
#[derive(Clone, Copy)]
struct PathStep {
    id: NodeId,
    index: usize,
    children: usize,
    oldest_ms: i64,
}

/// The cached path to the last leaf used. The next key is often in the same leaf, which saves the descent.
#[derive(Default)]
pub(super) struct TreePath {
    steps: Vec<PathStep>,
    leaf: NodeId,
    /// When the path is valid: the tree's owner, first child and height, and the node store's `shape_version`.
    valid_for: Option<(KeyHash, u64, u8, u64)>,
}

impl TreePath {
    #[inline]
    fn is_last(&self) -> bool {
        self.steps.iter().all(|step| step.index + 1 == step.children)
    }
}

pub(super) struct Tree<'a> {
    pub(super) root: &'a mut TreeRoot,
    pub(super) nodes: &'a mut NodeStore,
    pub(super) path: &'a mut TreePath,
}

impl Tree<'_> {
    #[inline]
    pub(super) fn get<T>(&mut self, key: &[u8], read: impl FnOnce(Item) -> T) -> Result<Option<T>> {
        let leaf = self.descend(key)?;
        self.read(leaf, |node| node.search(0, key).ok().map(|index| read(node.item(index))))
    }

    /// Inserts or overwrites an item. Its stamp never goes back, so a record out of order doesn't shorten its TTL.
    #[inline]
    pub(super) fn put(&mut self, mut item: Item) -> Result<()> {
        let (leaf, limit) = (self.descend(item.key)?, self.nodes.leaf_bytes);
        let is_last = self.path.is_last();
        let (added, mut right) = self.change(leaf, |node| {
            let replaced =
                node.search(0, item.key).map_or_else(|index| index..index, |index| index..index + 1);
            let old_ms = replaced.clone().next().map(|index| node.item(index).stamp_ms);
            item.stamp_ms = item.stamp_ms.max(old_ms.filter(|&ms| ms != UNSTAMPED).unwrap_or(i64::MIN));
            node.splice(replaced.clone(), Some(item));
            let at_the_end = is_last && replaced.start + 1 == node.len();
            (replaced.is_empty(), leaf.and_then(|_| split(node, at_the_end, limit, 1)))
        })?;
        self.root.len += u64::from(added);
        self.root.oldest_ms = self.root.oldest_ms.min(item.stamp_ms);
        for depth in (0..self.root.height.into()).rev() {
            let PathStep { id, index, oldest_ms, .. } = self.path.steps[depth];
            if item.stamp_ms < oldest_ms {
                self.change_at(id, index, |node| node.restamp(index, item.stamp_ms))?;
                self.path.steps[depth].oldest_ms = item.stamp_ms;
            }
            if let Some(sibling) = right {
                let (key, stamp_ms) = (sibling.item(0).key.to_vec(), sibling.oldest_ms());
                let value = &self.nodes.add(sibling)?.to_le_bytes();
                right = self.change_at(id, index, |node| {
                    node.splice(index + 1..index + 1, Some(Item { key: &key, value, stamp_ms }));
                    id.and_then(|_| split(node, is_last, 2 * limit, 2))
                })?;
            }
        }
        self.push_root_down()
    }

    pub(super) fn remove(&mut self, key: &[u8]) -> Result<()> {
        let mut id = self.descend(key)?;
        let Ok(mut index) = self.read(id, |node| node.search(0, key))? else { return Ok(()) };
        self.count_removed(1)?;
        let mut depths = (0..usize::from(self.root.height)).rev();
        let remove = |node: &mut TreeNode, index| {
            node.splice(index..index + 1, None);
            node.is_empty()
        };
        while self.change_at(id, index, |node| remove(node, index))?
            && let Some((emptied, parent)) = id.zip(depths.next().map(|depth| self.path.steps[depth]))
        {
            self.nodes.take(emptied)?;
            (id, index) = (parent.id, parent.index);
        }
        self.pull_root_up()
    }

    /// The leaf and index of the first item whose key is not below `key`.
    pub(super) fn seek(&mut self, key: &[u8]) -> Result<Option<(NodeId, usize)>> {
        let leaf = self.descend(key)?;
        let (index, len) =
            self.read(leaf, |node| (node.search(0, key).unwrap_or_else(|index| index), node.len()))?;
        if index < len {
            return Ok(Some((leaf, index)));
        }
        let steps = &self.path.steps[..self.root.height.into()];
        let Some(depth) = steps.iter().rposition(|step| step.index + 1 < step.children) else {
            return Ok(None);
        };
        let (mut id, mut index) = (steps[depth].id, steps[depth].index + 1);
        for _ in depth..steps.len() {
            let number = self.read(id, |node| node.get(index).map(child))?;
            (id, index) = (Some(number.ok_or_else(|| self.nodes.damaged())?), 0);
        }
        Ok(Some((id, 0)))
    }

    pub(super) fn clear(&mut self) -> Result<()> {
        let mut rest = vec![(std::mem::take(&mut self.root.node), std::mem::take(&mut self.root.height))];
        self.root.len = 0;
        while let Some((node, height)) = rest.pop() {
            for item in node.items().take_while(|_| height > 0) {
                let below = self.nodes.take(child(item))?;
                rest.extend((height > 1).then_some((below, height - 1)));
            }
        }
        Ok(())
    }

    pub(super) fn count_stamped_after(&mut self, cutoff_ms: i64) -> Result<u64> {
        let mut rest = Vec::from_iter((self.root.oldest_ms <= cutoff_ms).then_some((None, self.root.height)));
        let mut count = 0;
        // A damaged tree may have a cycle, so visit no more nodes than exist.
        for _ in 0..self.nodes.store.key_count() + 2 {
            let Some((id, height)) = rest.pop() else {
                return self.root.len.checked_sub(count).ok_or_else(|| self.nodes.damaged());
            };
            self.read(id, |node| {
                let old = node.items().filter(|item| item.stamp_ms <= cutoff_ms);
                match height {
                    0 => count += old.count() as u64,
                    _ => rest.extend(old.map(|item| (Some(child(item)), height - 1))),
                }
            })?;
        }
        Err(self.nodes.damaged())
    }

    /// Removes the items stamped at or before an instant, from a leaf for each unit of `budget`.
    pub(super) fn expire(&mut self, cutoff_ms: i64, budget: &mut usize) -> Result<()> {
        // The cached path has copies of stamps that are about to change.
        self.path.valid_for = None;
        self.root.oldest_ms = self.expire_in(None, self.root.height, cutoff_ms, budget)?.unwrap_or(UNSTAMPED);
        self.pull_root_up()
    }

    /// Expires a subtree. Returns a lower bound on the stamps that are left, or `None` if it is now empty.
    fn expire_in(
        &mut self,
        id: NodeId,
        height: u8,
        cutoff_ms: i64,
        budget: &mut usize,
    ) -> Result<Option<i64>> {
        let mut from = 0;
        while *budget > 0 {
            let next_old = |node: &TreeNode| {
                let index = (from..node.len()).find(|&index| node.item(index).stamp_ms <= cutoff_ms)?;
                Some((index, child(node.item(index))))
            };
            let Some((index, number)) = self.read(id, next_old)? else { break };
            if height == 0 {
                let removed = self.change(id, |node| node.remove_stamped_by(cutoff_ms))?;
                self.count_removed(removed as u64)?;
                break;
            }
            from = index;
            if let Some(oldest_ms) = self.expire_in(Some(number), height - 1, cutoff_ms, budget)? {
                self.change_at(id, index, |node| node.restamp(index, oldest_ms))?;
            } else {
                self.nodes.take(number)?;
                self.change_at(id, index, |node| node.splice(index..index + 1, None))?;
            }
        }
        *budget = budget.saturating_sub(usize::from(height == 0));
        self.read(id, |node| (!node.is_empty()).then(|| node.oldest_ms()))
    }

    #[inline]
    pub(super) fn read<T>(&mut self, id: NodeId, read: impl FnOnce(&TreeNode) -> T) -> Result<T> {
        match id {
            None => Ok(read(&self.root.node)),
            Some(number) => self.nodes.read(number, read),
        }
    }

    #[inline]
    fn change<T>(&mut self, id: NodeId, change: impl FnOnce(&mut TreeNode) -> T) -> Result<T> {
        match id {
            None => Ok(change(&mut self.root.node)),
            Some(number) => self.nodes.change(number, change),
        }
    }

    /// Like `change`, but checks that `index` still exists: in a damaged tree, a node may be its own descendant.
    fn change_at<T>(&mut self, id: NodeId, index: usize, edit: impl FnOnce(&mut TreeNode) -> T) -> Result<T> {
        self.change(id, |node| (index < node.len()).then(|| edit(node)))?.ok_or_else(|| self.nodes.damaged())
    }

    fn count_removed(&mut self, items: u64) -> Result<()> {
        self.root.len = self.root.len.checked_sub(items).ok_or_else(|| self.nodes.damaged())?;
        Ok(())
    }

    /// Finds the leaf where a key belongs, and leaves the way to it in `path`.
    #[inline]
    fn descend(&mut self, key: &[u8]) -> Result<NodeId> {
        if self.root.height == 0 {
            return Ok(None);
        }
        let first_child = self.root.node.get(0).map_or(0, child);
        let valid_for = Some((self.nodes.owner, first_child, self.root.height, self.nodes.shape_version));
        if self.path.valid_for == valid_for {
            let is_last = self.path.is_last();
            if self.read(self.path.leaf, |leaf| leaf.spans(key, !is_last))? {
                return Ok(self.path.leaf);
            }
        }
        self.path.valid_for = None;
        self.path.steps.clear();
        let mut id = None;
        for _ in 0..self.root.height {
            let taken = self.read(id, |node| {
                let index = node.search(1, key).unwrap_or_else(|after| after.wrapping_sub(1));
                let item = node.get(index)?;
                Some((PathStep { id, index, children: node.len(), oldest_ms: item.stamp_ms }, child(item)))
            })?;
            let (step, number) = taken.ok_or_else(|| self.nodes.damaged())?;
            self.path.steps.push(step);
            id = Some(number);
        }
        (self.path.leaf, self.path.valid_for) = (id, valid_for);
        Ok(id)
    }

    /// Moves a large root's items into a child, since the root is rewritten whenever anything of its key changes.
    #[inline]
    fn push_root_down(&mut self) -> Result<()> {
        let TreeRoot { node, height, oldest_ms, .. } = self.root;
        if node.size() > self.nodes.leaf_bytes / 2 && (*height == 0 || node.len() > 2) {
            let value = &self.nodes.add(std::mem::take(node))?.to_le_bytes();
            node.splice(0..0, Some(Item { key: &[], value, stamp_ms: *oldest_ms }));
            *height += 1;
        }
        Ok(())
    }

    fn pull_root_up(&mut self) -> Result<()> {
        let (TreeRoot { node, height, .. }, limit) = (&mut *self.root, self.nodes.leaf_bytes / 4);
        while *height > 0 && node.len() == 1 {
            let (number, is_branch) = (child(node.item(0)), *height > 1);
            if !self.nodes.read(number, |only| only.size() <= limit || is_branch && only.len() == 1)? {
                break;
            }
            (*node, *height) = (self.nodes.take(number)?, *height - 1);
        }
        if node.is_empty() {
            *height = 0;
        }
        Ok(())
    }
}

#[inline]
fn child(item: Item) -> u64 {
    item.value.first_chunk().map_or(0, |number| u64::from_le_bytes(*number))
}

/// Splits the end off a node that has grown past `limit`, leaving both halves with `least` items or more.
#[inline]
fn split(node: &mut TreeNode, at_the_end: bool, limit: usize, least: usize) -> Option<TreeNode> {
    (node.size() > limit && node.len() >= 2 * least).then(|| {
        // A tree that grows at its end leaves its nodes full, since nothing will go between their items.
        let at = if at_the_end { node.len() } else { node.middle() };
        node.split_off(at.clamp(least, node.len() - least))
    })
}
