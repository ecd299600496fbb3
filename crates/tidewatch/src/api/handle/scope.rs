//! How a handle finds the state of the current key, window or broadcast in a callback's context.

use std::marker::PhantomData;

use crate::error::Result;
use crate::state::collection::{CollectionStore, HandleId, OpenCollection};

/// A context that has a key, whose state the handles read and write. `'a` is the callback's lifetime.
///
/// This trait is sealed: only this crate's contexts implement it.
#[diagnostic::on_unimplemented(message = "`{Self}` has no key, so it has no keyed state")]
pub trait HasState<'a>: KeyedScope<'a> {}

/// A context in which [`BroadcastState`](super::BroadcastState) can be read. This trait is sealed.
pub trait ReadsBroadcast<'a>: BroadcastScope<'a> {}

/// A context in which [`BroadcastState`](super::BroadcastState) can be changed: that of a broadcast record.
#[diagnostic::on_unimplemented(message = "broadcast state is read-only outside `process_broadcast_element`")]
pub trait WritesBroadcast<'a>: ReadsBroadcast<'a> {}

/// Seals [`HasState`], since it is not exported.
pub trait KeyedScope<'a> {
    fn scope(&self) -> StateScope<'a>;
}

/// Seals [`ReadsBroadcast`], since it is not exported.
pub trait BroadcastScope<'a> {
    fn broadcast_scope(&self) -> Result<StateScope<'a>>;
}

/// The state of one key, or of one of its windows. A handle takes it in place of a context.
pub struct StateScope<'a> {
    pub(super) collections: CollectionStore,
    window: Option<i64>,
    /// Ends the scope with its callback, after which the store is on another key.
    callback: PhantomData<&'a ()>,
}

impl StateScope<'_> {
    #[inline]
    pub(crate) fn new(collections: &CollectionStore, window: Option<i64>) -> Self {
        Self { collections: collections.clone(), window, callback: PhantomData }
    }

    /// Returns any error that an iterator or a write could not.
    pub(crate) fn check(&self) -> Result<()> {
        self.collections.end_callback()
    }

    #[inline]
    pub(super) fn open(&self, id: HandleId) -> Result<OpenCollection<'_>> {
        self.collections.open(id, self.window)
    }
}

impl<'a> HasState<'a> for StateScope<'a> {}

impl<'a> KeyedScope<'a> for StateScope<'a> {
    #[inline]
    fn scope(&self) -> Self {
        Self::new(&self.collections, self.window)
    }
}
