//! The read loop behind all of a source's partitions: scans when due, resolves losses, and merges by event time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tidewatch::connector::{ReadStatus, SourceOutput};
use tidewatch::{EventTime, ProcessingTime, Result};

use crate::decode::{Decoder, Format, RECORDS_PER_READ};
use crate::discovery::ScanSchedule;
use crate::file::{FileState, ReadContext, ReadError, ReadResult, TrackingId, names};
use crate::registry::FileRegistry;

/// The budget for read buffers, which all the files with unread records share.
const BUFFER_BYTES: usize = 16 << 20;
const MIN_CHUNK: usize = 2 << 10;
const MAX_CHUNK: usize = 128 << 10;
/// How long one read may take before it yields to the worker. Opening thousands of files is spread over many reads.
const READ_BUDGET: Duration = Duration::from_millis(20);

/// Orders files by their next record's time. On a tie, the file with the earlier modification time goes first.
type MergeKey = Reverse<(EventTime, i64, TrackingId)>;

/// A k-way merge of one partition's files, as the last scan found them.
#[derive(Default)]
struct Merge {
    /// The partition's files that were unread or unfinished.
    files: Vec<TrackingId>,
    /// The files whose next record's time isn't known yet. Nothing is emitted until they are all in `heap`.
    to_peek: Vec<TrackingId>,
    heap: BinaryHeap<MergeKey>,
    /// Set once the merge is exhausted: the time before which everything written has been read.
    confirmed: Option<ProcessingTime>,
    /// Whether records have just been lost. That is reported as an outage, so time waits for the grace period.
    has_lost: bool,
}

/// The partition whose time waits for an unreadable path. `None` means all partitions.
type Blocked = Option<usize>;

/// The state that all the readers of one source share, from a start of the job to its end.
pub(crate) struct FileFollower<F: Format> {
    pub(crate) registry: FileRegistry<F>,
    /// How many partitions have a reader.
    pub(crate) opened: usize,
    cx: ReadContext<F>,
    schedule: ScanSchedule,
    merges: Vec<Merge>,
    /// The files that may be the successor of one that has gone, and have yet to be compared.
    candidates: Vec<TrackingId>,
    has_open_losses: bool,
    /// The paths that have been unreadable since the last scan, each with its error.
    unreadable: BTreeMap<PathBuf, (Blocked, String)>,
    /// The unreadable paths that the user has had a notice of. Time waits for each until it has been read.
    reported: BTreeMap<PathBuf, Blocked>,
}

impl<F: Format> FileFollower<F> {
    pub(crate) fn new(registry: FileRegistry<F>, decoder: Decoder<F>) -> Self {
        Self {
            registry,
            opened: 0,
            cx: ReadContext { decoder, chunk: MIN_CHUNK, now: ProcessingTime::MIN },
            schedule: ScanSchedule::new(),
            merges: Vec::new(),
            candidates: Vec::new(),
            has_open_losses: false,
            unreadable: BTreeMap::new(),
            reported: BTreeMap::new(),
        }
    }

    /// Does one read for a partition. `now` is from the steady clock, like all the times that the follower keeps.
    pub(crate) fn read(
        &mut self,
        partition: usize,
        now: ProcessingTime,
        out: &mut SourceOutput<F::Record>,
    ) -> Result<ReadStatus> {
        self.cx.decoder.set_clocks(out);
        let is_due = self.schedule.is_due(now, &self.registry.lister);
        let mut status = if is_due && !self.scan(now) && !self.scan(now) {
            ReadStatus::Behind
        } else if let Some(status) = self.find_successors()? {
            status
        } else if self.opened < self.merges.len() {
            // Emit nothing until a new partition has its reader, or the others' records could move time past its own.
            ReadStatus::More
        } else if self.has_unreported(partition) || std::mem::take(&mut self.merges[partition].has_lost) {
            // Report the outage before emitting, or other files' records could move time past the missing ones.
            ReadStatus::Unreachable
        } else {
            self.merge(partition, out)?
        };
        match status {
            ReadStatus::Behind => self.schedule.scan_again(),
            ReadStatus::CaughtUp => status = self.confirm_caught_up(partition, now, out),
            _ => {}
        }
        self.report_unreadable(out);
        self.registry.notices.drain(..).for_each(|notice| out.notify(notice));
        let is_blocked = self.reported.values().any(|&blocked| blocks(blocked, partition));
        Ok(if is_blocked { ReadStatus::Unreachable } else { status })
    }

    /// Scans the files and restarts the merges. Returns false if files changed meanwhile, so it must be repeated.
    fn scan(&mut self, now: ProcessingTime) -> bool {
        let (began, scan) = (Instant::now(), self.registry.scan(now));
        self.cx.now = now;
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
        let active = self.registry.active_files(self.cx.now);
        self.cx.chunk = (BUFFER_BYTES / active.len().max(1)).clamp(MIN_CHUNK, MAX_CHUNK);
        self.merges.resize_with(self.registry.partitions.names.len(), Merge::default);
        for merge in &mut self.merges {
            *merge = Merge { has_lost: merge.has_lost, ..Merge::default() };
        }
        for (id, partition, is_unread) in active.into_iter().rev() {
            self.merges[partition].files.push(id);
            self.merges[partition].to_peek.extend(is_unread.then_some(id));
        }
    }

    /// Resolves each file that has gone into a successor or a loss, before any record can move time past its records.
    /// Returns `None` when that is done, or else the status with which this read ends.
    fn find_successors(&mut self) -> Result<Option<ReadStatus>> {
        let began = Instant::now();
        // An unreadable file may be the successor, so reach no conclusion while there is one. Time waits for it anyway.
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
            let result = self.identify(id);
            self.registry.note_use(id);
            match result {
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

    /// Compares a file with the known ones, as emitting its first record would, but emits nothing.
    fn identify(&mut self, id: TrackingId) -> ReadResult<()> {
        self.registry.skip_if_history(id, self.cx.now)?;
        while let Some(file) = self.registry.unread_mut(id) {
            let Some(length) = file.decode_next(&mut self.cx)? else { break };
            if self.cx.decoder.is_empty() {
                file.advance(length, &self.cx.decoder);
                continue;
            }
            if let Some(first) = file.start_fingerprint(length, &self.cx.decoder) {
                self.registry.check_if_new(id, first, self.cx.now)?;
            }
            break;
        }
        self.registry.files.get_mut(&id).into_iter().for_each(|file| file.is_identified = true);
        Ok(())
    }

    fn merge(&mut self, partition: usize, out: &mut SourceOutput<F::Record>) -> Result<ReadStatus> {
        let began = Instant::now();
        let mut emitted = 0;
        while emitted < RECORDS_PER_READ {
            let Merge { to_peek, heap, .. } = &mut self.merges[partition];
            let is_ready = to_peek.is_empty();
            let Some(id) = to_peek.pop().or_else(|| heap.pop().map(|Reverse((.., id))| id)) else {
                return Ok(ReadStatus::CaughtUp);
            };
            let result = if is_ready { self.emit_next(partition, id, out) } else { self.peek(partition, id) };
            self.registry.note_use(id);
            emitted += usize::from(is_ready);
            let is_opening = self.merges[partition].to_peek.len() > 1;
            match result {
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

    /// Handles a failure to read a file. Returns a status if the read must end, or `None` to go on with others.
    fn on_error(&mut self, id: TrackingId, error: ReadError, blocked: Blocked) -> Result<Option<ReadStatus>> {
        let now = self.cx.now;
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

    /// Finds the time of a file's next record and puts the file in the heap, or parks it if it has none.
    fn peek(&mut self, partition: usize, id: TrackingId) -> ReadResult<()> {
        self.registry.skip_if_history(id, self.cx.now)?;
        let Merge { to_peek, heap, .. } = &mut self.merges[partition];
        let Some(file) = self.registry.unread_mut(id) else { return Ok(()) };
        // A file that is alone needs no ordering, which saves decoding each record twice.
        let is_alone = to_peek.is_empty() && heap.is_empty();
        let next_time = if is_alone { Some(EventTime::MIN) } else { file.next_time(&mut self.cx)? };
        match next_time {
            Some(time) => heap.push(Reverse((time, file.stat().modified_nanos, id))),
            None => file.park(FileState::Drained, self.cx.now),
        }
        Ok(())
    }

    fn emit_next(
        &mut self,
        partition: usize,
        id: TrackingId,
        out: &mut SourceOutput<F::Record>,
    ) -> ReadResult<()> {
        let Some(file) = self.registry.files.get_mut(&id) else { return Ok(()) };
        let Some(length) = file.decode_next(&mut self.cx)? else {
            file.park(FileState::Drained, self.cx.now);
            return Ok(());
        };
        if let Some(first) = file.start_fingerprint(length, &self.cx.decoder) {
            if !self.registry.check_if_new(id, first, self.cx.now)? {
                // If the file is now a successor, its predecessor and that one's copies have changed too: start over.
                if self.registry.unread_mut(id).is_some() {
                    self.start_merges();
                }
                return Ok(());
            }
            self.registry.starts.insert((first, id));
        }
        if let Some(file) = self.registry.files.get_mut(&id) {
            file.advance(length, &self.cx.decoder);
            self.cx.decoder.emit(file.stat().modified(), out);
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

    /// Confirms up to when the input of a partition whose merge is exhausted is complete, unless a path is unreadable.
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
        let confirmed = *confirmed.get_or_insert_with(|| self.registry.finished_to(files, self.cx.now));
        out.confirmed_at(out.now() - now.since(confirmed));
        ReadStatus::CaughtUp
    }
}

fn blocks(blocked: Blocked, partition: usize) -> bool {
    blocked.is_none_or(|blocked| blocked == partition)
}
