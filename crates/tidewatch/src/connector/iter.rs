//! A source that reads an iterator.

use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{ReadStatus, Source, SourceOutput, SourceReader};
use crate::error::{Result, panic_cause};
use crate::time::EventTime;

const READ_AHEAD: usize = 4096;
const RECORDS_A_READ: usize = 1024;
/// An iterator that takes longer than this for an item is taken to be waiting for one to exist.
const CAUGHT_UP_AFTER: Duration = Duration::from_millis(100);

type Timestamped<T> = Box<dyn Iterator<Item = (EventTime, T)> + Send>;

/// A source with one partition: the items of an iterator.
///
/// The iterator runs on a thread of its own, so it may block, as a channel's receiver does. Timers go on firing
/// meanwhile.
///
/// A job that resumes from a checkpoint skips the items that it had read, so the iterator must give the same ones again.
pub struct IterSource<T>(Mutex<Box<dyn FnMut() -> Option<Timestamped<T>> + Send>>);

impl<T: Send + 'static> IterSource<T> {
    /// Reads `records`, and stamps each with the time that `timestamp` gives it.
    pub fn new(
        records: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
        mut timestamp: impl FnMut(&T) -> EventTime + Send + 'static,
    ) -> Self {
        let mut once =
            Some(Box::new(records.into_iter().map(move |record| (timestamp(&record), record))) as _);
        Self(Mutex::new(Box::new(move || once.take())))
    }

    /// The same, for a job that may [restart](crate::Restarts): `records` makes the iterator anew each time.
    pub fn replayable<I: IntoIterator<Item = T, IntoIter: Send + 'static>>(
        records: impl Fn() -> I + Send + 'static,
        timestamp: impl Fn(&T) -> EventTime + Clone + Send + 'static,
    ) -> Self {
        Self(Mutex::new(Box::new(move || {
            let timestamp = timestamp.clone();
            Some(Box::new(records().into_iter().map(move |record| (timestamp(&record), record))))
        })))
    }
}

impl<T: Send + 'static> Source for IterSource<T> {
    type Record = T;
    /// The number of items read.
    type Position = usize;
    type Reader = IterReader<T>;

    fn partitions(&self) -> Result<usize> {
        Ok(1)
    }

    fn open(&self, _: usize, after: Option<usize>) -> Result<IterReader<T>> {
        let records = self.0.lock().unwrap_or_else(PoisonError::into_inner)();
        let (records, position) = (
            records
                .ok_or("its iterator can't be read again: make the source with `IterSource::replayable`")?,
            after.unwrap_or(0),
        );
        let (sender, receiver) = sync_channel(READ_AHEAD);
        // A send fails only when the job has stopped, and then nobody wants the rest.
        let pump = move || {
            let mut records = records;
            let skipped = records.by_ref().take(position).count();
            if skipped == position {
                _ = records.try_for_each(|record| sender.send(record));
            }
            skipped == position
        };
        let thread = thread::Builder::new().name("tidewatch-iterator".to_owned()).spawn(pump)?;
        Ok(IterReader { receiver, thread: Some(thread), position, empty_since: None })
    }
}

/// The reader of an [`IterSource`].
pub struct IterReader<T> {
    receiver: Receiver<(EventTime, T)>,
    /// Returns whether the iterator reached the position.
    thread: Option<JoinHandle<bool>>,
    position: usize,
    empty_since: Option<Instant>,
}

impl<T: Send + 'static> SourceReader for IterReader<T> {
    type Record = T;
    type Position = usize;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        for _ in 0..RECORDS_A_READ {
            match self.receiver.try_recv() {
                Ok((time, record)) => {
                    out.emit(time, record);
                    self.position += 1;
                    self.empty_since = None;
                }
                Err(TryRecvError::Empty) => {
                    let waiting = self.empty_since.get_or_insert_with(Instant::now).elapsed();
                    return Ok(if waiting < CAUGHT_UP_AFTER {
                        ReadStatus::Behind
                    } else {
                        ReadStatus::CaughtUp
                    });
                }
                Err(TryRecvError::Disconnected) => {
                    if let Some(thread) = self.thread.take()
                        && !thread.join().map_err(|payload| panic_cause(&*payload))?
                    {
                        return Err("its iterator is shorter than it was at the checkpoint".into());
                    }
                    return Ok(ReadStatus::Ended);
                }
            }
        }
        Ok(ReadStatus::More)
    }

    fn position(&self) -> usize {
        self.position
    }
}
