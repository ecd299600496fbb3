//! One operator's collections on one worker. They serve one key at a time, between `enter` and `leave`.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::catalog::{Catalog, CollectionKind, Declaration, HandleId};
use super::node_store::NodeStore;
use super::open::OpenCollection;
use super::trees::Trees;
use crate::error::{Cause, Error, Result};
use crate::key::KeyHash;
use crate::state::storage::StoreContext;
use crate::state::storage::snapshot::{CollectionsSnapshot, HandleSnapshot};
use crate::state::store::{Directory, TreeNode, TreeRoot, read_node};
use crate::time::{EventTime, WallClock};

/// Clones share one store. That lets an iterator go on while its callback writes outputs and other state.
#[derive(Clone)]
pub(crate) struct CollectionStore(Rc<RefCell<Inner>>);

pub(super) struct Inner {
    pub(super) catalog: Catalog,
    pub(super) trees: Trees,
    pub(super) clock: Arc<dyn WallClock>,
    pub(super) event_time: EventTime,
    /// No later callback has an earlier event time, so what has expired by this time can be removed.
    pub(super) expired_to: EventTime,
    /// How many items have got a TTL stamp since expiry last ran. Expiry sizes its work by this, to keep up.
    pub(super) stamped: usize,
    /// Whether a collection of the current key has been opened, or has failed.
    was_opened: bool,
    /// Set during a query, whose reads neither renew nor remove items.
    pub(super) is_read_only: bool,
    /// This and `value` are reused buffers for the item being encoded.
    pub(super) key: Vec<u8>,
    pub(super) value: Vec<u8>,
}

impl CollectionStore {
    /// Restores the key groups `groups`. Each snapshot comes with the key groups that it covers.
    pub(crate) fn restore(
        declarations: Vec<Declaration>,
        clock: Arc<dyn WallClock>,
        context: StoreContext,
        groups: Range<usize>,
        snapshots: &[(&Range<usize>, &CollectionsSnapshot)],
        may_drop: bool,
    ) -> Result<Self, Error> {
        let handles: Vec<_> = snapshots.iter().flat_map(|(_, snapshot)| &snapshot.handles).collect();
        let catalog = Catalog::restore(declarations, &handles, may_drop)?;
        let nodes = NodeStore::restore(context, groups, snapshots)?;
        Ok(Self(Rc::new(RefCell::new(Inner {
            catalog,
            trees: Trees::new(nodes),
            clock,
            event_time: EventTime::MIN,
            expired_to: EventTime::MIN,
            stamped: 0,
            was_opened: false,
            is_read_only: false,
            key: Vec::new(),
            value: Vec::new(),
        }))))
    }

    /// Returns `None` if there are no handles. Every key must have been through `drop_unclaimed` first.
    pub(crate) fn snapshot(&self) -> Result<Option<CollectionsSnapshot>> {
        let Inner { catalog, trees: Trees { nodes, .. }, .. } = &mut *self.0.borrow_mut();
        catalog.has_dropped = false;
        let (handles, last_number) = (catalog.stored(), nodes.last_number);
        let snapshot = CollectionsSnapshot { handles, nodes: nodes.snapshot()?, last_number };
        Ok(Some(snapshot).filter(|snapshot| !snapshot.handles.is_empty()))
    }

    pub(crate) fn handles(&self) -> Vec<HandleSnapshot> {
        self.0.borrow().catalog.stored()
    }

    /// Copies a node for an observer, without loading it if it is cold.
    pub(crate) fn copy_node(&self, owner: KeyHash, number: u64) -> Result<TreeNode> {
        read_node(owner, number, |hash| self.0.borrow().trees.nodes.store.entry(hash))
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.0.borrow().catalog.handles.is_empty() && !self.has_unclaimed()
    }

    pub(crate) fn has_unclaimed(&self) -> bool {
        self.0.borrow().catalog.has_dropped
    }

    /// Makes a key the current one, and borrows its directory until `leave`.
    #[inline]
    pub(crate) fn enter(
        &self,
        owner: KeyHash,
        directory: &mut Option<Box<Directory>>,
        now: EventTime,
        expired_to: EventTime,
    ) {
        let inner = &mut *self.0.borrow_mut();
        (inner.trees.nodes.owner, inner.was_opened) = (owner, false);
        (inner.event_time, inner.expired_to) = (now.max(expired_to), expired_to);
        if let Some(directory) = directory {
            std::mem::swap(directory, &mut inner.trees.directory);
        }
    }

    /// Gives the directory back, and returns the key's next TTL expiry in event time and in processing time.
    #[inline]
    pub(crate) fn leave(&self, directory: &mut Option<Box<Directory>>) -> [Option<i64>; 2] {
        let Inner { catalog, trees, .. } = &mut *self.0.borrow_mut();
        let mut expiries = [None; 2];
        for root in trees.directory.roots.iter().take_while(|_| catalog.has_ttl) {
            if let Some(ttl) = catalog.ttl_of(root.address.1) {
                let earliest = &mut expiries[usize::from(!ttl.by_event_time)];
                *earliest = ttl.removal_ms(root).into_iter().chain(*earliest).min();
            }
        }
        match trees.directory.roots.is_empty() {
            true => *directory = None,
            false => std::mem::swap(directory.get_or_insert_default(), &mut trees.directory),
        }
        expiries
    }

    /// Refuses all changes while `look` runs, and forgets any error that it leaves.
    pub(crate) fn read_only(&self, look: impl FnOnce()) {
        self.0.borrow_mut().is_read_only = true;
        look();
        let inner = &mut *self.0.borrow_mut();
        (inner.is_read_only, inner.trees.nodes.failure) = (false, None);
    }

    /// Opens one of the current key's collections.
    #[inline]
    pub(crate) fn open(&self, identity: HandleId, window: Option<i64>) -> Result<OpenCollection<'_>> {
        let mut inner = self.0.borrow_mut();
        inner.was_opened = true;
        OpenCollection::new(inner, identity, window)
    }

    /// Whether anything has been opened since `enter`. If not, a key with no directory needs no `leave`.
    #[inline]
    pub(crate) fn was_opened(&self) -> bool {
        self.0.borrow().was_opened
    }

    /// Records an error that can't be returned at once, for `end_callback` to return.
    #[cold]
    pub(crate) fn fail(&self, cause: Cause) {
        let inner = &mut *self.0.borrow_mut();
        inner.trees.nodes.failure.get_or_insert(cause);
        inner.was_opened = true;
    }

    /// Returns any state error of the callback that has just ended, even one that the callback ignored.
    #[inline]
    pub(crate) fn end_callback(&self) -> Result<()> {
        let trees = &mut self.0.borrow_mut().trees;
        trees.nodes.failure.take().map_or_else(|| trees.drop_detached(), Err)
    }

    /// Whether the current key has any item that has not expired.
    pub(crate) fn has_live_item(&self) -> Result<bool> {
        let collections: Vec<_> = {
            let Inner { catalog, trees, .. } = &*self.0.borrow();
            let identity =
                |root: &TreeRoot| Some((catalog.by_number(root.address.1)?.identity, root.address.0));
            trees.directory.roots.iter().filter_map(identity).collect()
        };
        for (identity, window) in collections {
            if self.open(identity, window)?.len()? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Removes the current key's items that have expired by `now_ms` on one clock, a leaf for each unit of `budget`.
    pub(crate) fn expire(&self, by_event_time: bool, now_ms: i64, budget: &mut usize) -> Result<()> {
        let Inner { catalog, trees, .. } = &mut *self.0.borrow_mut();
        for index in (0..trees.directory.roots.len()).rev() {
            let ttl = catalog.ttl_of(trees.directory.roots[index].address.1);
            let on_this_clock = ttl.filter(|ttl| ttl.by_event_time == by_event_time);
            if let Some(cutoff_ms) = on_this_clock.and_then(|ttl| ttl.cutoff_ms(now_ms)) {
                trees.expire(index, cutoff_ms, budget)?;
            }
        }
        Ok(())
    }

    pub(crate) fn take_stamped(&self) -> usize {
        std::mem::take(&mut self.0.borrow_mut().stamped)
    }

    /// Removes what the current key has of handles that are no longer declared.
    pub(crate) fn drop_unclaimed(&self) -> Result<()> {
        let Inner { catalog, trees, .. } = &mut *self.0.borrow_mut();
        for index in (0..trees.directory.roots.len()).rev() {
            if catalog.by_number(trees.directory.roots[index].address.1).is_none() {
                trees.clear_all(index..index + 1)?;
            }
        }
        Ok(())
    }

    pub(crate) fn drop_window(&self, window: i64) -> Result<()> {
        let trees = &mut self.0.borrow_mut().trees;
        trees.clear_all(trees.of_window(window))
    }

    /// Merges one window's state into another's. Where both have a handle's state, lists are joined and otherwise
    /// `into`'s is kept.
    pub(crate) fn merge_windows(&self, into: i64, from: i64) -> Result<()> {
        let Inner { catalog, trees, .. } = &mut *self.0.borrow_mut();
        if into == from {
            return Err(trees.nodes.damaged());
        }
        while let Some(theirs) = trees.of_window(from).next() {
            let handle = trees.directory.roots[theirs].address.1;
            let len = |index: usize| trees.directory.roots[index].len;
            let is_list =
                catalog.by_number(handle).is_some_and(|declared| declared.kind == CollectionKind::List);
            match trees.directory.find((Some(into), handle)) {
                Err(_) => trees.readdress(theirs, (Some(into), handle)),
                // Moving the shorter list keeps a run of merges from taking quadratic time.
                Ok(ours) if is_list && len(ours) < len(theirs) => trees.move_items(ours, theirs)?,
                Ok(ours) if is_list => trees.move_items(theirs, ours)?,
                Ok(_) => trees.clear_all(theirs..theirs + 1)?,
            }
        }
        Ok(())
    }

    /// The memory of the nodes: what spilling would free, and what it would not.
    pub(crate) fn memory_bytes(&self) -> (usize, usize) {
        let store = &self.0.borrow().trees.nodes.store;
        (store.hot_bytes(), store.index_bytes())
    }

    /// Sets how much of the memory budget the operator uses for other things.
    pub(crate) fn reserve(&self, bytes: usize) {
        self.0.borrow_mut().trees.nodes.store.reserved_bytes = bytes;
    }

    /// Does a bounded amount of compaction. Returns whether there may be more.
    pub(crate) fn compact(&self) -> Result<bool> {
        self.0.borrow_mut().trees.nodes.store.compact()
    }
}
