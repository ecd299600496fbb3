//! Epoch alignment, which is Flink's barrier alignment: a task gets all of one epoch's batches before any of the next.
//!
//! Senders don't wait at an epoch's end. What they send early is buffered here, and their credits bound that buffer.

use std::collections::{BTreeMap, VecDeque};

use crate::time::Epoch;

/// The batches that have reached one task, queued by epoch.
pub(super) struct EpochAligner<T> {
    epoch: Epoch,
    batches: BTreeMap<Epoch, VecDeque<T>>,
}

impl<T> EpochAligner<T> {
    pub(super) fn new(epoch: Epoch) -> Self {
        Self { epoch, batches: BTreeMap::new() }
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub(super) fn push(&mut self, epoch: Epoch, batch: T) {
        self.batches.entry(epoch).or_default().push_back(batch);
    }

    /// The next batch of the current epoch.
    pub(super) fn pop(&mut self) -> Option<T> {
        let mut first = self.batches.first_entry().filter(|first| *first.key() == self.epoch)?;
        let batch = first.get_mut().pop_front();
        if first.get().is_empty() {
            first.remove();
        }
        batch
    }

    /// Ends the current epoch and returns it, if none of its batches is queued or still to come. `frontier` is the
    /// earliest epoch that may still arrive.
    pub(super) fn end_epoch(&mut self, frontier: Epoch) -> Option<Epoch> {
        let next_needed = self.batches.keys().next().copied().map_or(frontier, |first| first.min(frontier));
        let ended = self.epoch;
        (next_needed > ended).then(|| {
            self.epoch.0 += 1;
            ended
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_epoch_waits_until_the_current_one_is_whole() {
        let mut aligner = EpochAligner::new(Epoch(0));
        aligner.push(Epoch(1), "early");
        assert_eq!((aligner.pop(), aligner.end_epoch(Epoch(0))), (None, None));
        aligner.push(Epoch(0), "slow");
        assert_eq!(aligner.end_epoch(Epoch(1)), None);
        assert_eq!((aligner.pop(), aligner.pop()), (Some("slow"), None));
        assert_eq!(aligner.end_epoch(Epoch(1)), Some(Epoch(0)));
        assert_eq!(aligner.pop(), Some("early"));
        assert_eq!(aligner.end_epoch(Epoch(1)), None);
    }
}
