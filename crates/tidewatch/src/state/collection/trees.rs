//! All the trees of the current key.

use std::cell::Cell;
use std::ops::Range;
use std::rc::{Rc, Weak};

use super::TreeCursor;
use super::node_store::NodeStore;
use super::tree::{Tree, TreePath};
use crate::error::Result;
use crate::state::store::{Directory, Item, TreeAddress, TreeRoot};

/// Handle numbers from here on mark *detached* trees: those that were cleared while an iterator still reads them.
const FIRST_DETACHED: u32 = 1 << 31;

pub(super) struct Trees {
    pub(super) directory: Box<Directory>,
    pub(super) nodes: NodeStore,
    /// Counts changes. After any of them, a cursor must search for its position again.
    pub(super) version: u64,
    path: TreePath,
    /// The addresses of the trees that this callback's cursors are reading.
    readers: Vec<Weak<Cell<TreeAddress>>>,
    detached: Vec<TreeAddress>,
}

impl Trees {
    pub(super) fn new(nodes: NodeStore) -> Self {
        let (readers, detached) = (Vec::new(), Vec::new());
        Self { directory: Box::default(), nodes, version: 0, path: TreePath::default(), readers, detached }
    }

    #[inline]
    pub(super) fn tree(&mut self, index: usize) -> Tree<'_> {
        Tree { root: &mut self.directory.roots[index], nodes: &mut self.nodes, path: &mut self.path }
    }

    /// Changes a tree, and removes it from the directory if that empties it.
    #[inline]
    pub(super) fn change(&mut self, index: usize, edit: impl FnOnce(&mut Tree) -> Result<()>) -> Result<()> {
        self.version += 1;
        let result = edit(&mut self.tree(index));
        if self.directory.roots[index].len == 0 {
            self.directory.roots.remove(index);
        }
        result
    }

    /// Removes a tree's items that are stamped at or before an instant, from a leaf for each unit of `budget`.
    pub(super) fn expire(&mut self, index: usize, cutoff_ms: i64, budget: &mut usize) -> Result<()> {
        if self.directory.roots[index].oldest_ms > cutoff_ms || *budget == 0 {
            return Ok(());
        }
        self.change(index, |tree| tree.expire(cutoff_ms, budget))
    }

    /// Registers a cursor, so that it can go on reading its tree if that is cleared.
    pub(super) fn register(&mut self, address: TreeAddress, mut cursor: TreeCursor) -> TreeCursor {
        self.readers.retain(|reader| reader.strong_count() > 0);
        self.readers.push(Rc::downgrade(cursor.address.insert(Rc::new(Cell::new(address)))));
        cursor
    }

    /// Empties a collection. If a cursor is reading it, its tree is only detached until `drop_detached`.
    pub(super) fn clear(&mut self, address: TreeAddress) -> Result<()> {
        let Ok(index) = self.directory.find(address) else { return Ok(()) };
        let readers = Vec::from_iter(self.readers_of(address));
        if readers.is_empty() {
            return self.clear_all(index..index + 1);
        }
        let elsewhere = (None, self.detached.last().map_or(FIRST_DETACHED, |last| last.1 + 1));
        readers.iter().for_each(|reader| reader.set(elsewhere));
        self.detached.push(elsewhere);
        self.readdress(index, elsewhere);
        Ok(())
    }

    /// Removes the detached trees that no cursor reads any more.
    #[inline]
    pub(super) fn drop_detached(&mut self) -> Result<()> {
        for index in (0..self.detached.len()).rev() {
            if self.readers_of(self.detached[index]).next().is_none() {
                let address = self.detached.remove(index);
                self.clear(address)?;
            }
        }
        Ok(())
    }

    fn readers_of(&self, address: TreeAddress) -> impl Iterator<Item = Rc<Cell<TreeAddress>>> {
        self.readers.iter().filter_map(Weak::upgrade).filter(move |reader| reader.get() == address)
    }

    pub(super) fn readdress(&mut self, index: usize, address: TreeAddress) {
        if let Some(root) = self.directory.roots.remove(index) {
            let index = self.directory.find_or_add(address);
            self.directory.roots[index] = TreeRoot { address, ..root };
        }
    }

    pub(super) fn clear_all(&mut self, indexes: Range<usize>) -> Result<()> {
        indexes.rev().try_for_each(|index| self.change(index, |tree| tree.clear()))
    }

    pub(super) fn of_window(&self, window: i64) -> Range<usize> {
        let end = |address| self.directory.find(address).unwrap_or_else(|index| index);
        end((Some(window), 0))..end((Some(window), u32::MAX))
    }

    pub(super) fn move_items(&mut self, from: usize, to: usize) -> Result<()> {
        let (mut cursor, mut value) = (TreeCursor::default(), Vec::new());
        while let Some(stamp_ms) = cursor.next(self, from, |item| {
            item.value.clone_into(&mut value);
            item.stamp_ms
        })? {
            let mut tree = self.tree(to);
            let key = &next_position(tree.root, Vec::new());
            tree.put(Item { key, value: &value, stamp_ms })?;
        }
        self.change(from, |tree| tree.clear())
    }
}

/// Appends the next position in a list to `key`.
#[inline]
pub(super) fn next_position(root: &mut TreeRoot, key: Vec<u8>) -> Vec<u8> {
    root.appended += 1;
    position(root.appended - 1, key)
}

/// Appends a list position to `key`: its length and then its bytes, so that keys sort as the numbers do.
#[inline]
pub(super) fn position(number: u64, mut key: Vec<u8>) -> Vec<u8> {
    let digits = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
    key.push(digits.len() as u8);
    key.extend_from_slice(digits);
    key
}
