//! A list for each key.

use std::borrow::Borrow;

use super::{Descriptor, HasState, Items, StateHandle, States, copyable};
use crate::codec::Data;
use crate::error::Result;
use crate::state::collection::{Codec, CollectionKind, Ttl};

/// A list for each key, which may be larger than memory. Appending neither reads nor rewrites the earlier items.
///
/// It is used as [`ValueState`](super::ValueState) is.
pub struct ListState<T> {
    descriptor: Descriptor,
    codec: Codec<T>,
}

copyable!(ListState<T>);

impl<T: 'static> ListState<T> {
    /// A handle to the list with this name.
    pub const fn new(name: &'static str) -> Self
    where
        T: Data,
    {
        Self::with_codec(name, Codec::serde())
    }

    /// A handle whose items are stored by a codec of your own.
    pub const fn with_codec(name: &'static str, codec: Codec<T>) -> Self {
        Self { descriptor: Descriptor::new(name), codec }
    }

    /// Gives each item its own time to live.
    #[must_use]
    pub const fn with_ttl(mut self, ttl: Ttl) -> Self {
        self.descriptor.ttl = Some(ttl);
        self
    }

    /// Appends an item.
    pub fn push<'a>(&self, cx: &impl HasState<'a>, item: &T) -> Result<()> {
        cx.scope().open(self.descriptor.id::<Self>())?.append(&self.codec, item)
    }

    /// Appends several items.
    pub fn extend<'a>(
        &self,
        cx: &impl HasState<'a>,
        items: impl IntoIterator<Item: Borrow<T>>,
    ) -> Result<()> {
        items.into_iter().try_for_each(|item| self.push(cx, item.borrow()))
    }

    /// Replaces the whole list with `items`.
    pub fn replace<'a>(&self, cx: &impl HasState<'a>, items: &[T]) -> Result<()> {
        self.clear(cx).and_then(|()| self.extend(cx, items))
    }

    /// Iterates over the items that the list has now, oldest first.
    pub fn iter<'a>(&self, cx: &impl HasState<'a>) -> Result<Items<'a, T>> {
        let (scope, id) = (cx.scope(), self.descriptor.id::<Self>());
        let cursor = scope.open(id)?.list_cursor()?;
        let decode = self.codec.decode;
        Ok(Items { scope, id, cursor: Some(cursor), decode: Box::new(move |_, value| decode(value)) })
    }

    /// The number of items. Counting renews no item's time to live.
    pub fn len<'a>(&self, cx: &impl HasState<'a>) -> Result<usize> {
        cx.scope().open(self.descriptor.id::<Self>())?.len()
    }

    /// Whether the list has no items.
    pub fn is_empty<'a>(&self, cx: &impl HasState<'a>) -> Result<bool> {
        Ok(self.len(cx)? == 0)
    }

    /// Removes every item.
    pub fn clear<'a>(&self, cx: &impl HasState<'a>) -> Result<()> {
        cx.scope().open(self.descriptor.id::<Self>())?.clear()
    }
}

impl<T: 'static> StateHandle for ListState<T> {
    fn declare_in(&self, states: &mut States) {
        states.keyed.push(self.descriptor.declaration::<Self, T>(CollectionKind::List, self.codec));
    }
}
