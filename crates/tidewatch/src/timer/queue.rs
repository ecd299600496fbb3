//! A priority queue for entries that mostly arrive well before they are due.
//!
//! Entries wait unsorted in buckets of about a second. A bucket is sorted once, when time reaches it, so an
//! insert is an append rather than a walk through a large heap.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::key::KeyHash;
use crate::slots::Slots;

const BUCKET_BITS: u32 = 10;
const RECENT_BUCKETS: usize = 16;

/// Ordered by time and then by key hash, so the order of keys at one instant is the same in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Due {
    pub(crate) at_ms: i64,
    pub(crate) hash: KeyHash,
    pub(crate) slot: usize,
}

pub(crate) struct TimeQueue {
    /// Each waiting bucket's number, and its slot in `buckets`.
    waiting: BTreeMap<i64, usize>,
    buckets: Slots<Vec<Due>>,
    /// Some entries of `waiting`, each at its number's remainder. An entry goes stale only when its bucket is
    /// opened, and such a bucket is never looked up again.
    recent: [(i64, usize); RECENT_BUCKETS],
    /// The first key of `waiting`, or the maximum. Nearly every `peek` needs no more than this.
    first_waiting: i64,
    /// Buckets up to this one have left `waiting`.
    opened: i64,
    /// The rest of the bucket opened last, earliest at the end.
    sorted: Vec<Due>,
    /// Entries that came after their bucket was opened.
    stragglers: BinaryHeap<Reverse<Due>>,
    scratch: Vec<Due>,
    len: usize,
}

impl Default for TimeQueue {
    fn default() -> Self {
        Self {
            waiting: BTreeMap::new(),
            buckets: Slots::new(),
            recent: [(i64::MIN, 0); RECENT_BUCKETS],
            first_waiting: i64::MAX,
            opened: i64::MIN,
            sorted: Vec::new(),
            stragglers: BinaryHeap::new(),
            scratch: Vec::new(),
            len: 0,
        }
    }
}

impl TimeQueue {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn push(&mut self, due: Due) {
        let bucket = due.at_ms >> BUCKET_BITS;
        if bucket <= self.opened {
            self.stragglers.push(Reverse(due));
        } else {
            let slot = match self.recent[bucket as usize % RECENT_BUCKETS] {
                (recent, slot) if recent == bucket => slot,
                _ => self.find_bucket(bucket),
            };
            self.buckets[slot].push(due);
        }
        self.len += 1;
    }

    #[inline(never)]
    fn find_bucket(&mut self, bucket: i64) -> usize {
        let slot = *self.waiting.entry(bucket).or_insert_with(|| self.buckets.insert(Vec::new()));
        self.recent[bucket as usize % RECENT_BUCKETS] = (bucket, slot);
        self.first_waiting = self.first_waiting.min(bucket);
        slot
    }

    /// The earliest entry, if it is due by `limit_ms`.
    ///
    /// `weed` may take entries out of each bucket before it is sorted.
    #[inline]
    pub(crate) fn peek(&mut self, limit_ms: i64, weed: impl Fn(&mut Vec<Due>)) -> Option<Due> {
        while self.sorted.is_empty() && self.stragglers.is_empty() {
            if self.first_waiting > limit_ms >> BUCKET_BITS {
                return None;
            }
            self.open_next_bucket(&weed);
        }
        self.first_opened().filter(|due| due.at_ms <= limit_ms)
    }

    #[inline(never)]
    fn open_next_bucket(&mut self, weed: impl Fn(&mut Vec<Due>)) {
        if let Some((bucket, slot)) = self.waiting.pop_first() {
            (self.opened, self.sorted) = (bucket, self.buckets.remove(slot).unwrap_or_default());
        }
        self.first_waiting = self.waiting.keys().next().copied().unwrap_or(i64::MAX);
        self.len -= self.sorted.len();
        weed(&mut self.sorted);
        self.len += self.sorted.len();
        sort_bucket(&mut self.sorted, &mut self.scratch);
    }

    /// An entry about this many places after the next one, if that is known. For prefetching.
    #[inline]
    pub(crate) fn upcoming(&self, places: usize) -> Option<&Due> {
        self.sorted.get(self.sorted.len().checked_sub(places + 1)?)
    }

    /// Removes the entry that `peek` has just returned.
    #[inline]
    pub(crate) fn pop(&mut self, peeked: Due) {
        if self.sorted.pop_if(|last| *last == peeked).is_none() {
            self.stragglers.pop();
        }
        self.len -= 1;
    }

    /// In no order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Due> {
        let waiting = self.buckets.iter().flat_map(|(_, bucket)| bucket);
        waiting.chain(&self.sorted).chain(self.stragglers.iter().map(|straggler| &straggler.0))
    }

    /// No entry is due before this.
    #[inline]
    pub(crate) fn earliest_ms(&self) -> Option<i64> {
        match (self.sorted.last(), self.stragglers.peek()) {
            (Some(sorted), Some(Reverse(straggler))) => Some(sorted.at_ms.min(straggler.at_ms)),
            (Some(only), None) | (None, Some(Reverse(only))) => Some(only.at_ms),
            (None, None) => (self.len > 0).then_some(self.first_waiting << BUCKET_BITS),
        }
    }

    #[inline]
    fn first_opened(&self) -> Option<Due> {
        match (self.sorted.last(), self.stragglers.peek()) {
            (Some(sorted), Some(straggler)) => Some(*sorted.min(&straggler.0)),
            (sorted, straggler) => sorted.or(straggler.map(|straggler| &straggler.0)).copied(),
        }
    }
}

/// Sorts a bucket's entries, latest first: by counting them into their milliseconds, if there are enough of them.
fn sort_bucket(bucket: &mut [Due], scratch: &mut Vec<Due>) {
    const WIDTH_MS: usize = 1 << BUCKET_BITS;
    let latest_first = |entries: &mut [Due]| entries.sort_unstable_by(|a, b| b.cmp(a));
    if !(WIDTH_MS / 8..WIDTH_MS * 1024).contains(&bucket.len()) {
        return latest_first(bucket);
    }
    let millisecond = |due: &Due| due.at_ms as usize % WIDTH_MS;
    let mut places = [0; WIDTH_MS];
    bucket.iter().for_each(|due| places[millisecond(due)] += 1);
    places.iter_mut().rfold(0, |start, place| start + std::mem::replace(place, start));
    bucket.clone_into(scratch);
    for due in &*scratch {
        bucket[places[millisecond(due)]] = *due;
        places[millisecond(due)] += 1;
    }
    bucket.chunk_by_mut(|a, b| a.at_ms == b.at_ms).for_each(latest_first);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_large_bucket_is_sorted_like_a_small_one() {
        let due = |slot: usize| Due {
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
                    let due = Due { at_ms, hash: KeyHash(slot as u64 % 3), slot };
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
