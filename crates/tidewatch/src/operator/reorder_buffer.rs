//! The reorder buffer, in which records wait for the watermark so that they can be handled in time order.
//!
//! When the records in memory outgrow their share of it, or wait through checkpoints, they are spilled as a sorted run.
//! Runs are read back a chunk at a time as they come due. A record is in memory or after a run's cursor, never both.
//! Short-lived records stay in memory at a checkpoint, which gets a copy that only a restore reads.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::ops::Range;

use crate::codec::{self, Data};
use crate::error::{Cause, Error, Result, broken_invariant, guarded};
use crate::key::{Key, KeyHash};
use crate::state::storage::snapshot::{HeldRecord, KeyedSnapshot, ReorderSnapshot, RunRef, overlap};
use crate::state::storage::{Files, RunCursor, RunWriter, StoreContext, read_chunk};
use crate::state::store::{KeyValueSampler, SizeEstimator};
use crate::time::EventTime;
use crate::time::element::Keyed;
use crate::time::timer::{Lookahead, QueueEntry, TimeQueue};
use crate::util::slots::Slots;
use crate::util::tuning::WRITE_BATCH;

struct SpilledRun {
    stored: RunRef,
    /// Whether a checkpoint refers to the run. If so, only the cleanup of checkpoints may remove its file.
    checkpointed: bool,
}

pub(super) struct ReorderBuffer<K, T> {
    storage: StoreContext,
    groups: Range<usize>,
    queue: TimeQueue,
    /// The records in memory, each with its sequence number of arrival.
    records: Slots<(u64, Keyed<K, T>)>,
    arrived: u64,
    arrived_by_snapshot: u64,
    /// Records of one key and timestamp that have left the queue together, sorted so that the next is last.
    tied: Vec<QueueEntry>,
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
            queue: TimeQueue::default(),
            records: Slots::new(),
            arrived,
            arrived_by_snapshot: arrived,
            tied: Vec::new(),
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

    pub(super) fn snapshot(&mut self) -> Result<ReorderSnapshot> {
        // Merge small runs: while the watermark stands still, each checkpoint would add one for good.
        let small_bytes = self.storage.tuning.file_bytes as u64 / 4;
        let mut small: Vec<_> =
            self.runs.iter().map(|(number, run)| (run.stored.file.bytes, number)).collect();
        small.retain(|&(bytes, _)| bytes < small_bytes);
        if small.len() > self.storage.tuning.small_files {
            small.sort_unstable();
            for &(_, number) in &small[..small.len() / 2] {
                self.cursors.retain(|cursor| cursor.0.1 != number);
                while self.load_chunk(number)?.is_some() {}
            }
        }
        let copies = if self.is_short_lived() { self.copy()? } else { self.spill().map(|()| Vec::new())? };
        self.runs.iter_mut().for_each(|run| run.checkpointed = true);
        self.arrived_by_snapshot = self.arrived;
        let runs = [self.runs(), copies].concat();
        Ok(ReorderSnapshot { runs, arrived: self.arrived, samples: self.samples.stored() })
    }

    /// Whether the records in memory mostly came since the last snapshot, and fill their table well enough to keep it.
    fn is_short_lived(&self) -> bool {
        let old =
            self.records.iter().filter(|(_, (arrived, _))| *arrived <= self.arrived_by_snapshot).count();
        4 * old <= self.records.len() && self.records.high_water() <= 4 * self.records.len()
    }

    pub(super) fn runs(&self) -> Vec<RunRef> {
        self.runs.iter().map(|(_, run)| run.stored.clone()).collect()
    }

    /// The records of the keys with these hashes that have not been spilled.
    pub(super) fn in_memory(&self, hashes: &[KeyHash]) -> impl Iterator<Item = (EventTime, &Keyed<K, T>)> {
        let wanted = self.queue.iter().chain(&self.tied).filter(|due| hashes.contains(&due.hash));
        wanted.map(|due| (EventTime::from_unix_millis(due.at_ms), &self.records[due.slot].1))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let slot_bytes = size_of::<(u64, Keyed<K, T>)>() + size_of::<QueueEntry>();
        self.records.high_water() * slot_bytes * 3 / 2 + self.records.len() * self.sizes.average_bytes
    }

    #[inline(always)]
    pub(super) fn push(&mut self, time: EventTime, keyed: Keyed<K, T>) -> Result<()> {
        self.arrived += 1;
        let slot = self.insert(time.unix_millis(), self.arrived, keyed);
        if self.samples.is_eager() {
            let (_, Keyed { key, record, .. }) = &self.records[slot];
            self.samples.check(key, Some(record))?;
        }
        if self.sizes.is_due() { self.spill_if_needed(slot) } else { Ok(()) }
    }

    #[inline(never)]
    fn spill_if_needed(&mut self, newest: usize) -> Result<()> {
        self.sizes.measure(&self.records[newest].1, 0)?;
        if self.memory_bytes() > self.storage.memory_bytes / 3 { self.spill() } else { Ok(()) }
    }

    #[inline(always)]
    fn insert(&mut self, at_ms: i64, arrived: u64, keyed: Keyed<K, T>) -> usize {
        let (hash, slot) = (keyed.hash, self.records.insert((arrived, keyed)));
        self.queue.push(QueueEntry { at_ms, hash, slot });
        slot
    }

    /// The timestamp of the next record, if it is not after `limit`. Loads any spilled chunk that may come first.
    #[inline(always)]
    pub(super) fn next_time(&mut self, limit: EventTime) -> Result<Option<EventTime>> {
        let mut next = self.tied.last().copied();
        while next.is_none() {
            let first = self.queue.peek(limit.unix_millis(), |_| {});
            let bound = first.map_or((limit.unix_millis(), KeyHash(u64::MAX)), |due| (due.at_ms, due.hash));
            match self.cursors.peek() {
                Some(&Reverse((cursor, number))) if (cursor.at_ms, cursor.hash) <= bound => {
                    self.cursors.pop();
                    let after = self.load_chunk(number)?;
                    self.cursors.extend(after.map(|cursor| Reverse((cursor, number))));
                }
                _ if first.is_none() => break,
                _ => next = first,
            }
        }
        Ok(next.map(|due| EventTime::from_unix_millis(due.at_ms)))
    }

    #[inline]
    pub(super) fn has_upcoming(&self) -> bool {
        self.queue.has_upcoming()
    }

    /// Prefetches the records that are some way ahead, and calls `near` with the next few, prefetched earlier.
    pub(super) fn look_ahead(&mut self, near: impl Fn(&T)) -> Option<Lookahead<'_>> {
        let upcoming = self.queue.upcoming()?;
        upcoming.near.iter().for_each(|due| near(&self.records[due.slot].1.record));
        upcoming.far.iter().for_each(|due| self.records.prefetch(due.slot));
        Some(upcoming)
    }

    /// Picks the next record, whose `time` `next_time` has just given, and breaks ties by `order`. Pass the slot to
    /// `take`.
    #[inline(always)]
    pub(super) fn next_slot(
        &mut self,
        time: EventTime,
        order: impl Fn(&T, &T) -> Ordering,
    ) -> Result<usize, Error> {
        if self.tied.is_empty()
            && let Some(first) = self.queue.peek(time.unix_millis(), |_| {})
        {
            self.queue.pop(first);
            if self.queue.peek(time.unix_millis(), |_| {}).is_none_or(|next| next.hash != first.hash) {
                return Ok(first.slot);
            }
            self.gather_tied(first, order)?;
        }
        Ok(self.tied.pop().ok_or_else(missing_record)?.slot)
    }

    #[inline(always)]
    pub(super) fn take(&mut self, slot: usize) -> Result<Keyed<K, T>> {
        self.records.remove(slot).map(|(_, keyed)| keyed).ok_or_else(missing_record)
    }

    /// Moves `first`, and the queued records with its key and timestamp, to `tied`, and sorts them there.
    #[inline(never)]
    fn gather_tied(&mut self, first: QueueEntry, order: impl Fn(&T, &T) -> Ordering) -> Result<(), Error> {
        self.tied.push(first);
        while let Some(due) = self.queue.peek(first.at_ms, |_| {}).filter(|due| due.hash == first.hash) {
            self.queue.pop(due);
            self.tied.push(due);
        }
        let key = &self.records[first.slot].1.key;
        let sort = || {
            self.tied.sort_unstable_by(|a, b| {
                let ((a_arrived, a), (b_arrived, b)) = (&self.records[a.slot], &self.records[b.slot]);
                order(&a.record, &b.record).then(a_arrived.cmp(b_arrived)).reverse()
            });
            Ok::<_, Error>(())
        };
        guarded(sort).map_err(|error| error.for_key(key))
    }

    fn add_run(&mut self, run: SpilledRun) {
        self.cursors.push(Reverse((run.stored.cursor, self.runs.next())));
        self.runs.insert(run);
    }

    /// Moves a run's next chunk into memory, and returns its new cursor. A run that has ended is dropped.
    #[inline(never)]
    fn load_chunk(&mut self, number: usize) -> Result<Option<RunCursor>> {
        let RunRef { file, groups, cursor } = &self.runs[number].stored;
        let (chunk, next) = read_chunk(&self.storage.files, file, *cursor, self.storage.tuning.chunk_bytes)?;
        let groups = groups.clone();
        let mut rest = &chunk[..];
        while !rest.is_empty() {
            let (at_ms, arrived, hash, key, record): HeldRecord<K, T> = codec::decode_next(&mut rest)?;
            if groups.contains(&hash.group()) {
                self.insert(at_ms, arrived, Keyed { hash, key, record });
            }
        }
        if let Some(next) = next {
            self.runs[number].stored.cursor = next;
        } else if let Some(run) = self.runs.remove(number).filter(|run| !run.checkpointed) {
            self.storage.files.remove(&run.stored.file.name)?;
        }
        Ok(next)
    }

    #[inline(never)]
    fn spill(&mut self) -> Result<()> {
        let mut queue = std::mem::take(&mut self.queue);
        self.tied.drain(..).for_each(|due| queue.push(due));
        for stored in self.write(queue)? {
            self.add_run(SpilledRun { stored, checkpointed: false });
        }
        self.records = Slots::new();
        Ok(())
    }

    fn copy(&mut self) -> Result<Vec<RunRef>> {
        let mut queue = TimeQueue::default();
        self.queue.iter().chain(&self.tied).for_each(|&due| queue.push(due));
        self.write(queue)
    }

    /// Writes the records in `queue` as sorted runs, one to a file. They stay in memory.
    fn write(&mut self, mut queue: TimeQueue) -> Result<Vec<RunRef>> {
        let (mut file, mut run) = (Files::header(), RunWriter::new(self.storage.tuning.chunk_bytes));
        let (mut next, mut written) = (Vec::new(), Vec::new());
        let mut close = |run: &mut RunWriter, file: &mut Vec<u8>| -> Result<()> {
            if let Some(cursor) = run.finish(file)? {
                let stored = self.storage.files.put("held", file)?;
                written.push(RunRef { file: stored, groups: self.groups.clone(), cursor });
                file.truncate(Files::HEADER_BYTES);
            }
            Ok(())
        };
        while queue.len() > 0 {
            let pop = || queue.peek(i64::MAX, |_| {}).inspect(|&due| queue.pop(due));
            next.extend(std::iter::from_fn(pop).take(WRITE_BATCH));
            next.iter().for_each(|due| self.records.prefetch(due.slot));
            for (_, Keyed { hash, key, record }) in next.iter().map(|due| &self.records[due.slot]) {
                self.samples.observe(*hash, key, Some(record))?;
            }
            for due in next.drain(..) {
                let (arrived, Keyed { hash, key, record }) = &self.records[due.slot];
                let stored: HeldRecord<_, _> = (due.at_ms, *arrived, *hash, key, record);
                codec::append(run.item(&mut file, due.at_ms, *hash)?, &stored)?;
                if file.len() >= self.storage.tuning.file_bytes {
                    close(&mut run, &mut file)?;
                }
            }
        }
        close(&mut run, &mut file).map(|()| written)
    }
}

fn missing_record() -> Cause {
    broken_invariant("a held record is due, and is missing")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::util::tuning::Tuning;

    #[test]
    fn a_missing_record_is_an_error() {
        let (files, tuning) = (Arc::new(Files::temporary()), Tuning::for_share(usize::MAX));
        let storage = StoreContext { files, tuning, memory_bytes: usize::MAX };
        let mut buffer = ReorderBuffer::restore(storage, 0..1, &[], false).unwrap();
        let time = EventTime::from_unix_millis(1);
        buffer.push(time, Keyed { hash: KeyHash(0), key: 1, record: 2 }).unwrap();
        let slot = buffer.next_slot(time, u8::cmp).unwrap();
        assert_eq!(buffer.take(slot).unwrap().record, 2);
        assert!(buffer.take(slot).is_err() && buffer.next_slot(time, u8::cmp).is_err());
    }
}
