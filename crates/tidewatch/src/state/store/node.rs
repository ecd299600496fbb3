//! A B-tree node: items in order of their keys, packed into one buffer that is also their stored form.

use std::cmp::Ordering;
use std::ops::Range;

use prefetch_index::prefetch_index;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

/// The stamp of an item that never expires.
pub(crate) const UNSTAMPED: i64 = i64::MAX;

const PREFETCHED_BYTES: usize = 4 << 10;
const MAX_HEADER_BYTES: usize = 28;

#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) value: &'a [u8],
    /// The item's *stamp*: when its time to live began.
    pub(crate) stamp_ms: i64,
}

#[derive(Clone, Default)]
pub(crate) struct TreeNode {
    bytes: Vec<u8>,
    starts: Vec<u32>,
}

impl TreeNode {
    pub(crate) fn len(&self) -> usize {
        self.starts.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + self.starts.capacity() * size_of::<u32>() + 32
    }

    #[inline]
    pub(crate) fn item(&self, index: usize) -> Item<'_> {
        self.item_at(self.starts[index])
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<Item<'_>> {
        self.starts.get(index).map(|&start| self.item_at(start))
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.starts.iter().map(|&start| self.item_at(start))
    }

    pub(crate) fn oldest_ms(&self) -> i64 {
        self.items().map(|item| item.stamp_ms).min().unwrap_or(UNSTAMPED)
    }

    /// A binary search for `key`, among the items from index `first` on.
    #[inline]
    pub(crate) fn search(&self, first: usize, key: &[u8]) -> Result<usize, usize> {
        // Try the end first: lists, and maps by time or serial number, grow there.
        if self.starts.last().is_none_or(|&last| compare(self.item_at(last).key, key).is_lt()) {
            return Err(self.len());
        }
        // A large tree's node is seldom in the CPU's cache. Prefetching it makes the search's misses overlap.
        for offset in (0..self.size().min(PREFETCHED_BYTES)).step_by(64) {
            prefetch_index(&self.bytes, offset);
        }
        let found = self.starts[first..].binary_search_by(|&start| compare(self.item_at(start).key, key));
        found.map(|index| first + index).map_err(|index| first + index)
    }

    /// Whether `key` is neither before the node's first item nor, if `bounded`, after its last.
    #[inline]
    pub(crate) fn spans(&self, key: &[u8], bounded: bool) -> bool {
        let side = |start: Option<&u32>| start.map(|&start| compare(self.item_at(start).key, key));
        side(self.starts.first()).is_some_and(Ordering::is_le)
            && (!bounded || side(self.starts.last()).is_some_and(Ordering::is_ge))
    }

    /// Replaces a range of items with at most one item, which covers inserting, overwriting and removing.
    pub(crate) fn splice(&mut self, items: Range<usize>, new: Option<Item>) {
        let (from, to, old_size) = (self.start(items.start), self.start(items.end), self.size());
        let mut header = [0; MAX_HEADER_BYTES];
        let parts = new.map_or([&[][..]; 3], |item| [write_header(&mut header, item), item.key, item.value]);
        let end = from + parts.iter().map(|part| part.len()).sum::<usize>();
        let size = old_size - to + end;
        if size > self.bytes.capacity() {
            // Grow by a quarter, since doubling would leave a third of all memory unused.
            self.bytes.reserve_exact(size + size / 4 - old_size);
        }
        self.bytes.resize(size.max(old_size), 0);
        if end != to {
            self.bytes.copy_within(to..old_size, end);
            let shift = (end as u32).wrapping_sub(to as u32);
            self.starts[items.end..].iter_mut().for_each(|start| *start = start.wrapping_add(shift));
        }
        self.bytes.truncate(size);
        parts.iter().fold(from, |at, part| {
            self.bytes[at..at + part.len()].copy_from_slice(part);
            at + part.len()
        });
        match (new, items.len()) {
            (Some(_), 1) => {}
            (Some(_), 0) => self.starts.insert(items.start, from as u32),
            _ => drop(self.starts.splice(items, new.map(|_| from as u32))),
        }
        self.shrink();
    }

    #[inline]
    fn shrink(&mut self) {
        if self.size() < self.bytes.capacity() / 2 {
            self.bytes.shrink_to(self.size() + self.size() / 4);
            self.starts.shrink_to_fit();
        }
    }

    pub(crate) fn restamp(&mut self, index: usize, stamp_ms: i64) {
        let Item { key, value, .. } = self.item(index);
        let (key, value) = (key.to_vec(), value.to_vec());
        self.splice(index..index + 1, Some(Item { key: &key, value: &value, stamp_ms }));
    }

    /// Removes the items stamped at or before an instant, and returns how many they were.
    pub(crate) fn remove_stamped_by(&mut self, cutoff_ms: i64) -> usize {
        let mut left =
            Self { bytes: Vec::with_capacity(self.size()), starts: Vec::with_capacity(self.len()) };
        for index in (0..self.len()).filter(|&index| self.item(index).stamp_ms > cutoff_ms) {
            left.starts.push(left.size() as u32);
            left.bytes.extend_from_slice(&self.bytes[self.start(index)..self.start(index + 1)]);
        }
        left.shrink();
        std::mem::replace(self, left).len() - self.len()
    }

    /// The index of the first item in the second half of the node's bytes.
    pub(crate) fn middle(&self) -> usize {
        self.starts.partition_point(|&start| (start as usize) < self.size() / 2)
    }

    pub(crate) fn split_off(&mut self, index: usize) -> Self {
        let from = self.starts[index];
        let starts = self.starts.drain(index..).map(|start| start - from).collect();
        let right = Self { bytes: self.bytes.split_off(from as usize), starts };
        self.bytes.shrink_to_fit();
        self.starts.shrink_to_fit();
        right
    }

    fn start(&self, index: usize) -> usize {
        self.starts.get(index).map_or(self.size(), |&start| start as usize)
    }

    #[inline(always)]
    fn item_at(&self, start: u32) -> Item<'_> {
        parse(&mut &self.bytes[start as usize..]).expect("a node is checked when it is read")
    }
}

/// Compares like `a.cmp(b)`. Most keys differ in their first word, and testing that is quicker than `memcmp`.
#[inline(always)]
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(x), Some(y)) if x != y => u64::from_be_bytes(*x).cmp(&u64::from_be_bytes(*y)),
        (Some(_), Some(_)) => a[8..].cmp(&b[8..]),
        _ => a.iter().cmp(b),
    }
}

/// Writes what precedes an item's key and value: their lengths in LEB128, and the stamp if there is one.
#[inline]
fn write_header<'a>(buffer: &'a mut [u8; MAX_HEADER_BYTES], item: Item) -> &'a [u8] {
    let (stamped, mut length) = (item.stamp_ms != UNSTAMPED, 0);
    for mut number in [item.key.len() << 1 | usize::from(stamped), item.value.len()] {
        while number >= 0x80 {
            (buffer[length], length, number) = (number as u8 | 0x80, length + 1, number >> 7);
        }
        (buffer[length], length) = (number as u8, length + 1);
    }
    buffer[length..length + 8].copy_from_slice(&item.stamp_ms.to_le_bytes());
    &buffer[..length + if stamped { 8 } else { 0 }]
}

#[inline(always)]
fn parse<'a>(bytes: &mut &'a [u8]) -> Option<Item<'a>> {
    let (key_and_flag, value_bytes) = match **bytes {
        [first @ ..0x80, second @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            (first.into(), second.into())
        }
        _ => (parse_length(bytes)?, parse_length(bytes)?),
    };
    let stamp_ms = match key_and_flag & 1 {
        0 => UNSTAMPED,
        _ => i64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?),
    };
    let key = bytes.split_off(..key_and_flag >> 1)?;
    Some(Item { key, value: bytes.split_off(..value_bytes)?, stamp_ms })
}

#[inline(never)]
fn parse_length(bytes: &mut &[u8]) -> Option<usize> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.split_off_first()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(length);
        }
    }
    None
}

impl Serialize for TreeNode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.bytes)
    }
}

impl<'de> Deserialize<'de> for TreeNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (bytes, mut starts) = (ByteBuf::deserialize(deserializer)?.into_vec(), Vec::new());
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            starts.push((bytes.len() - rest.len()) as u32);
            parse(&mut rest).ok_or_else(|| serde::de::Error::custom("an item is cut short"))?;
        }
        Ok(Self { bytes, starts })
    }
}
