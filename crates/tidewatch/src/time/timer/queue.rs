//! A priority queue for entries that mostly arrive well before they are due.
//!
//! Entries wait unsorted in buckets of about a second. A bucket is sorted once, when time reaches it, so an
//! insert is an append rather than a walk through a large heap.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::key::KeyHash;
use crate::util::slots::Slots;
use crate::util::tuning::PREFETCH_BATCH;

const BUCKET_BITS: u32 = 10;
const MAX_RECENT_BUCKETS: usize = 1 << 14;

/// Points to a timer or a buffered record. Ties in time are broken by key hash, so every run has the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueEntry {
    pub(crate) at_ms: i64,
    pub(crate) hash: KeyHash,
    pub(crate) slot: usize,
}

/// The next entries to be popped (`near`) and the batch after them (`far`), for two stages of prefetching.
pub(crate) struct Lookahead<'a> {
    pub(crate) near: &'a [QueueEntry],
    pub(crate) far: &'a [QueueEntry],
}

pub(crate) struct TimeQueue {
    /// Maps the number of each bucket that is not yet opened to its slot in `buckets`.
    waiting: BTreeMap<i64, usize>,
    buckets: Slots<Vec<QueueEntry>>,
    /// A direct-mapped cache of `waiting`. It needs no invalidation, since an opened bucket is never looked up again.
    recent: Vec<(i64, usize)>,
    /// The first key of `waiting`, or the maximum. Nearly every `peek` needs no more than this.
    first_waiting: i64,
    /// The number of the last bucket that was opened, which means taken out of `waiting` and sorted.
    opened: i64,
    /// The remaining entries of that bucket, with the earliest at the end.
    sorted: Vec<QueueEntry>,
    /// How many entries of `sorted` have not yet been returned by `upcoming` as `near`.
    unprefetched: usize,
    /// Entries that were pushed after their bucket was opened.
    stragglers: BinaryHeap<Reverse<QueueEntry>>,
    scratch: Vec<QueueEntry>,
    /// The allocation of a drained bucket, kept for the next new one.
    spare: Vec<QueueEntry>,
    len: usize,
}

impl Default for TimeQueue {
    fn default() -> Self {
        Self {
            waiting: BTreeMap::new(),
            buckets: Slots::new(),
            recent: vec![(i64::MIN, 0); 1],
            first_waiting: i64::MAX,
            opened: i64::MIN,
            sorted: Vec::new(),
            unprefetched: 0,
            stragglers: BinaryHeap::new(),
            scratch: Vec::new(),
            spare: Vec::new(),
            len: 0,
        }
    }
}

impl TimeQueue {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, due: QueueEntry) {
        let bucket = due.at_ms >> BUCKET_BITS;
        if bucket <= self.opened {
            self.add_straggler(due.at_ms, due.hash, due.slot);
        } else {
            let slot = match self.recent[bucket as usize & (self.recent.len() - 1)] {
                (recent, slot) if recent == bucket => slot,
                _ => self.find_bucket(bucket),
            };
            self.buckets[slot].push(due);
        }
        self.len += 1;
    }

    /// Takes the entry's fields one by one, so that they stay in registers in `push`.
    #[inline(never)]
    fn add_straggler(&mut self, at_ms: i64, hash: KeyHash, slot: usize) {
        self.stragglers.push(Reverse(QueueEntry { at_ms, hash, slot }));
    }

    #[inline(never)]
    fn find_bucket(&mut self, bucket: i64) -> usize {
        let new_bucket = || self.buckets.insert(std::mem::take(&mut self.spare));
        let slot = *self.waiting.entry(bucket).or_insert_with(new_bucket);
        if self.recent.len() < (2 * self.waiting.len()).min(MAX_RECENT_BUCKETS) {
            self.recent = vec![(i64::MIN, 0); 2 * self.recent.len()];
        }
        let index = bucket as usize & (self.recent.len() - 1);
        self.recent[index] = (bucket, slot);
        self.first_waiting = self.first_waiting.min(bucket);
        slot
    }

    /// The earliest entry, if it is due by `limit_ms`. `prune` may drop stale entries from a bucket before it is
    /// sorted.
    #[inline(always)]
    pub(crate) fn peek(&mut self, limit_ms: i64, prune: impl Fn(&mut Vec<QueueEntry>)) -> Option<QueueEntry> {
        while self.sorted.is_empty() && self.stragglers.is_empty() {
            if self.first_waiting > limit_ms >> BUCKET_BITS {
                return None;
            }
            self.open_next_bucket(&prune);
        }
        self.first_opened().filter(|due| due.at_ms <= limit_ms)
    }

    #[inline(never)]
    fn open_next_bucket(&mut self, prune: impl Fn(&mut Vec<QueueEntry>)) {
        if let Some((bucket, slot)) = self.waiting.pop_first() {
            let done = std::mem::replace(&mut self.sorted, self.buckets.remove(slot).unwrap_or_default());
            // Reuse only an allocation of about the current buckets' size, or a burst's memory would never be freed.
            self.spare = if done.capacity() <= 2 * self.sorted.len() { done } else { Vec::new() };
            self.opened = bucket;
        }
        self.first_waiting = self.waiting.keys().next().copied().unwrap_or(i64::MAX);
        self.len -= self.sorted.len();
        prune(&mut self.sorted);
        self.len += self.sorted.len();
        sort_bucket(&mut self.sorted, &mut self.scratch);
        self.unprefetched = self.sorted.len();
    }

    #[inline(always)]
    pub(crate) fn has_upcoming(&self) -> bool {
        self.unprefetched > 0 && self.sorted.len() <= self.unprefetched + PREFETCH_BATCH / 4
    }

    /// The entries to prefetch, once in every `PREFETCH_BATCH` pops.
    #[inline(always)]
    pub(crate) fn upcoming(&mut self) -> Option<Lookahead<'_>> {
        if !self.has_upcoming() {
            return None;
        }
        let mut batches = self.sorted[..self.unprefetched.min(self.sorted.len())].rchunks(PREFETCH_BATCH);
        self.unprefetched = self.unprefetched.min(self.sorted.len()).saturating_sub(PREFETCH_BATCH);
        Some(Lookahead { near: batches.next()?, far: batches.next().unwrap_or_default() })
    }

    /// Removes the entry that `peek` has just returned.
    #[inline(always)]
    pub(crate) fn pop(&mut self, peeked: QueueEntry) {
        if self.sorted.pop_if(|last| *last == peeked).is_none() {
            self.stragglers.pop();
        }
        self.len -= 1;
    }

    /// All entries, in no order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &QueueEntry> {
        let waiting = self.buckets.iter().flat_map(|(_, bucket)| bucket);
        waiting.chain(&self.sorted).chain(self.stragglers.iter().map(|straggler| &straggler.0))
    }

    /// A lower bound on the time of every entry. `None` if the queue is empty.
    #[inline]
    pub(crate) fn earliest_ms(&self) -> Option<i64> {
        match (self.sorted.last(), self.stragglers.peek()) {
            (Some(sorted), Some(Reverse(straggler))) => Some(sorted.at_ms.min(straggler.at_ms)),
            (Some(only), None) | (None, Some(Reverse(only))) => Some(only.at_ms),
            (None, None) => (self.len > 0).then_some(self.first_waiting << BUCKET_BITS),
        }
    }

    #[inline(always)]
    fn first_opened(&self) -> Option<QueueEntry> {
        match (self.sorted.last(), self.stragglers.peek()) {
            (Some(sorted), Some(straggler)) => Some(*sorted.min(&straggler.0)),
            (sorted, straggler) => sorted.or(straggler.map(|straggler| &straggler.0)).copied(),
        }
    }
}

/// Sorts a bucket, latest first. A bucket of moderate size gets a counting sort by millisecond.
fn sort_bucket(bucket: &mut [QueueEntry], scratch: &mut Vec<QueueEntry>) {
    const WIDTH_MS: usize = 1 << BUCKET_BITS;
    if !(WIDTH_MS / 8..WIDTH_MS * 1024).contains(&bucket.len()) {
        return bucket.sort_unstable_by(|a, b| b.cmp(a));
    }
    let millisecond = |due: &QueueEntry| due.at_ms as usize % WIDTH_MS;
    let mut offsets = [0; WIDTH_MS];
    bucket.iter().for_each(|due| offsets[millisecond(due)] += 1);
    offsets.iter_mut().rfold(0, |start, index| start + std::mem::replace(index, start));
    bucket.clone_into(scratch);
    for due in &*scratch {
        bucket[offsets[millisecond(due)]] = *due;
        offsets[millisecond(due)] += 1;
    }
    for tied in bucket.chunk_by_mut(|a, b| a.at_ms == b.at_ms) {
        // Packing hash and slot into one number lets them be compared without a branch.
        tied.sort_unstable_by_key(|due| Reverse(u128::from(due.hash.0) << u64::BITS | due.slot as u128));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_large_bucket_is_sorted_like_a_small_one() {
        let due = |slot: usize| QueueEntry {
            at_ms: -1 - (slot * 7919 % 1024) as i64,
            hash: KeyHash(slot as u64 % 5),
            slot,
        };
        let (mut bucket, mut expected): (Vec<_>, Vec<_>) =
            (0..5_000).map(|slot| (due(slot), due(slot))).unzip();
        sort_bucket(&mut bucket, &mut Vec::new());
        expected.sort_by(|a, b| b.cmp(a));
        assert_eq!(bucket, expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn behaves_like_a_sorted_list(
            steps in prop::collection::vec(
                (any::<bool>(), prop_oneof![8 => -5_000..5_000_i64, 1 => Just(i64::MIN), 1 => Just(i64::MAX)]),
                0..200,
            ),
        ) {
            let (mut queue, mut model) = (TimeQueue::default(), Vec::new());
            for (slot, (push, at_ms)) in steps.into_iter().enumerate() {
                if push {
                    let due = QueueEntry { at_ms, hash: KeyHash(slot as u64 % 3), slot };
                    queue.push(due);
                    model.push(due);
                    model.sort();
                } else {
                    let first = queue.peek(at_ms, |_| {});
                    prop_assert_eq!(first, model.first().copied().filter(|due| due.at_ms <= at_ms));
                    if let Some(first) = first {
                        queue.pop(first);
                        model.remove(0);
                    }
                }
                prop_assert_eq!(queue.len(), model.len());
                prop_assert!(queue.earliest_ms() <= model.first().map(|due| due.at_ms));
            }
        }
    }
}
