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

use crate::decode::{Decoder, Format, RECORDS_A_READ};
use crate::discovery::ScanSchedule;
use crate::file::{FileState, ReadError, ReadResult, TrackingId, names};
use crate::registry::FileRegistry;

/// Shared by all the files that have unread records.
const BUFFER_BYTES: usize = 16 << 20;
const MIN_CHUNK: usize = 2 << 10;
const MAX_CHUNK: usize = 128 << 10;
/// Opening thousands of files is spread over many reads.
const READ_BUDGET: Duration = Duration::from_millis(20);

/// On a tie, the file that was written to earlier goes first.
type MergeKey = Reverse<(EventTime, i64, TrackingId)>;

/// What the last look found for one partition.
#[derive(Default)]
struct Merge {
    /// Its logs that were unread or unfinished.
    files: Vec<TrackingId>,
    /// Logs whose next time isn't known yet. Nothing is emitted while there are any.
    to_peek: Vec<TrackingId>,
    heap: BinaryHeap<MergeKey>,
    /// Once all of it has been emitted: the time before which nothing is missing.
    confirmed: Option<ProcessingTime>,
    /// Records have been lost, which counts as an outage.
    has_lost: bool,
}

/// The partition that waits for a path that can't be read. `None` means all.
type Blocked = Option<usize>;

pub(crate) struct Follower<F: Format> {
    pub(crate) registry: FileRegistry<F>,
    /// How many partitions have a reader.
    pub(crate) opened: usize,
    decoder: Decoder<F>,
    schedule: ScanSchedule,
    merges: Vec<Merge>,
    /// How much of a file is read at a time.
    chunk: usize,
    /// After a file has gone: the logs that may be its successor, and have yet to be compared.
    candidates: Vec<TrackingId>,
    has_open_losses: bool,
    /// What can't be read since the last look, and what the user has been told can't.
    unreadable: BTreeMap<PathBuf, (Blocked, String)>,
    reported: BTreeMap<PathBuf, Blocked>,
}

impl<F: Format> Follower<F> {
    pub(crate) fn new(registry: FileRegistry<F>, decoder: Decoder<F>) -> Self {
        Self {
            registry,
            opened: 0,
            decoder,
            schedule: ScanSchedule::new(),
            merges: Vec::new(),
            chunk: MIN_CHUNK,
            candidates: Vec::new(),
            has_open_losses: false,
            unreadable: BTreeMap::new(),
            reported: BTreeMap::new(),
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
        let status = if self.schedule.is_due(now, &self.registry.lister) && !self.scan(now) && !self.scan(now)
        {
            ReadStatus::Behind
        } else if let Some(status) = self.find_successors()? {
            status
        } else if self.opened < self.merges.len() {
            // Time must wait for a new partition before the others' records can move it.
            ReadStatus::More
        } else if self.has_unreported(partition) || std::mem::take(&mut self.merges[partition].has_lost) {
            // Time must be stopped before other files' records can move it.
            ReadStatus::Unreachable
        } else {
            self.merge(partition, out)?
        };
        if status == ReadStatus::Behind {
            self.schedule.scan_again();
        }
        let status =
            if status == ReadStatus::CaughtUp { self.confirm_caught_up(partition, now, out) } else { status };
        self.report_unreadable(out);
        self.registry.notices.drain(..).for_each(|notice| out.notify(notice));
        Ok(if self.reported.values().any(|&it| blocks(it, partition)) {
            ReadStatus::Unreachable
        } else {
            status
        })
    }

    /// Returns whether what it found can be relied on.
    fn scan(&mut self, now: ProcessingTime) -> bool {
        let (began, scan) = (Instant::now(), self.registry.scan(now));
        self.schedule.note_scan(now, self.registry.present().count());
        self.start_merges();
        let blocked = |path: &PathBuf| self.registry.partitions.find(&names::absolute(path));
        self.unreadable =
            scan.unreadable.into_iter().map(|(path, why)| (path.clone(), (blocked(&path), why))).collect();
        self.candidates.clear();
        self.has_open_losses = self.registry.has_open_losses();
        if began.elapsed() > READ_BUDGET {
            self.schedule.note_slow_scan();
        }
        !scan.is_stale
    }

    fn start_merges(&mut self) {
        let active = self.registry.active_files(self.schedule.scanned_at());
        self.chunk = (BUFFER_BYTES / active.len().max(1)).clamp(MIN_CHUNK, MAX_CHUNK);
        self.merges.resize_with(self.registry.partitions.names.len(), Merge::default);
        for merge in &mut self.merges {
            *merge = Merge { has_lost: merge.has_lost, ..Merge::default() };
        }
        for (id, partition, is_unread) in active.into_iter().rev() {
            self.merges[partition].files.push(id);
            self.merges[partition].to_peek.extend(is_unread.then_some(id));
        }
    }

    /// Finds out whether the files that have gone are lost, before a record can move time past theirs. `None` when that is done.
    fn find_successors(&mut self) -> Result<Option<ReadStatus>> {
        let (began, now) = (Instant::now(), self.schedule.scanned_at());
        // What can't be read may be the successor, and time waits for it anyway.
        while self.has_open_losses && self.unreadable.is_empty() {
            if self.candidates.is_empty() {
                self.candidates = self.registry.unidentified_files();
            }
            let Some(id) = self.candidates.pop() else {
                self.has_open_losses = false;
                let live_paths = self.registry.report_losses()?;
                self.start_merges();
                for live_path in live_paths {
                    self.merges[self.registry.partitions.find(&live_path).unwrap_or(0)].has_lost = true;
                }
                break;
            };
            let step = self.identify(id, now);
            self.registry.note_use(id);
            match step {
                Ok(()) => {}
                Err(ReadError::Busy) => self.candidates.push(id),
                Err(error) => {
                    if let Some(status) = self.on_error(id, error, None)? {
                        return Ok(Some(status));
                    }
                }
            }
            if began.elapsed() > READ_BUDGET {
                self.schedule.note_slow_scan();
                return Ok(Some(ReadStatus::More));
            }
        }
        Ok(None)
    }

    /// Compares a log with the others as its first record would, and emits nothing.
    fn identify(&mut self, id: TrackingId, now: ProcessingTime) -> ReadResult<()> {
        if self.registry.is_history(id)? {
            self.registry.park(id, FileState::History, now);
        }
        while let Some(file) = self.registry.files.get_mut(&id).filter(|file| file.state == FileState::Unread)
        {
            let Some(length) = file.decode_next(&mut self.decoder, self.chunk, now)? else { break };
            if self.decoder.is_empty() {
                file.advance(length, &self.decoder);
                continue;
            }
            if let Some(first) = file.mark_after(length).filter(|_| file.is_at_first(&self.decoder)) {
                self.registry.check_if_new(id, first, now)?;
            }
            break;
        }
        self.registry.files.get_mut(&id).into_iter().for_each(|file| file.is_identified = true);
        Ok(())
    }

    fn merge(&mut self, partition: usize, out: &mut SourceOutput<F::Record>) -> Result<ReadStatus> {
        // All that is known of the files is as of the last look.
        let (began, now) = (Instant::now(), self.schedule.scanned_at());
        let mut emitted = 0;
        while emitted < RECORDS_A_READ {
            let Merge { to_peek, heap, .. } = &mut self.merges[partition];
            let is_ready = to_peek.is_empty();
            let Some(id) = to_peek.pop().or_else(|| heap.pop().map(|Reverse((.., id))| id)) else {
                return Ok(ReadStatus::CaughtUp);
            };
            let step =
                if is_ready { self.emit_next(partition, id, out) } else { self.peek(partition, id, now) };
            self.registry.note_use(id);
            emitted += usize::from(is_ready);
            let is_opening = self.merges[partition].to_peek.len() > 1;
            match step {
                Ok(()) if (is_opening || emitted % 64 == 0) && began.elapsed() > READ_BUDGET => {
                    if is_opening {
                        self.schedule.note_slow_scan();
                    }
                    break;
                }
                Ok(()) => {}
                Err(ReadError::Busy) => {
                    self.merges[partition].to_peek.push(id);
                    break;
                }
                Err(error) => {
                    if let Some(status) = self.on_error(id, error, Some(partition))? {
                        return Ok(status);
                    }
                }
            }
        }
        Ok(ReadStatus::More)
    }

    /// Puts aside a log that can't be read on. Returns a status if the read is to end.
    fn on_error(&mut self, id: TrackingId, error: ReadError, blocked: Blocked) -> Result<Option<ReadStatus>> {
        let now = self.schedule.scanned_at();
        match error {
            ReadError::Busy => return Ok(Some(ReadStatus::More)),
            ReadError::Stale => return Ok(Some(ReadStatus::Behind)),
            ReadError::HalfWritten => self.registry.park(id, FileState::HalfWritten, now),
            ReadError::Unreadable(error) if self.registry.skip_unreadable(id, &error, now) => {}
            ReadError::Unreadable(error) => {
                let Some(file) = self.registry.files.get(&id) else { return Ok(None) };
                let path = file.content.path.clone();
                let is_new = !self.reported.contains_key(&path);
                self.unreadable.insert(path, (blocked, error.to_string()));
                return Ok(is_new.then_some(ReadStatus::More));
            }
            ReadError::Fatal(cause) => return Err(cause),
        }
        Ok(None)
    }

    fn peek(&mut self, partition: usize, id: TrackingId, now: ProcessingTime) -> ReadResult<()> {
        if self.registry.is_history(id)? {
            self.registry.park(id, FileState::History, now);
            return Ok(());
        }
        let Merge { to_peek, heap, .. } = &mut self.merges[partition];
        let Some(file) = self.registry.files.get_mut(&id).filter(|file| file.state == FileState::Unread)
        else {
            return Ok(());
        };
        // Looking ahead decodes each record twice.
        let is_alone = to_peek.is_empty() && heap.is_empty();
        let next_time =
            if is_alone { Some(EventTime::MIN) } else { file.next_time(&mut self.decoder, self.chunk, now)? };
        match next_time {
            Some(time) => heap.push(Reverse((time, file.stat().modified_nanos, id))),
            None => file.park(FileState::Drained, now),
        }
        Ok(())
    }

    fn emit_next(
        &mut self,
        partition: usize,
        id: TrackingId,
        out: &mut SourceOutput<F::Record>,
    ) -> ReadResult<()> {
        let now = self.schedule.scanned_at();
        let Some(file) = self.registry.files.get_mut(&id) else { return Ok(()) };
        let Some(length) = file.decode_next(&mut self.decoder, self.chunk, now)? else {
            file.park(FileState::Drained, now);
            return Ok(());
        };
        let first = file.is_at_first(&self.decoder).then(|| file.mark_after(length)).flatten();
        if let Some(first) = first {
            if !self.registry.check_if_new(id, first, now)? {
                // It goes on from another log's place, which changes that log and its copies too.
                if self.registry.files.get(&id).is_some_and(|file| file.state == FileState::Unread) {
                    self.start_merges();
                }
                return Ok(());
            }
            self.registry.starts.insert((first, id));
        }
        if let Some(file) = self.registry.files.get_mut(&id) {
            file.advance(length, &self.decoder);
            self.decoder.emit(file.stat().modified(), out);
            self.merges[partition].to_peek.push(id);
        }
        Ok(())
    }

    /// Whether the partition is blocked by an unreadable path that the user has had no notice of yet.
    fn has_unreported(&self, partition: usize) -> bool {
        let mut blocking = self.unreadable.iter().filter(|(_, (blocked, _))| blocks(*blocked, partition));
        blocking.any(|(path, _)| !self.reported.contains_key(path))
    }

    fn report_unreadable(&mut self, out: &SourceOutput<F::Record>) {
        for (path, (blocked, why)) in &self.unreadable {
            if self.reported.insert(path.clone(), *blocked).is_none() {
                out.notify(format!("{} can't be read, so time waits for it: {why}", path.display()));
            }
        }
    }

    /// What there is to say when a partition has emitted all that the last look found.
    fn confirm_caught_up(
        &mut self,
        partition: usize,
        now: ProcessingTime,
        out: &mut SourceOutput<F::Record>,
    ) -> ReadStatus {
        let is_over =
            |path: &PathBuf, it: &mut Blocked| blocks(*it, partition) && !self.unreadable.contains_key(path);
        for (path, _) in self.reported.extract_if(.., is_over) {
            out.notify(format!("time no longer waits for {}", path.display()));
        }
        if self.unreadable.values().any(|it| blocks(it.0, partition)) {
            return ReadStatus::Unreachable;
        }
        let Merge { files, confirmed, .. } = &mut self.merges[partition];
        let confirmed =
            *confirmed.get_or_insert_with(|| self.registry.finished_to(files, self.schedule.scanned_at()));
        out.confirmed_at(out.now() - now.since(confirmed));
        ReadStatus::CaughtUp
    }
}

fn blocks(blocked: Blocked, partition: usize) -> bool {
    blocked.is_none_or(|blocked| blocked == partition)
}
