//! Iteration over a tree in key order.

use std::cell::Cell;
use std::rc::Rc;

use super::tree::NodeId;
use super::trees::Trees;
use crate::error::Result;
use crate::state::store::{Item, TreeAddress};

/// A position among a tree's keys. It remembers a key, so it stays valid while the tree changes.
#[derive(Default)]
pub(crate) struct TreeCursor {
    from: Vec<u8>,
    before: Option<Vec<u8>>,
    /// The trees' version when `from` was last found, with its leaf and index then. This saves a search.
    known: Option<(u64, NodeId, usize)>,
    /// The tree's address. Clearing the collection moves the tree and updates this, so that iteration can go on.
    pub(super) address: Option<Rc<Cell<TreeAddress>>>,
}

impl TreeCursor {
    pub(crate) fn between(from: Vec<u8>, before: Option<Vec<u8>>) -> Self {
        Self { from, before, known: None, address: None }
    }

    /// Reads the next item of the tree whose root is at `root` in the directory.
    #[inline]
    pub(super) fn next<T>(
        &mut self,
        trees: &mut Trees,
        root: usize,
        read: impl FnOnce(Item) -> T,
    ) -> Result<Option<T>> {
        let (version, mut tree) = (trees.version, trees.tree(root));
        let known = self.known.take().filter(|known| known.0 == version).map(|known| (known.1, known.2));
        let position = if known.is_some() { known } else { tree.seek(&self.from)? };
        let Some((leaf, index)) = position else { return Ok(None) };
        let found = tree.read(leaf, |node| {
            // In a damaged tree, items that are out of order could lead back to each other for ever.
            let item = node.get(index).filter(|item| item.key >= &self.from[..])?;
            Some(self.before.as_deref().is_none_or(|before| item.key < before).then(|| {
                // Appending a zero byte gives the lowest key above this one.
                item.key.clone_into(&mut self.from);
                self.from.push(0);
                self.known = (index + 1 < node.len()).then_some((version, leaf, index + 1));
                read(item)
            }))
        })?;
        found.ok_or_else(|| tree.nodes.damaged())
    }
}
