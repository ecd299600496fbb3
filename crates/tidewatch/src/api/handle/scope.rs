//! Whose state a handle means.

use std::marker::PhantomData;

use crate::error::Result;
use crate::state::collection::{CollectionStore, Identity, Open};

/// A context that has a key, whose state the handles read and write. It is good for one callback, `'a`.
#[diagnostic::on_unimplemented(message = "`{Self}` has no key, so it has no keyed state")]
pub trait HasState<'a>: Lend<'a> {}

/// A context in which [`BroadcastState`](super::BroadcastState) can be read.
pub trait ReadsBroadcast<'a> {
    #[doc(hidden)]
    fn broadcast_scope(&self) -> Result<Scope<'a>>;
}

/// A context in which [`BroadcastState`](super::BroadcastState) can be changed: that of a broadcast record.
#[diagnostic::on_unimplemented(message = "broadcast state is read-only outside `process_broadcast_element`")]
pub trait WritesBroadcast<'a>: ReadsBroadcast<'a> {}

pub trait Lend<'a> {
    fn scope(&self) -> Scope<'a>;
}

#[derive(Clone)]
pub struct Scope<'a> {
    pub(crate) collections: CollectionStore,
    pub(crate) window: Option<i64>,
    callback: PhantomData<&'a ()>,
}

impl Scope<'_> {
    #[inline]
    pub(crate) fn new(collections: &CollectionStore, window: Option<i64>) -> Self {
        Self { collections: collections.clone(), window, callback: PhantomData }
    }

    #[inline]
    pub(super) fn open(&self, identity: Identity) -> Result<Open<'_>> {
        self.collections.open(identity, self.window)
    }
}

/// The state of one key, or of one of its windows. A handle takes it in place of a context.
pub struct StateScope<'a>(pub(crate) Scope<'a>);

impl<'a> HasState<'a> for StateScope<'a> {}

impl<'a> Lend<'a> for StateScope<'a> {
    #[inline]
    fn scope(&self) -> Scope<'a> {
        self.0.clone()
    }
}
