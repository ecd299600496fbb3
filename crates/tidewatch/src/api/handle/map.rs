//! A map for each key.

use super::{Descriptor, HasState, Items, StateHandle, States, copyable};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::state::collection::{Codec, CollectionKind, Declaration, Ttl};

/// A map for each key, which may be larger than memory. Touching one entry neither reads nor rewrites the others.
///
/// It is used as [`ValueState`](super::ValueState) is. Entries are in the order of their encoded keys, which is the same
/// in every run. For integers and instants that are not negative, and tuples of them, that is ascending.
pub struct MapState<K, V> {
    descriptor: Descriptor,
    keys: Codec<K>,
    values: Codec<V>,
}

copyable!(MapState<K, V>);

impl<K: 'static, V: 'static> MapState<K, V> {
    /// A handle to the map with this name.
    pub const fn new(name: &'static str) -> Self
    where
        K: Key,
        V: Data,
    {
        Self::with_codecs(name, Codec::serde(), Codec::serde())
    }

    /// A handle whose keys or values are stored by a codec of your own. Equal keys must have equal bytes.
    pub const fn with_codecs(name: &'static str, keys: Codec<K>, values: Codec<V>) -> Self {
        Self { descriptor: Descriptor::new(name), keys, values }
    }

    /// Gives each entry its own time to live.
    #[must_use]
    pub const fn with_ttl(mut self, ttl: Ttl) -> Self {
        self.descriptor.ttl = Some(ttl);
        self
    }

    /// A copy of the value for `key`. To change the value, `insert` it again.
    pub fn get<'a>(&self, cx: &impl HasState<'a>, key: &K) -> Result<Option<V>> {
        cx.scope().open(self.descriptor.id::<Self>())?.at(&self.keys, key)?.get(self.values.decode)
    }

    /// Whether the map has an entry for `key`. For the entry's time to live, this counts as a read.
    pub fn contains_key<'a>(&self, cx: &impl HasState<'a>, key: &K) -> Result<bool> {
        let found = cx.scope().open(self.descriptor.id::<Self>())?.at(&self.keys, key)?.get(|_| Ok(()))?;
        Ok(found.is_some())
    }

    /// Adds or replaces an entry.
    pub fn insert<'a>(&self, cx: &impl HasState<'a>, key: &K, value: &V) -> Result<()> {
        cx.scope().open(self.descriptor.id::<Self>())?.at_new(&self.keys, key)?.put(&self.values, value)
    }

    /// Removes an entry and returns its value.
    pub fn remove<'a>(&self, cx: &impl HasState<'a>, key: &K) -> Result<Option<V>> {
        let scope = cx.scope();
        let mut entry = scope.open(self.descriptor.id::<Self>())?.at(&self.keys, key)?;
        entry.get(self.values.decode).and_then(|value| entry.remove().map(|()| value))
    }

    /// Iterates over the entries. The loop may remove or add some, and meets those that it adds further on.
    pub fn iter<'a>(&self, cx: &impl HasState<'a>) -> Result<Items<'a, (K, V)>> {
        let (scope, id) = (cx.scope(), self.descriptor.id::<Self>());
        let (keys, values) = (self.keys, self.values);
        let cursor = scope.open(id)?.cursor()?;
        let decode = move |key: &[u8], value: &[u8]| Ok(((keys.decode)(key)?, (values.decode)(value)?));
        Ok(Items { scope, id, cursor: Some(cursor), decode: Box::new(decode) })
    }

    /// The number of entries. Counting renews no entry's time to live.
    pub fn len<'a>(&self, cx: &impl HasState<'a>) -> Result<usize> {
        cx.scope().open(self.descriptor.id::<Self>())?.len()
    }

    /// Whether the map has no entries.
    pub fn is_empty<'a>(&self, cx: &impl HasState<'a>) -> Result<bool> {
        Ok(self.len(cx)? == 0)
    }

    /// Removes every entry.
    pub fn clear<'a>(&self, cx: &impl HasState<'a>) -> Result<()> {
        cx.scope().open(self.descriptor.id::<Self>())?.clear()
    }

    pub(super) fn declaration(&self) -> Declaration {
        Declaration::new(self.descriptor.id::<Self>(), CollectionKind::Map, self.keys, self.values)
    }
}

impl<K: 'static, V: 'static> StateHandle for MapState<K, V> {
    fn declare_in(&self, states: &mut States) {
        states.keyed.push(self.declaration());
    }
}
