//! A priority queue for timers, which are mostly set well before they are due.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::entry::{QueueEntry, Rank};
use super::runs::SortedRuns;
use crate::util::tuning::PREFETCH_BATCH;

const SLICE_LEN: usize = 2048;
/// A slice reaches at least this far, so that there are entries to prefetch even if time moves in small steps.
const LEAST_REACH_MS: i64 = 1_000;

pub(crate) struct TimeQueue {
    /// A lower bound on the time of every entry, which is exact after a `peek` that found none due.
    earliest_ms: Option<i64>,
    /// The entries after `slice_end`.
    later: SortedRuns,
    /// The rest of the slice that was taken last, with the earliest at the end.
    slice: Vec<QueueEntry>,
    slice_end: Rank,
    /// Entries up to `slice_end` that were pushed after the slice was taken.
    stragglers: BinaryHeap<Reverse<QueueEntry>>,
    most_stragglers: usize,
    /// How many entries of `slice` have not yet been returned by `upcoming`.
    unprefetched: usize,
}

impl Default for TimeQueue {
    fn default() -> Self {
        Self::with_slices_of(SLICE_LEN)
    }
}

impl TimeQueue {
    fn with_slices_of(slice_len: usize) -> Self {
        Self {
            earliest_ms: None,
            later: SortedRuns::new(slice_len),
            slice: Vec::new(),
            slice_end: Rank::default(),
            stragglers: BinaryHeap::new(),
            most_stragglers: 2 * slice_len,
            unprefetched: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.later.len() + self.slice.len() + self.stragglers.len()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, entry: QueueEntry) {
        self.earliest_ms = Some(self.earliest_ms.map_or(entry.at_ms, |earliest| earliest.min(entry.at_ms)));
        if entry.rank() > self.slice_end {
            return self.later.push(entry);
        }
        self.stragglers.push(Reverse(entry));
        if self.stragglers.len() > self.most_stragglers {
            self.give_slice_back();
        }
    }

    /// The slice reached too far: if it stayed, the heap would end up with every new entry.
    #[cold]
    fn give_slice_back(&mut self) {
        let first = self.first_in_slice().map_or(self.slice_end, |entry| entry.rank());
        self.later.shorten_slices(self.slice_end.0 - first.0);
        let stragglers = self.stragglers.drain().map(|straggler| straggler.0);
        self.slice.drain(..).chain(stragglers).for_each(|entry| self.later.push(entry));
        self.slice_end = Rank::default();
    }

    /// The earliest entry, if it is due by `limit_ms`. Time is known to be going on to `reach_ms`. Entries that `keep`
    /// refuses may be dropped.
    #[inline(always)]
    pub(crate) fn peek(
        &mut self,
        limit_ms: i64,
        reach_ms: i64,
        keep: impl Fn(&QueueEntry) -> bool,
    ) -> Option<QueueEntry> {
        loop {
            let first = self.first_in_slice();
            self.earliest_ms = first.map(|entry| entry.at_ms).or_else(|| self.later.earliest_ms());
            let earliest_ms = self.earliest_ms.filter(|&earliest_ms| earliest_ms <= limit_ms)?;
            if first.is_some() {
                return first;
            }
            let reach_ms = reach_ms.max(limit_ms).max(earliest_ms.saturating_add(LEAST_REACH_MS));
            self.slice_end = self.later.take_slice(Rank::end_of(reach_ms), &keep, &mut self.slice);
            self.unprefetched = self.slice.len();
        }
    }

    /// The entries to prefetch: the next batch of them, once that has come near.
    #[inline(always)]
    pub(crate) fn upcoming(&mut self) -> &[QueueEntry] {
        let end = self.unprefetched.min(self.slice.len());
        let is_near = self.slice.len() - end <= PREFETCH_BATCH;
        self.unprefetched = if is_near { end.saturating_sub(PREFETCH_BATCH) } else { end };
        &self.slice[self.unprefetched..end]
    }

    /// Removes the entry that `peek` has just returned.
    #[inline(always)]
    pub(crate) fn pop(&mut self, peeked: QueueEntry) {
        if self.slice.pop_if(|last| *last == peeked).is_none() {
            self.stragglers.pop();
        }
    }

    /// A lower bound on the time of every entry. `None` only if the queue is empty.
    #[inline(always)]
    pub(crate) fn earliest_ms(&self) -> Option<i64> {
        self.earliest_ms
    }

    #[inline(always)]
    fn first_in_slice(&self) -> Option<QueueEntry> {
        match (self.slice.last(), self.stragglers.peek()) {
            (Some(sorted), Some(Reverse(straggler))) if straggler.rank() < sorted.rank() => Some(*straggler),
            (sorted, straggler) => sorted.or(straggler.map(|straggler| &straggler.0)).copied(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::key::KeyHash;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn behaves_like_a_sorted_list(
            slice_len in 1..5_usize,
            times in prop_oneof![Just(3_i64), Just(5_000)],
            steps in prop::collection::vec(
                (0..5, prop_oneof![8 => -5_000..5_000_i64, 1 => Just(i64::MIN), 1 => Just(i64::MAX)]),
                0..300,
            ),
        ) {
            let (mut queue, mut model) = (TimeQueue::with_slices_of(slice_len), Vec::new());
            for (slot, (step, at_ms)) in (0..).zip(steps) {
                let at_ms = if at_ms.unsigned_abs() > 5_000 { at_ms } else { at_ms % times };
                if step < 3 {
                    let entry = QueueEntry { at_ms, hash: KeyHash(u64::from(slot % 3)), slot, version: 0 };
                    queue.push(entry);
                    model.push(entry);
                    model.sort();
                } else {
                    let first = queue.peek(at_ms, [i64::MIN, i64::MAX][slot as usize % 2], |_| true);
                    let expected = model.first().filter(|entry| entry.at_ms <= at_ms);
                    prop_assert_eq!(first.map(|entry| entry.rank()), expected.map(QueueEntry::rank));
                    if let Some(first) = first {
                        queue.pop(first);
                        model.retain(|entry| *entry != first);
                    }
                }
                prop_assert_eq!(queue.len(), model.len());
                if let Some(first) = model.first() {
                    prop_assert!(queue.earliest_ms().is_some_and(|earliest_ms| earliest_ms <= first.at_ms));
                }
            }
        }
    }
}
