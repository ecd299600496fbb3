//! A slab: values addressed by stable slot numbers. Unlike the usual slab, it can prefetch a slot without reading it.

use std::ops::{Index, IndexMut};

use prefetch_index::prefetch_index;

const CACHE_LINE_BYTES: usize = 64;
/// Slots are allocated in pages, so that growing neither pauses the job nor needs the memory twice.
const PAGE_SLOTS: usize = 1 << 13;

/// A place for a value, all of whose cache lines can be prefetched.
#[repr(C)]
pub(crate) struct Slot<T> {
    /// A zero-sized field that gives `prefetch` the slot's address as bytes, which safe code can't otherwise get.
    start: [u8; 0],
    pub(crate) value: Option<T>,
}

impl<T> Slot<T> {
    #[inline(always)]
    pub(crate) fn new(value: Option<T>) -> Self {
        Self { start: [], value }
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        let bytes = size_of::<Self>().clamp(1, 4 * CACHE_LINE_BYTES);
        for line in 0..bytes.div_ceil(CACHE_LINE_BYTES) {
            prefetch_index(self.start.as_slice(), line * CACHE_LINE_BYTES);
        }
        prefetch_index(self.start.as_slice(), bytes - 1);
    }
}

pub(crate) struct Slots<T> {
    pages: Vec<Vec<Slot<T>>>,
    high_water: usize,
    /// A stack of vacant slots, so that the one freed last is reused while it is still in the CPU's cache.
    free: Vec<u32>,
}

impl<T> Slots<T> {
    pub(crate) fn new() -> Self {
        Self { pages: Vec::new(), high_water: 0, free: Vec::new() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.high_water - self.free.len()
    }

    /// The number of slots ever allocated, vacant ones included.
    #[inline]
    pub(crate) fn high_water(&self) -> usize {
        self.high_water
    }

    /// The slot that the next `insert` will use.
    pub(crate) fn next(&self) -> usize {
        self.free.last().map_or(self.high_water, |&slot| slot as usize)
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, value: T) -> usize {
        let slot = if let Some(slot) = self.free.pop() { slot as usize } else { self.add_slot() };
        // The old value is `None`, so nothing leaks. Dropping it would cost a cache miss only to learn that.
        std::mem::forget(self.value_mut(slot).replace(value));
        slot
    }

    fn add_slot(&mut self) -> usize {
        let slot = self.high_water;
        if slot.is_multiple_of(PAGE_SLOTS) {
            assert!(slot < u32::MAX as usize, "memory runs out long before there are 2³² slots");
            self.pages.push(Vec::with_capacity(slot.min(PAGE_SLOTS)));
        }
        self.pages[slot / PAGE_SLOTS].push(Slot::new(None));
        self.high_water += 1;
        slot
    }

    #[inline(always)]
    fn value_mut(&mut self, slot: usize) -> &mut Option<T> {
        &mut self.pages[slot / PAGE_SLOTS][slot % PAGE_SLOTS].value
    }

    #[inline(always)]
    fn slot(&self, slot: usize) -> Option<&Slot<T>> {
        self.pages.get(slot / PAGE_SLOTS)?.get(slot % PAGE_SLOTS)
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, slot: usize) -> Option<T> {
        self.get(slot)?;
        self.free.push(slot as u32);
        self.value_mut(slot).take()
    }

    /// Drops a slot's value in place, which is quicker than `remove`.
    #[inline(always)]
    pub(crate) fn discard(&mut self, slot: usize) {
        assert!(self.get(slot).is_some(), "a slot is freed only once");
        self.free.push(slot as u32);
        *self.value_mut(slot) = None;
    }

    #[inline(always)]
    pub(crate) fn get(&self, slot: usize) -> Option<&T> {
        self.slot(slot)?.value.as_ref()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        let slots = self.pages.iter().flatten().enumerate();
        slots.filter_map(|(number, slot)| Some((number, slot.value.as_ref()?)))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.pages.iter_mut().flatten().filter_map(|slot| slot.value.as_mut())
    }

    /// Asks the processor to fetch a slot that will be used soon.
    #[inline(always)]
    pub(crate) fn prefetch(&self, slot: usize) {
        if let Some(slot) = self.slot(slot) {
            slot.prefetch();
        }
    }
}

impl<T> Index<usize> for Slots<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, slot: usize) -> &T {
        self.get(slot).expect("a slot's number is dropped with its value")
    }
}

impl<T> IndexMut<usize> for Slots<T> {
    #[inline(always)]
    fn index_mut(&mut self, slot: usize) -> &mut T {
        self.value_mut(slot).as_mut().expect("a slot's number is dropped with its value")
    }
}
