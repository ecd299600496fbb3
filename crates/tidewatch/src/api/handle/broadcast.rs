//! A map of which every worker has a copy.

use super::{Items, MapState, ReadsBroadcast, StateHandle, States, WritesBroadcast, copyable};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::state::collection::Codec;

/// A map that a [broadcast](crate::Stream::broadcast) input fills, and that all keys and records can read.
///
/// It is used as [`MapState`] is, but only `process_broadcast_element` can change it. Every worker has its own copy and
/// gets the broadcast records in the same order, so the copies agree if the changes depend on those records alone.
pub struct BroadcastState<K, V>(MapState<K, V>);

copyable!(BroadcastState<K, V>);

impl<K: 'static, V: 'static> BroadcastState<K, V> {
    /// A handle to the broadcast state with this name.
    pub const fn new(name: &'static str) -> Self
    where
        K: Key,
        V: Data,
    {
        Self(MapState::new(name))
    }

    /// A handle whose keys or values are stored by a codec of your own. Equal keys must have equal bytes.
    pub const fn with_codecs(name: &'static str, keys: Codec<K>, values: Codec<V>) -> Self {
        Self(MapState::with_codecs(name, keys, values))
    }

    /// A copy of the value for `key`.
    pub fn get<'a>(&self, cx: &impl ReadsBroadcast<'a>, key: &K) -> Result<Option<V>> {
        self.0.get(&cx.broadcast_scope()?, key)
    }

    /// Whether the map has an entry for `key`.
    pub fn contains_key<'a>(&self, cx: &impl ReadsBroadcast<'a>, key: &K) -> Result<bool> {
        self.0.contains_key(&cx.broadcast_scope()?, key)
    }

    /// Iterates over the entries, in the order of their encoded keys.
    pub fn iter<'a>(&self, cx: &impl ReadsBroadcast<'a>) -> Result<Items<'a, (K, V)>> {
        self.0.iter(&cx.broadcast_scope()?)
    }

    /// The number of entries.
    pub fn len<'a>(&self, cx: &impl ReadsBroadcast<'a>) -> Result<usize> {
        self.0.len(&cx.broadcast_scope()?)
    }

    /// Whether the map has no entries.
    pub fn is_empty<'a>(&self, cx: &impl ReadsBroadcast<'a>) -> Result<bool> {
        self.0.is_empty(&cx.broadcast_scope()?)
    }

    /// Adds or replaces an entry.
    pub fn insert<'a>(&self, cx: &impl WritesBroadcast<'a>, key: &K, value: &V) -> Result<()> {
        self.0.insert(&cx.broadcast_scope()?, key, value)
    }

    /// Removes an entry and returns its value.
    pub fn remove<'a>(&self, cx: &impl WritesBroadcast<'a>, key: &K) -> Result<Option<V>> {
        self.0.remove(&cx.broadcast_scope()?, key)
    }

    /// Removes every entry.
    pub fn clear<'a>(&self, cx: &impl WritesBroadcast<'a>) -> Result<()> {
        self.0.clear(&cx.broadcast_scope()?)
    }
}

impl<K: 'static, V: 'static> StateHandle for BroadcastState<K, V> {
    fn declare_in(&self, states: &mut States) {
        states.broadcast.push(self.0.declaration());
    }
}
