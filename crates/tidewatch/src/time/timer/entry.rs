//! The entries by which timers and buffered records are put in order, and how they are sorted.

use std::cmp::Reverse;

use crate::key::KeyHash;

/// Fewer entries than this are sorted by comparing them.
const FEW_ENTRIES: usize = 48;
/// A bucket with more entries than this would make the insertion sort slow.
const CROWDED: u32 = 12;

/// Points to a timer or a buffered record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueEntry {
    pub(crate) at_ms: i64,
    pub(crate) hash: KeyHash,
    pub(crate) slot: u32,
    /// For a timer: its slot's version when it was set.
    pub(crate) version: u32,
}

/// An instant and a key's hash as one number. The hash breaks ties in time, so every run has the same order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank(pub(super) u128);

impl Rank {
    #[inline(always)]
    pub(crate) fn new(at_ms: i64, hash: KeyHash) -> Self {
        Self(u128::from((at_ms ^ i64::MIN).cast_unsigned()) << u64::BITS | u128::from(hash.0))
    }

    /// The highest rank of an instant.
    #[inline(always)]
    pub(crate) fn end_of(at_ms: i64) -> Self {
        Self::new(at_ms, KeyHash(u64::MAX))
    }

    #[inline(always)]
    pub(crate) fn at_ms(self) -> i64 {
        (self.0 >> u64::BITS) as i64 ^ i64::MIN
    }

    pub(crate) fn just_before(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl QueueEntry {
    #[inline(always)]
    pub(crate) fn rank(&self) -> Rank {
        Rank::new(self.at_ms, self.hash)
    }
}

/// A bucket sort, with its buffers. Times and hashes are spread evenly enough that most buckets get one entry or none.
#[derive(Default)]
pub(crate) struct Sorter {
    buckets: Vec<u32>,
    offsets: Vec<u32>,
    crowded: Vec<(u32, u32)>,
}

impl Sorter {
    /// Fills `sorted` with the entries, the highest rank first.
    pub(crate) fn sort(&mut self, entries: &[QueueEntry], sorted: &mut Vec<QueueEntry>) {
        sorted.clear();
        // Timers that are a fixed time after records in time order come sorted.
        if entries.is_sorted_by_key(QueueEntry::rank) {
            return sorted.extend(entries.iter().rev());
        }
        sorted.extend_from_slice(entries);
        if !(FEW_ENTRIES..1 << 30).contains(&entries.len()) {
            return sorted.sort_unstable_by_key(|entry| Reverse(entry.rank()));
        }
        self.count(entries);
        let (offsets, sorted) = (&mut self.offsets[..], &mut sorted[..]);
        for (entry, &bucket) in entries.iter().zip(&self.buckets) {
            let offset = &mut offsets[bucket as usize];
            sorted[*offset as usize] = *entry;
            *offset += 1;
        }
        for (start, end) in self.crowded.drain(..) {
            sorted[start as usize..end as usize].sort_unstable_by_key(|entry| Reverse(entry.rank()));
        }
        for next in 1..sorted.len() {
            let (entry, mut at) = (sorted[next], next);
            while at > 0 && sorted[at - 1].rank() < entry.rank() {
                (sorted[at], sorted[at - 1]) = (sorted[at - 1], entry);
                at -= 1;
            }
        }
    }

    /// Finds each entry's bucket, and where each bucket starts.
    fn count(&mut self, entries: &[QueueEntry]) {
        let times = entries.iter().map(|entry| entry.at_ms);
        let (first, last) = times.fold((i64::MAX, i64::MIN), |(low, high), at| (low.min(at), high.max(at)));
        let (bits, time_bits) = (entries.len().ilog2() + 1, u64::BITS - last.abs_diff(first).leading_zeros());
        // With more buckets than milliseconds, the hash's first bits divide a millisecond.
        let (up, down) = (bits.saturating_sub(time_bits), time_bits.saturating_sub(bits));
        self.buckets.clear();
        self.buckets.extend(entries.iter().map(|entry| {
            let before_last = last.wrapping_sub(entry.at_ms).cast_unsigned();
            (before_last >> down << up | !entry.hash.0 >> 1 >> (u64::BITS - 1 - up)) as u32
        }));
        self.offsets.clear();
        self.offsets.resize(1 << bits, 0);
        let offsets = &mut self.offsets[..];
        self.buckets.iter().for_each(|&bucket| offsets[bucket as usize] += 1);
        let mut start = 0;
        for offset in offsets {
            let count = std::mem::replace(offset, start);
            if count > CROWDED {
                self.crowded.push((start, start + count));
            }
            start += count;
        }
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    #[test]
    fn entries_are_sorted_however_their_times_and_hashes_are_spread() {
        let (mut sorter, mut sorted) = (Sorter::default(), Vec::new());
        let random = |seed: u32, most: u64| xxh3_64(&seed.to_le_bytes()) % most;
        for count in [0, 5, 48, 5_000] {
            for (times, keys) in [(1, 9), (1, u64::MAX), (7, u64::MAX), (4_000, 3), (u64::MAX, u64::MAX)] {
                let entry = |slot| {
                    let (at_ms, hash) =
                        (random(slot, times).cast_signed() ^ -4, KeyHash(random(!slot, keys)));
                    QueueEntry { at_ms, hash, slot, version: 0 }
                };
                let mut entries = Vec::from_iter((0..count).map(entry));
                sorter.sort(&entries, &mut sorted);
                assert!(sorted.is_sorted_by_key(|entry| Reverse((entry.at_ms, entry.hash))));
                entries.sort();
                sorted.sort();
                assert_eq!(sorted, entries);
            }
        }
    }
}
