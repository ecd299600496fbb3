//! Operations on one collection of the current key. They apply its codecs and its TTL to its tree.

use std::cell::RefMut;

use super::catalog::HandleId;
use super::store::Inner;
use super::trees::{Trees, next_position, position};
use super::{Codec, TreeCursor};
use crate::error::Result;
use crate::state::store::{Item, TreeAddress, UNSTAMPED};

/// This limit keeps every node's offsets within 32 bits.
const MAX_ITEM_BYTES: usize = 256 << 20;

/// A collection during one operation. `at` selects the item that the other methods mean; by default, the empty key's.
pub(crate) struct OpenCollection<'a> {
    inner: RefMut<'a, Inner>,
    handle: usize,
    address: TreeAddress,
    expiry: Expiry,
}

/// A collection's TTL, evaluated at the moment of one operation.
#[derive(Clone, Copy)]
struct Expiry {
    now_ms: i64,
    cutoff_ms: Option<i64>,
    renewed_on_read: bool,
}

impl Expiry {
    const NEVER: Self = Self { now_ms: UNSTAMPED, cutoff_ms: None, renewed_on_read: false };

    #[inline]
    fn is_alive(self, stamp_ms: i64) -> bool {
        Some(stamp_ms) > self.cutoff_ms
    }

    #[inline]
    fn is_renewed(self, stamp_ms: i64) -> bool {
        self.renewed_on_read && (stamp_ms < self.now_ms || stamp_ms == UNSTAMPED)
    }

    /// Reads an item unless it has expired, and says whether that renews it. If so, `copy` gets the value to rewrite.
    #[inline]
    fn read<T>(self, item: Item, copy: &mut Vec<u8>, read: impl FnOnce(Item) -> T) -> Option<(T, bool)> {
        let renewed = self.is_renewed(item.stamp_ms);
        if renewed {
            item.value.clone_into(copy);
        }
        self.is_alive(item.stamp_ms).then(|| (read(item), renewed))
    }
}

impl<'a> OpenCollection<'a> {
    #[inline]
    pub(super) fn new(mut inner: RefMut<'a, Inner>, identity: HandleId, window: Option<i64>) -> Result<Self> {
        let handle = inner.catalog.index_of(identity)?;
        let expiry = identity.ttl.map_or(Expiry::NEVER, |ttl| {
            let now_ms = match ttl.by_event_time {
                true => inner.event_time.unix_millis(),
                false => inner.clock.now().unix_millis(),
            };
            let (cutoff_ms, renewed_on_read) =
                (ttl.cutoff_ms(now_ms), ttl.renewed_on_read && !inner.is_read_only);
            Expiry { now_ms: now_ms.min(UNSTAMPED - 1), cutoff_ms, renewed_on_read }
        });
        inner.key.clear();
        Ok(Self { address: (window, inner.catalog.handles[handle].number), inner, handle, expiry })
    }

    #[inline]
    pub(crate) fn at<K>(mut self, codec: &Codec<K>, key: &K) -> Result<Self> {
        (codec.encode)(key, &mut self.inner.key).map(|()| self)
    }

    /// Like `at`, for a key that is about to be stored, and so must be sampled.
    #[inline]
    pub(crate) fn at_new<K>(self, codec: &Codec<K>, key: &K) -> Result<Self> {
        let mut open = self.at(codec, key)?;
        let Inner { catalog, key: bytes, .. } = &mut *open.inner;
        codec.observe(&mut catalog.handles[open.handle].samples.keys, key, bytes).map(|()| open)
    }

    pub(crate) fn at_bytes(mut self, key: &[u8]) -> Self {
        self.inner.key.extend_from_slice(key);
        self
    }

    #[inline]
    pub(crate) fn get<T>(&mut self, decode: fn(&[u8]) -> Result<T>) -> Result<Option<T>> {
        let (Inner { trees, key, value, .. }, expiry) = (&mut *self.inner, self.expiry);
        let Ok(index) = trees.directory.find(self.address) else { return Ok(None) };
        let found = trees.tree(index).get(key, |item| expiry.read(item, value, |item| decode(item.value)))?;
        self.renew(found.flatten())
    }

    #[inline]
    pub(crate) fn put<T>(&mut self, codec: &Codec<T>, value: &T) -> Result<()> {
        self.encode(codec, value)?;
        self.write()
    }

    /// Adds an item after all those whose keys begin with the key given so far.
    #[inline]
    pub(crate) fn append<T>(&mut self, codec: &Codec<T>, value: &T) -> Result<()> {
        self.encode(codec, value)?;
        let Inner { trees: Trees { directory, .. }, key, .. } = &mut *self.inner;
        let index = directory.find_or_add(self.address);
        *key = next_position(&mut directory.roots[index], std::mem::take(key));
        self.write()
    }

    /// Removes the selected item, which after `next` is the one that was read.
    pub(crate) fn remove(&mut self) -> Result<()> {
        self.check_writable()?;
        let Inner { trees, key, .. } = &mut *self.inner;
        let Ok(index) = trees.directory.find(self.address) else { return Ok(()) };
        trees.change(index, |tree| tree.remove(key))
    }

    pub(crate) fn clear(&mut self) -> Result<()> {
        self.check_writable()?;
        self.inner.trees.clear(self.address)
    }

    #[inline]
    fn check_writable(&self) -> Result<()> {
        if self.inner.is_read_only { Err("a query can't change state".into()) } else { Ok(()) }
    }

    /// Removes the items that no callback can see again, or each count or iteration would have to skip them anew.
    fn drop_expired(&mut self) -> Result<()> {
        let Inner { catalog, trees, expired_to, is_read_only: false, .. } = &mut *self.inner else {
            return Ok(());
        };
        let cutoff_ms = match catalog.handles[self.handle].declaration.identity.ttl {
            Some(ttl) if ttl.by_event_time => ttl.cutoff_ms(expired_to.unix_millis()),
            _ => self.expiry.cutoff_ms,
        };
        match (trees.directory.find(self.address), cutoff_ms) {
            (Ok(index), Some(cutoff_ms)) => trees.expire(index, cutoff_ms, &mut { usize::MAX }),
            _ => Ok(()),
        }
    }

    pub(crate) fn len(&mut self) -> Result<usize> {
        self.drop_expired()?;
        let trees = &mut self.inner.trees;
        let Ok(index) = trees.directory.find(self.address) else { return Ok(0) };
        let mut tree = trees.tree(index);
        let Some(cutoff_ms) = self.expiry.cutoff_ms else { return Ok(tree.root.len.try_into()?) };
        Ok(tree.count_stamped_after(cutoff_ms)?.try_into()?)
    }

    /// A cursor over a map.
    pub(crate) fn cursor(&mut self) -> Result<TreeCursor> {
        self.drop_expired().map(|()| self.inner.trees.register(self.address, TreeCursor::default()))
    }

    /// A cursor over the items that a list has now, without those appended later.
    pub(crate) fn list_cursor(&mut self) -> Result<TreeCursor> {
        self.drop_expired()?;
        let directory = &self.inner.trees.directory;
        let appended = directory.find(self.address).map_or(0, |index| directory.roots[index].appended);
        let cursor = TreeCursor::between(Vec::new(), Some(position(appended, Vec::new())));
        Ok(self.inner.trees.register(self.address, cursor))
    }

    /// Decodes the key and value of the cursor's next item that has not expired.
    #[inline]
    pub(crate) fn next<T>(
        &mut self,
        cursor: &mut TreeCursor,
        decode: impl Fn(&[u8], &[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let (Inner { trees, key, value, .. }, expiry) = (&mut *self.inner, self.expiry);
        self.address = cursor.address.as_ref().map_or(self.address, |address| address.get());
        let Ok(index) = trees.directory.find(self.address) else { return Ok(None) };
        let mut read = |item: Item| {
            item.key.clone_into(key);
            decode(item.key, item.value)
        };
        while let Some(found) = cursor.next(trees, index, |item| expiry.read(item, value, &mut read))? {
            if found.is_some() {
                return self.renew(found);
            }
        }
        Ok(None)
    }

    #[inline]
    fn renew<T>(&mut self, found: Option<(Result<T>, bool)>) -> Result<Option<T>> {
        let Some((read, is_renewed)) = found else { return Ok(None) };
        if is_renewed {
            self.write()?;
        }
        let name = self.inner.catalog.handles[self.handle].declaration.identity.name;
        read.map(Some).map_err(|cause| format!("in the state `{name}`, {cause}").into())
    }

    #[inline]
    fn encode<T>(&mut self, codec: &Codec<T>, value: &T) -> Result<()> {
        self.check_writable()?;
        let Inner { catalog, key, value: bytes, .. } = &mut *self.inner;
        let handle = &mut catalog.handles[self.handle];
        bytes.clear();
        (codec.encode)(value, bytes)?;
        if key.len() + bytes.len() > MAX_ITEM_BYTES {
            let name = handle.declaration.identity.name;
            return Err(format!("an item of the state `{name}` takes more than the limit of 256 MiB").into());
        }
        handle.written = true;
        codec.observe(&mut handle.samples.values, value, bytes)
    }

    #[inline]
    fn write(&mut self) -> Result<()> {
        let Inner { trees, key, value, stamped, .. } = &mut *self.inner;
        *stamped += usize::from(self.expiry.now_ms != UNSTAMPED);
        let index = trees.directory.find_or_add(self.address);
        trees.change(index, |tree| tree.put(Item { key, value, stamp_ms: self.expiry.now_ms }))
    }
}
