//! Puts entries in order a slice at a time, whatever order and pace they come in.
//!
//! New entries are only appended. They are sorted into a *run* when there are many, or when one of them is due. A *slice*
//! is the start of every run up to some rank, sorted once more. So no entry takes a walk through a large heap.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::entry::{QueueEntry, Rank, Sorter};

/// A run has up to this many slices' worth of entries.
const SLICES_PER_RUN: usize = 8;
/// With many runs, slices grow so that each run gives about this many entries, up to this many times their usual size.
const ENTRIES_PER_RUN: usize = 32;

/// Sorted entries, with the earliest at the end.
struct Run {
    first: Rank,
    entries: Vec<QueueEntry>,
}

impl Ord for Run {
    /// The earliest run is the greatest, and so the top of the heap.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.first.cmp(&self.first)
    }
}

impl PartialOrd for Run {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.first == other.first
    }
}

impl Eq for Run {}

pub(crate) struct SortedRuns {
    /// About how many entries a slice has.
    slice_len: usize,
    unsorted: Vec<QueueEntry>,
    /// The earliest time in `unsorted`, or the maximum.
    unsorted_from_ms: i64,
    runs: BinaryHeap<Run>,
    in_runs: usize,
    /// How far a slice reaches beyond its first entry. It follows the entries' density.
    span: u128,
    /// The runs that a slice is being taken from, and how many entries each gives.
    giving: Vec<(Vec<QueueEntry>, usize)>,
    gathered: Vec<QueueEntry>,
    sorter: Sorter,
}

impl SortedRuns {
    pub(crate) fn new(slice_len: usize) -> Self {
        Self {
            slice_len: slice_len.clamp(1, 1 << 16),
            unsorted: Vec::new(),
            unsorted_from_ms: i64::MAX,
            runs: BinaryHeap::new(),
            in_runs: 0,
            span: u128::MAX,
            giving: Vec::new(),
            gathered: Vec::new(),
            sorter: Sorter::default(),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.unsorted.len() + self.in_runs
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, entry: QueueEntry) {
        self.unsorted_from_ms = self.unsorted_from_ms.min(entry.at_ms);
        self.unsorted.push(entry);
        if self.unsorted.len() >= SLICES_PER_RUN * self.slice_len {
            self.sort_new_run();
        }
    }

    #[inline(never)]
    fn sort_new_run(&mut self) {
        let mut entries = Vec::with_capacity(self.unsorted.len());
        self.sorter.sort(&self.unsorted, &mut entries);
        self.in_runs += entries.len();
        self.unsorted.clear();
        self.unsorted_from_ms = i64::MAX;
        add_run(&mut self.runs, entries);
    }

    /// The time of the earliest entry.
    #[inline]
    pub(crate) fn earliest_ms(&self) -> Option<i64> {
        match self.runs.peek() {
            Some(run) => Some(run.first.at_ms().min(self.unsorted_from_ms)),
            None => (!self.unsorted.is_empty()).then_some(self.unsorted_from_ms),
        }
    }

    /// The lowest rank, if it is not after `limit`.
    pub(crate) fn first(&mut self, limit: Rank) -> Option<Rank> {
        if self.unsorted_from_ms <= limit.at_ms() && !self.unsorted.is_empty() {
            self.sort_new_run();
        }
        self.runs.peek().map(|run| run.first).filter(|&first| first <= limit)
    }

    /// Moves the first entries, up to `limit` at most, to `slice`, with the earliest at its end. It drops those that `keep`
    /// refuses. Returns the rank up to which all have been taken.
    #[inline(never)]
    pub(crate) fn take_slice(
        &mut self,
        limit: Rank,
        keep: impl Fn(&QueueEntry) -> bool,
        slice: &mut Vec<QueueEntry>,
    ) -> Rank {
        let end = self.plan_slice(limit);
        self.gathered.clear();
        for (mut entries, count) in self.giving.drain(..) {
            let (rest, mut kept) = (entries.len() - count, self.gathered.len());
            self.gathered.extend_from_slice(&entries[rest..]);
            // Without a branch, since which timers have been cancelled can't be predicted.
            let gathered = &mut self.gathered[..];
            for entry in entries[rest..].iter().rev() {
                gathered[kept] = *entry;
                kept += usize::from(keep(entry));
            }
            self.gathered.truncate(kept);
            entries.truncate(rest);
            self.in_runs -= count;
            add_run(&mut self.runs, entries);
        }
        self.sorter.sort(&self.gathered, slice);
        end
    }

    /// Chooses where the next slice ends, and fills `giving`.
    fn plan_slice(&mut self, limit: Rank) -> Rank {
        let Some(first) = self.first(limit) else { return limit };
        let wanted =
            (ENTRIES_PER_RUN * self.runs.len()).clamp(self.slice_len, ENTRIES_PER_RUN * self.slice_len);
        let mut end = Rank(first.0.saturating_add(self.span)).min(limit);
        while let Some(run) = self.runs.peek_mut().filter(|run| run.first <= end) {
            self.giving.push((PeekMut::pop(run).entries, 0));
        }
        loop {
            // Entries of one rank are never parted, however many they are.
            let (most, mut total) = (if end == first { usize::MAX } else { 2 * wanted }, 0);
            for (entries, count) in &mut self.giving {
                let allowed = entries[entries.len().saturating_sub(most - total)..].iter();
                *count = allowed.rev().take_while(|entry| entry.rank() <= end).count();
                total += *count;
            }
            if total < most {
                if total < wanted / 2 + 1 && end < limit {
                    self.span = self.span.saturating_mul(2) | 1;
                }
                return end;
            }
            self.span = (end.0 - first.0) / 3;
            end = Rank(first.0 + self.span);
        }
    }

    /// Makes the next slices reach less far.
    pub(super) fn shorten_slices(&mut self, reached: u128) {
        self.span = self.span.min(reached) / 4;
    }

    /// All entries, in no order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &QueueEntry> {
        self.runs.iter().flat_map(|run| &run.entries).chain(&self.unsorted)
    }
}

fn add_run(runs: &mut BinaryHeap<Run>, mut entries: Vec<QueueEntry>) {
    let Some(first) = entries.last().map(QueueEntry::rank) else { return };
    // A few far-off entries must not keep a whole run's memory.
    if entries.len() < entries.capacity() / 4 {
        entries.shrink_to_fit();
    }
    runs.push(Run { first, entries });
}
