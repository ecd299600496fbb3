//! Looks at the files at intervals, and merges the records of each partition's files by event time.
//!
//! All partitions of a source share one table of files, since a file can be renamed, copied or linked from any followed path to
//! any other, and must still be read once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tidewatch::connector::{ReadStatus, SourceOutput};
use tidewatch::{EventTime, ProcessingTime, Result};

use crate::content::{Halt, Step};
use crate::format::Format;
use crate::log::{LogId, State};
use crate::names;
use crate::pace::Pace;
use crate::records::{Decoder, RECORDS_A_READ};
use crate::table::Table;

/// Shared by all the files that have unread records.
const BUFFER_BYTES: usize = 16 << 20;
const SMALLEST_CHUNK: usize = 2 << 10;
const LARGEST_CHUNK: usize = 128 << 10;
/// Opening thousands of files is spread over many reads.
const LONGEST_READ: Duration = Duration::from_millis(20);

/// On a tie, the file that was written to earlier goes first.
type Turn = Reverse<(EventTime, i64, LogId)>;

/// What the last look found for one partition.
#[derive(Default)]
struct Merge {
    /// Its logs that were unread or unfinished.
    logs: Vec<LogId>,
    /// Logs whose next time isn't known yet. Nothing is emitted while there are any.
    unsorted: Vec<LogId>,
    turns: BinaryHeap<Turn>,
    /// Once all of it has been emitted: the time before which nothing is missing.
    confirmed: Option<ProcessingTime>,
    /// Records have been lost, which counts as an outage.
    has_lost: bool,
}

/// The partition that waits for a path that can't be read. `None` means all.
type Waiter = Option<usize>;

pub(crate) struct Follower<F: Format> {
    pub(crate) table: Table<F>,
    /// How many partitions have a reader.
    pub(crate) opened: usize,
    decoder: Decoder<F>,
    pace: Pace,
    merges: Vec<Merge>,
    /// How much of a file is read at a time.
    chunk: usize,
    /// After a file has gone: the logs that may be its successor, and have yet to be compared.
    candidates: Vec<LogId>,
    awaits_verdict: bool,
    /// What can't be read since the last look, and what the user has been told can't.
    troubles: BTreeMap<PathBuf, (Waiter, String)>,
    told: BTreeMap<PathBuf, Waiter>,
}

impl<F: Format> Follower<F> {
    pub(crate) fn new(table: Table<F>, decoder: Decoder<F>) -> Self {
        let (merges, candidates, troubles, told) = Default::default();
        let (pace, chunk) = (Pace::new(), SMALLEST_CHUNK);
        Self {
            table,
            opened: 0,
            decoder,
            pace,
            merges,
            chunk,
            candidates,
            awaits_verdict: false,
            troubles,
            told,
        }
    }

    /// `now` is by a clock that doesn't step, as are all the times that the follower keeps.
    pub(crate) fn read(
        &mut self,
        partition: usize,
        now: ProcessingTime,
        out: &mut SourceOutput<F::Record>,
    ) -> Result<ReadStatus> {
        self.decoder.set_clocks(out);
        let status = if self.pace.is_due(now, &self.table.lister) && !self.look(now) && !self.look(now) {
            ReadStatus::Behind
        } else if let Some(status) = self.find_successors()? {
            status
        } else if self.opened < self.merges.len() {
            // Time must wait for a new partition before the others' records can move it.
            ReadStatus::More
        } else if self
            .troubles
            .iter()
            .any(|(path, it)| waits(it.0, partition) && !self.told.contains_key(path))
            || std::mem::take(&mut self.merges[partition].has_lost)
        {
            // Time must be stopped before other files' records can move it.
            ReadStatus::Unreachable
        } else {
            self.merge(partition, out)?
        };
        if status == ReadStatus::Behind {
            self.pace.look_again();
        }
        let status = if status == ReadStatus::CaughtUp { self.conclude(partition, now, out) } else { status };
        self.tell_troubles(out);
        self.table.notices.drain(..).for_each(|notice| out.notify(notice));
        Ok(if self.told.values().any(|&it| waits(it, partition)) { ReadStatus::Unreachable } else { status })
    }

    /// Returns whether what it found can be relied on.
    fn look(&mut self, now: ProcessingTime) -> bool {
        let (began, look) = (Instant::now(), self.table.look(now));
        self.pace.note_look(now, self.table.file_count());
        self.start_merges();
        let waiter = |path: &PathBuf| self.table.partitions.find(&names::absolute(path));
        self.troubles =
            look.troubles.into_iter().map(|(path, why)| (path.clone(), (waiter(&path), why))).collect();
        self.candidates.clear();
        self.awaits_verdict = self.table.has_unexplained_losses();
        if began.elapsed() > LONGEST_READ {
            self.pace.note_slow_preparation();
        }
        !look.is_stale
    }

    fn start_merges(&mut self) {
        let active = self.table.active_logs(self.pace.looked_at());
        self.chunk = (BUFFER_BYTES / active.len().max(1)).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        self.merges.resize_with(self.table.partitions.names.len(), Merge::default);
        self.merges
            .iter_mut()
            .for_each(|merge| *merge = Merge { has_lost: merge.has_lost, ..Merge::default() });
        for (id, partition, is_unread) in active.into_iter().rev() {
            self.merges[partition].logs.push(id);
            self.merges[partition].unsorted.extend(is_unread.then_some(id));
        }
    }

    /// Finds out whether the files that have gone are lost, before a record can move time past theirs. `None` when that is done.
    fn find_successors(&mut self) -> Result<Option<ReadStatus>> {
        let (began, now) = (Instant::now(), self.pace.looked_at());
        // What can't be read may be the successor, and time waits for it anyway.
        while self.awaits_verdict && self.troubles.is_empty() {
            if self.candidates.is_empty() {
                self.candidates = self.table.unidentified_logs();
            }
            let Some(id) = self.candidates.pop() else {
                self.awaits_verdict = false;
                let homes = self.table.judge_losses()?;
                self.start_merges();
                for home in homes {
                    self.merges[self.table.partitions.find(&home).unwrap_or(0)].has_lost = true;
                }
                break;
            };
            let step = self.identify(id, now);
            self.table.note_use(id);
            match step {
                Ok(()) => {}
                Err(Halt::Busy) => self.candidates.push(id),
                Err(halt) => {
                    if let Some(status) = self.on_halt(id, halt, None)? {
                        return Ok(Some(status));
                    }
                }
            }
            if began.elapsed() > LONGEST_READ {
                self.pace.note_slow_preparation();
                return Ok(Some(ReadStatus::More));
            }
        }
        Ok(None)
    }

    /// Compares a log with the others as its first record would, and emits nothing.
    fn identify(&mut self, id: LogId, now: ProcessingTime) -> Step<()> {
        if self.table.is_history(id)? {
            self.table.rest(id, State::History, now);
        }
        while let Some(log) = self.table.logs.get_mut(&id).filter(|log| log.state == State::Unread) {
            let Some(length) = log.decode_next(&mut self.decoder, self.chunk, now)? else { break };
            if self.decoder.is_empty() {
                log.advance(length, &self.decoder);
                continue;
            }
            if let Some(first) = log.mark_after(length).filter(|_| log.is_at_first(&self.decoder)) {
                self.table.admit(id, first, now)?;
            }
            break;
        }
        self.table.logs.get_mut(&id).into_iter().for_each(|log| log.is_identified = true);
        Ok(())
    }

    fn merge(&mut self, partition: usize, out: &mut SourceOutput<F::Record>) -> Result<ReadStatus> {
        // All that is known of the files is as of the last look.
        let (began, now) = (Instant::now(), self.pace.looked_at());
        let mut emitted = 0;
        while emitted < RECORDS_A_READ {
            let Merge { unsorted, turns, .. } = &mut self.merges[partition];
            let is_sorted = unsorted.is_empty();
            let Some(id) = unsorted.pop().or_else(|| turns.pop().map(|Reverse((.., id))| id)) else {
                return Ok(ReadStatus::CaughtUp);
            };
            let step =
                if is_sorted { self.emit_next(partition, id, out) } else { self.sort(partition, id, now) };
            self.table.note_use(id);
            emitted += usize::from(is_sorted);
            let is_opening = self.merges[partition].unsorted.len() > 1;
            match step {
                Ok(()) if (is_opening || emitted % 64 == 0) && began.elapsed() > LONGEST_READ => {
                    if is_opening {
                        self.pace.note_slow_preparation();
                    }
                    break;
                }
                Ok(()) => {}
                Err(Halt::Busy) => {
                    self.merges[partition].unsorted.push(id);
                    break;
                }
                Err(halt) => {
                    if let Some(status) = self.on_halt(id, halt, Some(partition))? {
                        return Ok(status);
                    }
                }
            }
        }
        Ok(ReadStatus::More)
    }

    /// Puts aside a log that can't be read on. Returns a status if the read is to end.
    fn on_halt(&mut self, id: LogId, halt: Halt, waiter: Waiter) -> Result<Option<ReadStatus>> {
        let now = self.pace.looked_at();
        match halt {
            Halt::Busy => return Ok(Some(ReadStatus::More)),
            Halt::Stale => return Ok(Some(ReadStatus::Behind)),
            Halt::HalfWritten => self.table.rest(id, State::HalfWritten, now),
            Halt::Unreadable(error) if self.table.pass_over(id, &error, now) => {}
            Halt::Unreadable(error) => {
                let Some(log) = self.table.logs.get(&id) else { return Ok(None) };
                let path = log.content.path.clone();
                let is_news = !self.told.contains_key(&path);
                self.troubles.insert(path, (waiter, error.to_string()));
                return Ok(is_news.then_some(ReadStatus::More));
            }
            Halt::Fatal(cause) => return Err(cause),
        }
        Ok(None)
    }

    fn sort(&mut self, partition: usize, id: LogId, now: ProcessingTime) -> Step<()> {
        if self.table.is_history(id)? {
            self.table.rest(id, State::History, now);
            return Ok(());
        }
        let Merge { unsorted, turns, .. } = &mut self.merges[partition];
        let Some(log) = self.table.logs.get_mut(&id).filter(|log| log.state == State::Unread) else {
            return Ok(());
        };
        // Looking ahead decodes each record twice.
        let is_alone = unsorted.is_empty() && turns.is_empty();
        let turn =
            if is_alone { Some(EventTime::MIN) } else { log.turn(&mut self.decoder, self.chunk, now)? };
        match turn {
            Some(time) => turns.push(Reverse((time, log.content.stamp().modified_nanos, id))),
            None => log.rest(State::Drained, now),
        }
        Ok(())
    }

    fn emit_next(&mut self, partition: usize, id: LogId, out: &mut SourceOutput<F::Record>) -> Step<()> {
        let now = self.pace.looked_at();
        let Some(log) = self.table.logs.get_mut(&id) else { return Ok(()) };
        let Some(length) = log.decode_next(&mut self.decoder, self.chunk, now)? else {
            log.rest(State::Drained, now);
            return Ok(());
        };
        let first = log.is_at_first(&self.decoder).then(|| log.mark_after(length)).flatten();
        if let Some(first) = first {
            if !self.table.admit(id, first, now)? {
                // It goes on from another log's place, which changes that log and its copies too.
                if self.table.logs.get(&id).is_some_and(|log| log.state == State::Unread) {
                    self.start_merges();
                }
                return Ok(());
            }
            self.table.starts.insert((first, id));
        }
        if let Some(log) = self.table.logs.get_mut(&id) {
            log.advance(length, &self.decoder);
            self.decoder.emit(log.content.stamp().modified(), out);
            self.merges[partition].unsorted.push(id);
        }
        Ok(())
    }

    fn tell_troubles(&mut self, out: &SourceOutput<F::Record>) {
        for (path, (waiter, why)) in &self.troubles {
            if self.told.insert(path.clone(), *waiter).is_none() {
                out.notify(format!("{} can't be read, so time waits for it: {why}", path.display()));
            }
        }
    }

    /// What there is to say when a partition has emitted all that the last look found.
    fn conclude(
        &mut self,
        partition: usize,
        now: ProcessingTime,
        out: &mut SourceOutput<F::Record>,
    ) -> ReadStatus {
        let is_over =
            |path: &PathBuf, it: &mut Waiter| waits(*it, partition) && !self.troubles.contains_key(path);
        for (path, _) in self.told.extract_if(.., is_over) {
            out.notify(format!("time no longer waits for {}", path.display()));
        }
        if self.troubles.values().any(|it| waits(it.0, partition)) {
            return ReadStatus::Unreachable;
        }
        let Merge { logs, confirmed, .. } = &mut self.merges[partition];
        let confirmed = *confirmed.get_or_insert_with(|| self.table.finished_to(logs, self.pace.looked_at()));
        out.confirmed_at(out.now() - now.since(confirmed));
        ReadStatus::CaughtUp
    }
}

fn waits(waiter: Waiter, partition: usize) -> bool {
    waiter.is_none_or(|waiter| waiter == partition)
}
