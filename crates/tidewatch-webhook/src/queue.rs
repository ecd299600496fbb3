//! Keeps the order within each key while records of different keys are sent concurrently.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

/// Schedules a batch's records, by their indexes. A record is ready once its key's previous one is finished.
pub(crate) struct SendQueue {
    /// For each record, the next one with the same key.
    successors: Vec<Option<usize>>,
    ready: BTreeSet<usize>,
    delayed: BTreeSet<(Instant, usize)>,
    unfinished: BTreeSet<usize>,
}

impl SendQueue {
    pub(crate) fn new<'a>(keys: impl Iterator<Item = Option<&'a [u8]>>) -> Self {
        let (mut successors, mut ready, mut last_of_key) = (Vec::new(), BTreeSet::new(), HashMap::new());
        for (index, key) in keys.enumerate() {
            successors.push(None);
            match last_of_key.insert(key, index) {
                Some(earlier) => successors[earlier] = Some(index),
                None => _ = ready.insert(index),
            }
        }
        Self { unfinished: (0..successors.len()).collect(), successors, ready, delayed: BTreeSet::new() }
    }

    /// Takes the earliest record that is ready, or whose retry is due.
    pub(crate) fn take(&mut self, now: Instant) -> Option<usize> {
        self.ready.extend(self.delayed.extract_if(..=(now, usize::MAX), |_| true).map(|(_, index)| index));
        self.ready.pop_first()
    }

    pub(crate) fn retry(&mut self, index: usize, at: Instant) {
        self.delayed.insert((at, index));
    }

    pub(crate) fn finish(&mut self, index: usize) {
        self.unfinished.remove(&index);
        self.ready.extend(self.successors[index]);
    }

    pub(crate) fn first_unfinished(&self) -> Option<usize> {
        self.unfinished.first().copied()
    }
}
