//! A priority queue for entries that mostly arrive well before they are due.
//!
//! Entries wait unsorted in buckets of about a second. A bucket is sorted once, when time reaches it, so an
//! insert is an append rather than a walk through a large heap.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::key::KeyHash;

const BUCKET_BITS: u32 = 10;

/// Ordered by time and then by key hash, so the order of keys at one instant is the same in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Due {
    pub(crate) at_ms: i64,
    pub(crate) hash: KeyHash,
    pub(crate) slot: usize,
}

pub(crate) struct TimeQueue {
    waiting: BTreeMap<i64, Vec<Due>>,
    /// Buckets up to this one have left `waiting`.
    opened: i64,
    /// The rest of the bucket opened last, earliest at the end.
    sorted: Vec<Due>,
    /// Entries that came after their bucket was opened.
    stragglers: BinaryHeap<Reverse<Due>>,
    len: usize,
}

impl Default for TimeQueue {
    fn default() -> Self {
        Self {
            waiting: BTreeMap::new(),
            opened: i64::MIN,
            sorted: Vec::new(),
            stragglers: BinaryHeap::new(),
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
            self.waiting.entry(bucket).or_default().push(due);
        }
        self.len += 1;
    }

    /// The earliest entry, if it is due by `limit_ms`.
    ///
    /// Entries that `wanted` refuses may be dropped unseen, which saves sorting them.
    #[inline]
    pub(crate) fn peek(&mut self, limit_ms: i64, wanted: impl Fn(&Due) -> bool) -> Option<Due> {
        while self.sorted.is_empty() && self.stragglers.is_empty() {
            let first = self.waiting.first_entry().filter(|first| *first.key() <= limit_ms >> BUCKET_BITS)?;
            (self.opened, self.sorted) = first.remove_entry();
            self.len -= self.sorted.len();
            self.sorted.retain(&wanted);
            self.len += self.sorted.len();
            self.sorted.sort_unstable_by(|a, b| b.cmp(a));
        }
        self.first_opened().filter(|due| due.at_ms <= limit_ms)
    }

    /// Removes the entry that `peek` has just returned.
    #[inline]
    pub(crate) fn pop(&mut self, peeked: Due) {
        if self.sorted.pop_if(|last| *last == peeked).is_none() {
            self.stragglers.pop();
        }
        self.len -= 1;
    }

    /// No entry is due before this.
    pub(crate) fn earliest_ms(&self) -> Option<i64> {
        let first_bucket = || self.waiting.keys().next().map(|bucket| bucket << BUCKET_BITS);
        self.first_opened().map(|due| due.at_ms).or_else(first_bucket)
    }

    #[inline]
    fn first_opened(&self) -> Option<Due> {
        match (self.sorted.last(), self.stragglers.peek()) {
            (Some(sorted), Some(straggler)) => Some(*sorted.min(&straggler.0)),
            (sorted, straggler) => sorted.or(straggler.map(|straggler| &straggler.0)).copied(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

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
                    let first = queue.peek(at_ms, |_| true);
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
