//! The reorder buffer, in which records wait for the watermark so that they can be handled in time order.
//!
//! The records stay where they arrived (`held`), and only small entries that point to them are sorted, a slice at a time
//! as the watermark advances.
//!
//! When the records in memory outgrow their share of it, or wait through checkpoints, they are spilled as a sorted run
//! (`spill`). Runs are read back in chunks as they come due. A record is in memory or after a run's cursor, never both.
//! Short-lived records stay in memory at a checkpoint, which gets a copy that only a restore reads.

mod held;
mod spill;

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::ops::Range;

use self::held::{BUFFER_LEN, HeldRecords};
use self::spill::SpilledRun;
use crate::codec::Data;
use crate::error::{Cause, Error, Result, broken_invariant, guarded};
use crate::key::{Key, KeyHash};
use crate::state::storage::snapshot::{KeyedSnapshot, RunRef, overlap};
use crate::state::storage::{RunCursor, StoreContext};
use crate::state::store::{KeyValueSampler, SizeEstimator};
use crate::time::EventTime;
use crate::time::element::Keyed;
use crate::time::elements::RecordRun;
use crate::time::timer::{QueueEntry, Rank, SortedRuns};
use crate::util::slots::Slots;

pub(super) struct ReorderBuffer<K, T> {
    storage: StoreContext,
    groups: Range<usize>,
    held: HeldRecords<Keyed<K, T>>,
    /// An entry for each record in memory is here, or in `due`.
    queue: SortedRuns,
    /// The records that are being handled, in their final order, with the next one last.
    due: Vec<QueueEntry>,
    arrived: u64,
    arrived_by_snapshot: u64,
    runs: Slots<SpilledRun>,
    cursors: BinaryHeap<Reverse<(RunCursor, usize)>>,
    sizes: SizeEstimator,
    samples: KeyValueSampler,
}

impl<K: Key, T: Data> ReorderBuffer<K, T> {
    pub(super) fn restore(
        storage: StoreContext,
        groups: Range<usize>,
        parts: &[&KeyedSnapshot],
        may_drop: bool,
    ) -> Result<Self, Error> {
        // The samples that check the record type matter only if the snapshot has records.
        let stored = parts.iter().filter(|part| !part.held.runs.is_empty()).map(|part| &part.held.samples);
        let arrived = parts.iter().map(|part| part.held.arrived).max().unwrap_or(0);
        let mut buffer = Self {
            held: HeldRecords::new(),
            queue: SortedRuns::new(storage.tuning.callbacks_per_step),
            due: Vec::new(),
            arrived,
            arrived_by_snapshot: arrived,
            runs: Slots::new(),
            cursors: BinaryHeap::new(),
            sizes: SizeEstimator::new(storage.tuning.measure_every),
            samples: KeyValueSampler::restore::<K, T>(stored, "records", may_drop)?,
            storage,
            groups,
        };
        for run in parts.iter().flat_map(|part| &part.held.runs) {
            if let Some(groups) = overlap(&run.groups, &buffer.groups) {
                buffer.add_run(SpilledRun { stored: RunRef { groups, ..run.clone() }, checkpointed: true });
            }
        }
        Ok(buffer)
    }

    /// The records of the keys with these hashes that have not been spilled.
    pub(super) fn in_memory(&self, hashes: &[KeyHash]) -> impl Iterator<Item = (EventTime, &Keyed<K, T>)> {
        let wanted = self.queue.iter().chain(&self.due).filter(|entry| hashes.contains(&entry.hash));
        wanted.filter_map(|entry| Some((EventTime::from_unix_millis(entry.at_ms), self.get(entry)?)))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.held.memory_bytes() + self.held.len() * (2 * size_of::<QueueEntry>() + self.sizes.average_bytes)
    }

    #[inline(never)]
    pub(super) fn push(&mut self, time: EventTime, keyed: Keyed<K, T>) -> Result<()> {
        self.sample(&keyed)?;
        self.arrived += 1;
        self.insert(time, self.arrived, keyed);
        self.limit_memory()
    }

    /// Adds all of a run's records. A batch that has enough of them is kept as it is.
    #[inline(never)]
    pub(super) fn push_run(&mut self, mut run: RecordRun<Keyed<K, T>>) -> Result<()> {
        for (_, keyed) in run.as_slice() {
            self.sample(keyed)?;
        }
        let is_worth_keeping =
            (self.storage.tuning.callbacks_per_step / 16..=BUFFER_LEN).contains(&run.len());
        if let Some(records) = (is_worth_keeping && run.len() > 0).then(|| run.take_buffer()).flatten() {
            let (first, count) = (self.held.next_adopted(), records.len() as u64);
            for (slot, (time, keyed)) in (first..).zip(&records) {
                self.queue.push(QueueEntry { at_ms: time.unix_millis(), hash: keyed.hash, slot, version: 0 });
            }
            self.held.adopt(self.arrived + 1, records);
            self.arrived += count;
        }
        for (time, keyed) in run {
            self.arrived += 1;
            self.insert(time, self.arrived, keyed);
        }
        self.limit_memory()
    }

    #[inline(always)]
    fn sample(&mut self, keyed: &Keyed<K, T>) -> Result<()> {
        if self.samples.is_eager() {
            self.samples.check(&keyed.key, Some(&keyed.record))?;
        }
        if self.sizes.is_due() { self.sizes.measure(keyed, 0) } else { Ok(()) }
    }

    #[inline(always)]
    fn insert(&mut self, time: EventTime, arrival: u64, keyed: Keyed<K, T>) {
        let (hash, slot) = (keyed.hash, self.held.push(arrival, time, keyed));
        self.queue.push(QueueEntry { at_ms: time.unix_millis(), hash, slot, version: 0 });
    }

    fn limit_memory(&mut self) -> Result<()> {
        let slice_len = self.storage.tuning.callbacks_per_step;
        let is_short = |buffer: &Self| buffer.memory_bytes() > buffer.storage.memory_bytes / 3;
        let slack = if is_short(self) { 0 } else { slice_len.saturating_mul(32) };
        if self.due.is_empty() && self.held.capacity() / 4 > self.held.len().saturating_add(slack / 4) {
            self.compact()?;
        }
        if is_short(self) || self.held.is_full() { self.spill() } else { Ok(()) }
    }

    /// Moves the records to new buffers, since a few that are far in the future would each keep a whole batch in memory.
    #[cold]
    fn compact(&mut self) -> Result<()> {
        let mut held = std::mem::replace(&mut self.held, HeldRecords::new());
        let queue =
            std::mem::replace(&mut self.queue, SortedRuns::new(self.storage.tuning.callbacks_per_step));
        for entry in queue.iter() {
            let arrival = held.arrival(entry.slot);
            let keyed = held.take(entry.slot).ok_or_else(missing_record)?;
            self.insert(EventTime::from_unix_millis(entry.at_ms), arrival, keyed);
        }
        Ok(())
    }

    /// Whether a record that is not yet in `due` is stamped up to `limit`.
    #[inline]
    pub(super) fn has_due(&self, limit: EventTime) -> bool {
        let is_due = |at_ms: i64| at_ms <= limit.unix_millis();
        self.queue.earliest_ms().is_some_and(is_due)
            || self.first_spilled().map(Rank::at_ms).is_some_and(is_due)
    }

    /// Fills `due` with the next records up to `limit`. One key's records of one instant go by `order`, and then by arrival.
    #[inline(never)]
    pub(super) fn release_slice(
        &mut self,
        limit: EventTime,
        order: impl Fn(&T, &T) -> Ordering,
    ) -> Result<(), Error> {
        let in_memory_to = self.load_due(Rank::end_of(limit.unix_millis()))?;
        self.queue.take_slice(in_memory_to, |_| true, &mut self.due);
        let held = &self.held;
        for tied in self.due.chunk_by_mut(|a, b| a.rank() == b.rank()).filter(|tied| tied.len() > 1) {
            let key = &held.get(tied[0].slot).ok_or_else(missing_record)?.key;
            let sort = || {
                tied.sort_unstable_by(|a, b| {
                    let records = held.get(b.slot).zip(held.get(a.slot));
                    let by_function = records.map_or(Ordering::Equal, |(b, a)| order(&b.record, &a.record));
                    by_function.then_with(|| held.arrival(b.slot).cmp(&held.arrival(a.slot)))
                });
                Ok::<_, Error>(())
            };
            guarded(sort).map_err(|error| error.for_key(key))?;
        }
        Ok(())
    }

    /// The rest of the slice that is being handled, with the next record last.
    #[inline(always)]
    pub(super) fn due(&self) -> &[QueueEntry] {
        &self.due
    }

    #[inline(always)]
    pub(super) fn get(&self, entry: &QueueEntry) -> Option<&Keyed<K, T>> {
        self.held.get(entry.slot)
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, entry: &QueueEntry) {
        self.held.prefetch(entry.slot);
    }

    #[inline(always)]
    pub(super) fn take_next(&mut self) -> Result<Keyed<K, T>> {
        self.due.pop().and_then(|entry| self.held.take(entry.slot)).ok_or_else(missing_record)
    }
}

#[cold]
fn missing_record() -> Cause {
    broken_invariant("a held record is due, and is missing")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use xxhash_rust::xxh3::xxh3_64;

    use super::*;
    use crate::state::storage::Files;
    use crate::util::tuning::Tuning;

    fn buffer(memory_bytes: usize) -> ReorderBuffer<u64, (u64, u64)> {
        let tuning = Tuning { callbacks_per_step: 64, chunk_bytes: 200, ..Tuning::for_share(memory_bytes) };
        let storage = StoreContext { files: Arc::new(Files::temporary()), tuning, memory_bytes };
        ReorderBuffer::restore(storage, 0..1, &[], false).unwrap()
    }

    #[test]
    fn a_missing_record_is_an_error() {
        assert!(buffer(usize::MAX).take_next().is_err());
    }

    #[test]
    fn records_leave_by_time_key_order_and_arrival_and_far_ones_keep_little_memory() {
        for memory_bytes in [usize::MAX, 60_000] {
            let (mut buffer, mut expected, mut found) = (buffer(memory_bytes), Vec::new(), Vec::new());
            let random = |seed: u64, most: u64| xxh3_64(&seed.to_le_bytes()) % most;
            for step in 0..=300 {
                let batch = (0..random(step, 100)).map(|index| {
                    let arrival = expected.len() as u64;
                    let at_ms = if index == 0 { 1_000 } else { step + random(arrival, 5) };
                    let (key, order) = (random(!arrival, 7), random(arrival << 20, 2));
                    expected.push((at_ms, key, order, arrival));
                    (
                        EventTime::from_unix_millis(at_ms as i64),
                        Keyed { hash: KeyHash(key), key, record: (order, arrival) },
                    )
                });
                let mut batch = Vec::from_iter(batch).into_iter();
                buffer.push_run(RecordRun::new(&mut batch, usize::MAX)).unwrap();
                assert!(buffer.held.capacity() < 5_000, "{}", buffer.held.capacity());
                let watermark = EventTime::from_unix_millis(if step == 300 { 1_000 } else { step as i64 });
                while buffer.has_due(watermark) {
                    buffer.release_slice(watermark, |a, b| a.0.cmp(&b.0)).unwrap();
                    while let Some(at_ms) = buffer.due().last().map(|entry| entry.at_ms as u64) {
                        let Keyed { key, record: (order, arrival), .. } = buffer.take_next().unwrap();
                        found.push((at_ms, key, order, arrival));
                    }
                }
            }
            expected.sort_unstable();
            assert_eq!(found, expected);
            assert_eq!(buffer.held.capacity(), 0);
        }
    }
}
