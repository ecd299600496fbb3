//! The memory of the records that wait for the watermark. They stay in the buffers that they arrived in.

use crate::time::EventTime;
use crate::util::slots::Slot;

const INDEX_BITS: u32 = 12;
/// The most records in one buffer.
pub(super) const BUFFER_LEN: usize = 1 << INDEX_BITS;
/// An address has room for twice this many buffers.
const MANY_BUFFERS: usize = 1 << (u32::BITS - INDEX_BITS - 1);

/// A record's buffer, and its index there.
pub(super) type Address = u32;

/// The numbers that say in which order a buffer's records arrived.
enum Arrivals {
    From(u64),
    Each(Vec<u64>),
}

struct Buffer<T> {
    records: Vec<Slot<(EventTime, T)>>,
    arrivals: Arrivals,
    /// How many of the records have not been taken.
    held: usize,
}

impl<T> Buffer<T> {
    const EMPTY: Self = Self { records: Vec::new(), arrivals: Arrivals::From(0), held: 0 };

    fn arrival(&self, index: usize) -> u64 {
        match &self.arrivals {
            Arrivals::From(first) => first + index as u64,
            Arrivals::Each(numbers) => numbers[index],
        }
    }
}

pub(super) struct HeldRecords<T> {
    buffers: Vec<Buffer<T>>,
    unused: Vec<usize>,
    /// The buffer that records are added to one by one.
    open: Option<usize>,
    len: usize,
    /// How many records the buffers have room for.
    capacity: usize,
}

#[inline(always)]
fn split(address: Address) -> (usize, usize) {
    ((address >> INDEX_BITS) as usize, address as usize % BUFFER_LEN)
}

impl<T> HeldRecords<T> {
    pub(super) fn new() -> Self {
        Self { buffers: Vec::new(), unused: Vec::new(), open: None, len: 0, capacity: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.capacity * (size_of::<Option<(EventTime, T)>>() + size_of::<u64>())
    }

    /// Whether it is running out of addresses.
    pub(super) fn is_full(&self) -> bool {
        self.buffers.len() - self.unused.len() >= MANY_BUFFERS
    }

    /// About how many of the records arrived up to this number.
    pub(super) fn arrived_by(&self, arrival: u64) -> usize {
        let is_old = |buffer: &&Buffer<T>| buffer.held > 0 && buffer.arrival(0) <= arrival;
        self.buffers.iter().filter(is_old).map(|buffer| buffer.held).sum()
    }

    /// Starts a new buffer with the next record, so that `arrived_by` can tell it from those before.
    pub(super) fn close_buffer(&mut self) {
        self.open = None;
    }

    /// The address that `adopt` will give its first record. The others follow it.
    pub(super) fn next_adopted(&self) -> Address {
        (self.unused.last().map_or(self.buffers.len(), |&number| number) << INDEX_BITS) as Address
    }

    /// Takes over a buffer of 1 to `BUFFER_LEN` records.
    pub(super) fn adopt(&mut self, first_arrival: u64, records: Vec<(EventTime, T)>) {
        // This is done in place, and is no work at all if the record's type has a spare value for `None`.
        let records: Vec<_> = records.into_iter().map(|record| Slot::new(Some(record))).collect();
        (self.len, self.capacity) = (self.len + records.len(), self.capacity + records.capacity());
        self.add_buffer(Buffer { held: records.len(), records, arrivals: Arrivals::From(first_arrival) });
    }

    #[inline]
    pub(super) fn push(&mut self, arrival: u64, time: EventTime, record: T) -> Address {
        let number = match self.open.filter(|&open| self.buffers[open].records.len() < BUFFER_LEN) {
            Some(open) => open,
            None => self.add_buffer(Buffer { arrivals: Arrivals::Each(Vec::new()), ..Buffer::EMPTY }),
        };
        let buffer = &mut self.buffers[number];
        let (index, capacity) = (buffer.records.len(), buffer.records.capacity());
        buffer.records.push(Slot::new(Some((time, record))));
        if let Arrivals::Each(numbers) = &mut buffer.arrivals {
            numbers.push(arrival);
        }
        buffer.held += 1;
        self.capacity += buffer.records.capacity() - capacity;
        (self.len, self.open) = (self.len + 1, Some(number));
        (number << INDEX_BITS | index) as Address
    }

    fn add_buffer(&mut self, buffer: Buffer<T>) -> usize {
        let number = self.unused.pop().unwrap_or(self.buffers.len());
        if number == self.buffers.len() {
            self.buffers.push(Buffer::EMPTY);
        }
        self.buffers[number] = buffer;
        number
    }

    #[inline(always)]
    pub(super) fn get(&self, address: Address) -> Option<&T> {
        let (number, index) = split(address);
        self.buffers.get(number)?.records.get(index)?.value.as_ref().map(|(_, record)| record)
    }

    /// The number of a record in the order of arrival.
    pub(super) fn arrival(&self, address: Address) -> u64 {
        let (number, index) = split(address);
        self.buffers[number].arrival(index)
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, address: Address) {
        let (number, index) = split(address);
        if let Some(slot) = self.buffers.get(number).and_then(|buffer| buffer.records.get(index)) {
            slot.prefetch();
        }
    }

    #[inline(always)]
    pub(super) fn take(&mut self, address: Address) -> Option<T> {
        let (number, index) = split(address);
        let buffer = self.buffers.get_mut(number)?;
        let (_, record) = buffer.records.get_mut(index)?.value.take()?;
        (buffer.held, self.len) = (buffer.held - 1, self.len - 1);
        if buffer.held == 0 {
            self.free(number);
        }
        Some(record)
    }

    #[inline(never)]
    fn free(&mut self, number: usize) {
        let Buffer { records, .. } = std::mem::replace(&mut self.buffers[number], Buffer::EMPTY);
        self.capacity -= records.capacity();
        // All are `None`. Dropping them would read each again only to learn that.
        records.into_iter().for_each(std::mem::forget);
        self.open.take_if(|open| *open == number);
        self.unused.push(number);
    }
}
