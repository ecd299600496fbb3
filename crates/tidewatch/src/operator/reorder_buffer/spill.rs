//! The part of [`ReorderBuffer`] that writes records to disk as sorted runs, and reads them back.

use std::cmp::Reverse;

use super::{HeldRecords, ReorderBuffer, missing_record};
use crate::codec::{self, Data};
use crate::error::Result;
use crate::key::Key;
use crate::state::storage::snapshot::{HeldRecord, ReorderSnapshot, RunRef};
use crate::state::storage::{Files, RunCursor, RunWriter, read_chunk};
use crate::time::EventTime;
use crate::time::element::Keyed;
use crate::time::timer::{Rank, SortedRuns};
use crate::util::tuning::WRITE_BATCH;

/// This many chunks are read together, so that their records are sorted together.
const CHUNKS_AT_ONCE: usize = 16;

pub(super) struct SpilledRun {
    pub(super) stored: RunRef,
    /// Whether a checkpoint refers to the run. If so, only the cleanup of checkpoints may remove its file.
    pub(super) checkpointed: bool,
}

impl<K: Key, T: Data> ReorderBuffer<K, T> {
    pub(crate) fn snapshot(&mut self) -> Result<ReorderSnapshot> {
        // Merge small runs: while the watermark stands still, each checkpoint would add one for good.
        let small_bytes = self.storage.tuning.file_bytes as u64 / 4;
        let mut small: Vec<_> =
            self.runs.iter().map(|(number, run)| (run.stored.file.bytes, number)).collect();
        small.retain(|&(bytes, _)| bytes < small_bytes);
        if small.len() > self.storage.tuning.small_files {
            small.sort_unstable();
            self.held.close_buffer();
            for &(_, number) in &small[..small.len() / 2] {
                self.cursors.retain(|cursor| cursor.0.1 != number);
                while self.load_chunk(number)?.0.is_some() {}
            }
        }
        let copies = if self.is_short_lived() { self.write()? } else { self.spill().map(|()| Vec::new())? };
        self.runs.iter_mut().for_each(|run| run.checkpointed = true);
        self.arrived_by_snapshot = self.arrived;
        self.held.close_buffer();
        let runs = [self.runs(), copies].concat();
        Ok(ReorderSnapshot { runs, arrived: self.arrived, samples: self.samples.stored() })
    }

    /// Whether the records in memory mostly came since the last snapshot.
    fn is_short_lived(&self) -> bool {
        4 * self.held.arrived_by(self.arrived_by_snapshot) <= self.held.len()
    }

    pub(crate) fn runs(&self) -> Vec<RunRef> {
        self.runs.iter().map(|(_, run)| run.stored.clone()).collect()
    }

    pub(super) fn add_run(&mut self, run: SpilledRun) {
        self.cursors.push(Reverse((run.stored.cursor, self.runs.next())));
        self.runs.insert(run);
    }

    /// The rank of the first record on disk.
    #[inline]
    pub(super) fn first_spilled(&self) -> Option<Rank> {
        self.cursors.peek().map(|Reverse((cursor, _))| Rank::new(cursor.at_ms, cursor.hash))
    }

    /// Loads chunks until the first record up to `limit` is in memory, with all that tie with it. Returns the rank up to
    /// which all records are in memory, or `limit`.
    pub(super) fn load_due(&mut self, limit: Rank) -> Result<Rank> {
        while let Some(spilled) = self.first_spilled().filter(|&spilled| spilled <= limit) {
            if self.queue.first(spilled).is_some_and(|first| first < spilled) {
                return Ok(spilled.just_before());
            }
            let mut room = CHUNKS_AT_ONCE * self.storage.tuning.chunk_bytes;
            while room > 0
                && self.first_spilled().is_some_and(|spilled| spilled <= limit)
                && let Some(Reverse((_, number))) = self.cursors.pop()
            {
                let (after, bytes) = self.load_chunk(number)?;
                self.cursors.extend(after.map(|cursor| Reverse((cursor, number))));
                room = room.saturating_sub(bytes);
            }
        }
        Ok(limit)
    }

    /// Moves a run's next chunk into memory. Returns the run's new cursor, and the chunk's size. A run that has ended is
    /// dropped.
    fn load_chunk(&mut self, number: usize) -> Result<(Option<RunCursor>, usize)> {
        let RunRef { file, groups, cursor } = &self.runs[number].stored;
        let (chunk, next) = read_chunk(&self.storage.files, file, *cursor, self.storage.tuning.chunk_bytes)?;
        let groups = groups.clone();
        let mut rest = &chunk[..];
        while !rest.is_empty() {
            let (at_ms, arrived, hash, key, record): HeldRecord<K, T> = codec::decode_next(&mut rest)?;
            if groups.contains(&hash.group()) {
                self.insert(EventTime::from_unix_millis(at_ms), arrived, Keyed { hash, key, record });
            }
        }
        if let Some(next) = next {
            self.runs[number].stored.cursor = next;
        } else if let Some(run) = self.runs.remove(number).filter(|run| !run.checkpointed) {
            self.storage.files.remove(&run.stored.file.name)?;
        }
        Ok((next, chunk.len()))
    }

    #[inline(never)]
    pub(super) fn spill(&mut self) -> Result<()> {
        for stored in self.write()? {
            self.add_run(SpilledRun { stored, checkpointed: false });
        }
        (self.held, self.queue) =
            (HeldRecords::new(), SortedRuns::new(self.storage.tuning.callbacks_per_step));
        self.due.clear();
        Ok(())
    }

    /// Writes the records in memory as sorted runs, one to a file. They stay in memory.
    fn write(&mut self) -> Result<Vec<RunRef>> {
        let (mut queue, mut slice) = (SortedRuns::new(self.storage.tuning.callbacks_per_step), Vec::new());
        self.queue.iter().chain(&self.due).for_each(|&entry| queue.push(entry));
        let (mut file, mut run) = (Files::header(), RunWriter::new(self.storage.tuning.chunk_bytes));
        let mut written = Vec::new();
        let mut close = |run: &mut RunWriter, file: &mut Vec<u8>| -> Result<()> {
            if let Some(cursor) = run.finish(file)? {
                let stored = self.storage.files.put("held", file)?;
                written.push(RunRef { file: stored, groups: self.groups.clone(), cursor });
                file.truncate(Files::HEADER_BYTES);
            }
            Ok(())
        };
        while queue.len() > 0 {
            queue.take_slice(Rank::end_of(i64::MAX), |_| true, &mut slice);
            for batch in slice.rchunks(WRITE_BATCH) {
                batch.iter().for_each(|entry| self.held.prefetch(entry.slot));
                for entry in batch.iter().rev() {
                    let Keyed { hash, key, record } = self.held.get(entry.slot).ok_or_else(missing_record)?;
                    self.samples.observe(*hash, key, Some(record))?;
                    let stored: HeldRecord<_, _> =
                        (entry.at_ms, self.held.arrival(entry.slot), *hash, key, record);
                    codec::append(run.item(&mut file, entry.at_ms, *hash)?, &stored)?;
                    if file.len() >= self.storage.tuning.file_bytes {
                        close(&mut run, &mut file)?;
                    }
                }
            }
        }
        close(&mut run, &mut file).map(|()| written)
    }
}
