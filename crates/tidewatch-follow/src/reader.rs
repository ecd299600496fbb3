//! Looks at the files at intervals, and merges their records by event time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tidewatch::connector::{ReadStatus, SourceOutput, SourceReader};
use tidewatch::{EventTime, ProcessingTime, Result};

use crate::content::{Halt, Step};
use crate::format::Format;
use crate::log::{LogId, State};
use crate::pace::Pace;
use crate::position::FollowPosition;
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

/// The reader of a [`FollowSource`](crate::FollowSource).
pub struct FollowReader<F: Format> {
    table: Table<F>,
    decoder: Decoder<F>,
    pace: Pace,
    /// Logs whose next time isn't known yet. Nothing is emitted while there are any.
    unsorted: Vec<LogId>,
    turns: BinaryHeap<Turn>,
    /// What can't be read since the last look, and what the user has been told can't.
    troubles: BTreeMap<PathBuf, String>,
    told: BTreeSet<PathBuf>,
    /// Once all that the last look found has been emitted: the time before which nothing is missing.
    confirmed: Option<ProcessingTime>,
}

impl<F: Format> FollowReader<F> {
    pub(crate) fn new(table: Table<F>, decoder: Decoder<F>) -> Self {
        let (unsorted, turns, troubles, told) = Default::default();
        Self { table, decoder, pace: Pace::new(), unsorted, turns, troubles, told, confirmed: None }
    }

    /// Returns whether what it found can be relied on.
    fn look(&mut self, now: ProcessingTime) -> bool {
        let look = self.table.look(now);
        self.pace.note_look(now, self.table.file_count());
        (self.troubles, self.confirmed) = (look.troubles, None);
        self.start_merge();
        !look.is_stale
    }

    fn start_merge(&mut self) {
        let unread = self.table.logs.iter().filter(|(_, log)| log.state == State::Unread && !log.needs_check);
        self.unsorted = unread.map(|(&id, _)| id).rev().collect();
        self.turns.clear();
    }

    fn merge(&mut self, out: &mut SourceOutput<F::Record>) -> Result<ReadStatus> {
        // All that is known of the files is as of the last look.
        let (began, now) = (Instant::now(), self.pace.looked_at());
        self.decoder.set_clocks(out);
        let mut emitted = 0;
        while emitted < RECORDS_A_READ {
            let is_sorted = self.unsorted.is_empty();
            let Some(id) = self.unsorted.pop().or_else(|| self.turns.pop().map(|Reverse((.., id))| id))
            else {
                return Ok(ReadStatus::CaughtUp);
            };
            let step = if is_sorted { self.emit_next(id, out) } else { self.sort(id, now) };
            self.table.note_use(id);
            emitted += usize::from(is_sorted);
            let is_opening = self.unsorted.len() > 1 || emitted % 64 == 0;
            match step {
                Ok(()) if is_opening && began.elapsed() > LONGEST_READ => break,
                Ok(()) => {}
                Err(Halt::Busy) => {
                    self.unsorted.push(id);
                    break;
                }
                Err(Halt::Stale) => return Ok(ReadStatus::Behind),
                Err(Halt::HalfWritten) => self.table.rest(id, State::HalfWritten, now),
                Err(Halt::Unreadable(error)) if self.table.pass_over(id, &error, now) => {}
                Err(Halt::Unreadable(error)) => {
                    let Some(log) = self.table.logs.get(&id) else { continue };
                    let path = log.content.path.clone();
                    let is_news = !self.told.contains(&path);
                    self.troubles.insert(path, error.to_string());
                    if is_news {
                        break;
                    }
                }
                Err(Halt::Fatal(cause)) => return Err(cause),
            }
        }
        Ok(ReadStatus::More)
    }

    fn chunk(&self) -> usize {
        (BUFFER_BYTES / (self.unsorted.len() + self.turns.len() + 1)).clamp(SMALLEST_CHUNK, LARGEST_CHUNK)
    }

    fn sort(&mut self, id: LogId, now: ProcessingTime) -> Step<()> {
        if self.table.is_history(id)? {
            self.table.rest(id, State::History, now);
            return Ok(());
        }
        let (chunk, is_alone) = (self.chunk(), self.unsorted.is_empty() && self.turns.is_empty());
        let Some(log) = self.table.logs.get_mut(&id) else { return Ok(()) };
        // Looking ahead decodes each record twice.
        let turn = if is_alone { Some(EventTime::MIN) } else { log.turn(&mut self.decoder, chunk, now)? };
        match turn {
            Some(time) => self.turns.push(Reverse((time, log.content.stamp().modified_nanos, id))),
            None => log.rest(State::Drained, now),
        }
        Ok(())
    }

    fn emit_next(&mut self, id: LogId, out: &mut SourceOutput<F::Record>) -> Step<()> {
        let (chunk, now) = (self.chunk(), self.pace.looked_at());
        let Some(log) = self.table.logs.get_mut(&id) else { return Ok(()) };
        let Some(length) = log.decode_next(&mut self.decoder, chunk, now)? else {
            log.rest(State::Drained, now);
            return Ok(());
        };
        if log.is_at_first(&self.decoder)
            && let Some(first) = log.mark_after(length)
            && !self.table.admit(id, first, now)?
        {
            self.start_merge();
            return Ok(());
        }
        if let Some(log) = self.table.logs.get_mut(&id) {
            log.advance(length, &self.decoder);
            self.decoder.emit(log.content.stamp().modified(), out);
            self.unsorted.push(id);
        }
        Ok(())
    }

    fn has_new_trouble(&self) -> bool {
        self.troubles.keys().any(|path| !self.told.contains(path))
    }

    fn tell_troubles(&mut self, out: &SourceOutput<F::Record>) {
        for (path, why) in &self.troubles {
            if self.told.insert(path.clone()) {
                out.notify(format!("{} can't be read, so time waits for it: {why}", path.display()));
            }
        }
    }

    /// What there is to say when all that the last look found has been emitted.
    fn conclude(&mut self, out: &mut SourceOutput<F::Record>) -> ReadStatus {
        for path in self.told.extract_if(.., |path| !self.troubles.contains_key(path)) {
            out.notify(format!("time no longer waits for {}", path.display()));
        }
        if !self.troubles.is_empty() {
            return ReadStatus::Unreachable;
        }
        let asked = self.pace.looked_at();
        if self.confirmed.is_none() && self.table.write_off_gone_files(asked) {
            return ReadStatus::Unreachable;
        }
        out.confirmed_at(*self.confirmed.get_or_insert_with(|| self.table.finished_to(asked)));
        ReadStatus::CaughtUp
    }
}

impl<F: Format> SourceReader for FollowReader<F> {
    type Record = F::Record;
    type Position = FollowPosition;

    fn read(&mut self, out: &mut SourceOutput<F::Record>) -> Result<ReadStatus> {
        let now = out.now();
        let status = if self.pace.is_due(now, &self.table.lister) && !self.look(now) && !self.look(now) {
            ReadStatus::Behind
        } else if self.has_new_trouble() {
            // Time must be stopped before other files' records can move it.
            ReadStatus::Unreachable
        } else {
            self.merge(out)?
        };
        if status == ReadStatus::Behind {
            self.pace.look_again();
        }
        let status = if status == ReadStatus::CaughtUp { self.conclude(out) } else { status };
        self.tell_troubles(out);
        self.table.notices.drain(..).for_each(|notice| out.notify(notice));
        Ok(if self.told.is_empty() { status } else { ReadStatus::Unreachable })
    }

    fn position(&self) -> FollowPosition {
        self.table.position()
    }
}
