//! The source that reads an inbox's queue, and makes its watermarks.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use serde::{Deserialize, Serialize};

use super::arrival_clock::ArrivalClock;
use super::inbox_queue::InboxQueue;
use crate::api::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use crate::checkpoint::InboxLog;
use crate::codec::{self, Data};
use crate::error::Result;
use crate::time::watermark::ClockStep;
use crate::time::{EventTime, ProcessingTime};
use crate::util::threads::lock;

const RECORDS_PER_READ: u64 = 1024;

type Timestamp<T> = Arc<dyn Fn(&T) -> EventTime + Send + Sync>;
/// `None` until the job first opens it. It lasts through restarts.
type SharedLog = Arc<Mutex<Option<InboxLog>>>;

#[derive(Serialize, Deserialize)]
pub(crate) struct InboxPosition {
    /// The number of the next record to read.
    next_in_inbox: u64,
    /// How far the wall clock has been stepped away from the clock that stamps arrivals.
    steps: ClockStep,
}

pub(crate) struct InboxSource<T> {
    queue: Arc<InboxQueue>,
    /// `None` if records are stamped by their arrival.
    timestamp: Option<Timestamp<T>>,
    log: SharedLog,
}

impl<T> InboxSource<T> {
    pub(crate) fn new(queue: Arc<InboxQueue>, timestamp: Option<Timestamp<T>>) -> Self {
        Self { queue, timestamp, log: SharedLog::default() }
    }
}

impl<T: Data> Source for InboxSource<T> {
    type Record = T;
    type Position = InboxPosition;
    type Reader = InboxReader<T>;

    fn partitions(&self) -> Result<usize> {
        Ok(1)
    }

    fn is_live(&self) -> bool {
        true
    }

    fn open(&self, _: usize, after: Option<InboxPosition>) -> Result<InboxReader<T>> {
        let (queue, next) = (Arc::clone(&self.queue), after.as_ref().map(|position| position.next_in_inbox));
        let (folder, may_drop) =
            queue.storage.get().ok_or("an inbox can't run in a harness: use `testing::Input` there")?;
        let mut log = lock(&self.log);
        if log.is_none() {
            let (opened, records) = InboxLog::open(folder, &queue.id, next)?;
            for record in &records {
                codec::decode_next_stored::<T>(&mut &record.bytes[..], *may_drop).map_err(|cause| {
                    format!(
                        "a record that was sent before the last stop doesn't fit the inbox's type: {cause}. The earlier \
                         program can still read it"
                    )
                })?;
            }
            let state = &mut *queue.state.lock();
            (state.first, state.has_log) = (next.unwrap_or(0), !folder.is_shared);
            records.into_iter().for_each(|record| state.push(record));
            (state.durable, *log) = (state.end(), Some(opened));
        }
        next.inspect(|&next| queue.state.change(|state| state.on_checkpoint(next)));
        Ok(InboxReader {
            queue,
            timestamp: self.timestamp.clone(),
            log: Arc::clone(&self.log),
            log_thread: None,
            has_started: false,
            was_down: next.is_some(),
            next: next.unwrap_or(0),
            earlier_steps: after.map(|position| position.steps).unwrap_or_default(),
            new_steps: ClockStep::default(),
        })
    }

    fn on_checkpoint(&self, positions: Vec<(usize, InboxPosition)>) {
        for (_, position) in positions {
            self.queue.state.change(|state| state.on_checkpoint(position.next_in_inbox));
        }
    }
}

pub(crate) struct InboxReader<T> {
    queue: Arc<InboxQueue>,
    timestamp: Option<Timestamp<T>>,
    log: SharedLog,
    log_thread: Option<JoinHandle<()>>,
    has_started: bool,
    /// Whether senders were turned away before this start, and may send those records again.
    was_down: bool,
    next: u64,
    /// The wall clock's steps before this reader's first read, and since.
    earlier_steps: ClockStep,
    new_steps: ClockStep,
}

impl<T: Data> InboxReader<T> {
    /// Opens the inbox to senders. That waits for the first read, since a job that is refused must write nothing.
    fn start(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        out.time.follows_clock = self.timestamp.is_none();
        let has_log = self.queue.state.change(|state| {
            let earliest = state.newest_stamp.unwrap_or(EventTime::MIN).max(out.time.watermark.just_after());
            let wall = out.time.stepped.undo(on_wall_clock(EventTime::now()));
            let clock = *state.clock.get_or_insert(ArrivalClock::start(wall, self.earlier_steps, earliest));
            self.earlier_steps = clock.steps(wall);
            state.reader = Some(out.waker().clone());
            state.has_log
        });
        if has_log {
            let (queue, log) = (Arc::clone(&self.queue), Arc::clone(&self.log));
            let write = move || lock(&log).iter_mut().for_each(|log| queue.write_log(log));
            self.log_thread = Some(thread::Builder::new().name("tidewatch-inbox".to_owned()).spawn(write)?);
        }
        Ok(())
    }
}

impl<T: Data> SourceReader for InboxReader<T> {
    type Record = T;
    type Position = InboxPosition;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        if !std::mem::replace(&mut self.has_started, true) {
            self.start(out)?;
            if self.was_down && self.timestamp.is_some() {
                return Ok(ReadStatus::Unreachable);
            }
        }
        if std::mem::replace(&mut self.new_steps, out.time.stepped) != out.time.stepped {
            out.request_checkpoint();
        }
        let mut state = self.queue.state.lock();
        state.log_failure.take().map_or(Ok(()), Err)?;
        let readable = if state.has_log { state.durable } else { state.end() };
        let end = readable.min(self.next + RECORDS_PER_READ);
        let records = Vec::from_iter(state.records_from(self.next).take((end - self.next) as usize).cloned());
        // Stamps are given under this lock, so no record that is still to be read has an earlier one.
        let unread_from =
            state.records_from(end).next().map_or_else(|| self.queue.now(&state), |record| record.stamp);
        if state.needs_checkpoint(end) {
            out.request_checkpoint();
        }
        drop(state);
        for logged in records {
            let record = codec::decode(&logged.bytes)?;
            match &self.timestamp {
                Some(timestamp) => {
                    out.emit_written_at(timestamp(&record), on_wall_clock(logged.stamp), record)
                }
                None => out.emit(logged.stamp, record),
            }
        }
        self.next = end;
        match self.timestamp {
            Some(_) => out.confirmed_at(on_wall_clock(unread_from)),
            None => out.advance_watermark(unread_from.just_before()),
        }
        Ok(if end < readable { ReadStatus::More } else { ReadStatus::CaughtUp })
    }

    fn position(&self) -> InboxPosition {
        InboxPosition { next_in_inbox: self.next, steps: self.earlier_steps.and(self.new_steps) }
    }

    fn backlog(&self) -> Option<u64> {
        Some(self.queue.state.lock().end() - self.next)
    }
}

fn on_wall_clock(stamp: EventTime) -> ProcessingTime {
    ProcessingTime::from_unix_millis(stamp.unix_millis())
}

/// Ends the log's thread, so that nothing is written once the job has let go of its folder.
impl<T> Drop for InboxReader<T> {
    fn drop(&mut self) {
        self.queue.state.lock().reader = None;
        self.queue.has_work.notify_one();
        _ = self.log_thread.take().map(JoinHandle::join);
    }
}
