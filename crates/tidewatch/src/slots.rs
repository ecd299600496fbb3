//! Values with stable numbers. Unlike the usual slab, a slot can be prefetched without being read.

use std::ops::{Index, IndexMut};

use prefetch_index::prefetch_index;

const CACHE_LINE_BYTES: usize = 64;

#[repr(C)]
struct Slot<T> {
    /// Takes no room. It gives the slot's address as bytes, which safe code can't otherwise count from.
    start: [u8; 0],
    value: Option<T>,
}

pub(crate) struct Slots<T> {
    values: Vec<Slot<T>>,
    /// The slot freed last is used first, while it is still in the cache.
    free: Vec<usize>,
}

impl<T> Slots<T> {
    pub(crate) fn new() -> Self {
        Self { values: Vec::new(), free: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len() - self.free.len()
    }

    /// How many slots `iter` has to look at.
    pub(crate) fn high_water(&self) -> usize {
        self.values.len()
    }

    /// The slot that `insert` would use.
    pub(crate) fn next(&self) -> usize {
        self.free.last().copied().unwrap_or(self.values.len())
    }

    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> usize {
        let Some(slot) = self.free.pop() else {
            self.values.push(Slot { start: [], value: Some(value) });
            return self.values.len() - 1;
        };
        // The slot is empty. Dropping what it holds would wait for a read from memory only to learn that.
        std::mem::forget(self.values[slot].value.replace(value));
        slot
    }

    #[inline]
    pub(crate) fn remove(&mut self, slot: usize) -> Option<T> {
        let value = self.values[slot].value.take()?;
        self.free.push(slot);
        Some(value)
    }

    #[inline]
    pub(crate) fn get(&self, slot: usize) -> Option<&T> {
        self.values.get(slot)?.value.as_ref()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.values.iter().enumerate().filter_map(|(number, slot)| Some((number, slot.value.as_ref()?)))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.values.iter_mut().filter_map(|slot| slot.value.as_mut())
    }

    /// Asks the processor to fetch a slot that will be used soon.
    #[inline]
    pub(crate) fn prefetch(&self, slot: usize) {
        let Some(Slot { start, .. }) = self.values.get(slot) else { return };
        let last_byte = size_of::<Slot<T>>().clamp(1, 4 * CACHE_LINE_BYTES) - 1;
        for offset in (0..last_byte).step_by(CACHE_LINE_BYTES).chain([last_byte]) {
            prefetch_index(start, offset);
        }
    }
}

impl<T> Index<usize> for Slots<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: usize) -> &T {
        self.get(slot).expect("a slot's number is dropped with its value")
    }
}

impl<T> IndexMut<usize> for Slots<T> {
    #[inline]
    fn index_mut(&mut self, slot: usize) -> &mut T {
        self.values[slot].value.as_mut().expect("a slot's number is dropped with its value")
    }
}
