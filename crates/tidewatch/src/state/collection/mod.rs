//! The storage behind `ValueState`, `ListState` and `MapState`, with their time to live (TTL).
//!
//! A value, a list and a map are all a B-tree of encoded items. Its root is kept with the key. Its other nodes are
//! entries of a second store, so each spills and is checkpointed by itself, and a change writes only its own leaf.

mod catalog;
mod codec;
mod cursor;
mod node_store;
mod open;
mod store;
mod tree;
mod trees;
mod ttl;

pub(crate) use self::store::CollectionStore;
pub(crate) use catalog::{CollectionKind, Declaration, HandleId};
pub use codec::Codec;
pub(crate) use cursor::TreeCursor;
pub(crate) use open::OpenCollection;
pub use ttl::Ttl;

#[cfg(test)]
mod tests;
