//! A source that reads an iterator.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{ReadStatus, Source, SourceOutput, SourceReader};
use crate::error::{Error, Result, panic_cause};
use crate::plumbing::threads::lock;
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
/// A job that is to resume from a checkpoint must say whether the iterator then starts over: use
/// [`replayable`](Self::replayable) or [`live`](Self::live).
pub struct IterSource<T> {
    open: Mutex<Box<dyn FnMut() -> Option<Timestamped<T>> + Send>>,
    /// Whether it gives the same items after a checkpoint, if that is known.
    starts_over: Option<bool>,
}

impl<T: Send + 'static> IterSource<T> {
    /// Reads `records`, and stamps each with the time that `timestamp` gives it.
    pub fn new(
        records: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
        mut timestamp: impl FnMut(&T) -> EventTime + Send + 'static,
    ) -> Self {
        let mut once =
            Some(Box::new(records.into_iter().map(move |record| (timestamp(&record), record))) as _);
        Self { open: Mutex::new(Box::new(move || once.take())), starts_over: None }
    }

    /// The same, for items that are gone once they are read, such as a channel's. A job that resumes goes on with
    /// whatever comes next, so the items that were taken but not in its last checkpoint are lost.
    ///
    /// The source is [live](Source::is_live), so event timers fire while the iterator has nothing to give. An item is
    /// taken to be readable within 100 ms of being sent. After a resume, time waits for the grace period.
    pub fn live(
        records: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
        timestamp: impl FnMut(&T) -> EventTime + Send + 'static,
    ) -> Self {
        Self { starts_over: Some(false), ..Self::new(records, timestamp) }
    }

    /// The same, for items that `records` can give again. A job that resumes or [restarts](crate::Restarts) calls it
    /// anew, and skips the items that it had read.
    pub fn replayable<I: IntoIterator<Item = T, IntoIter: Send + 'static>>(
        records: impl Fn() -> I + Send + 'static,
        timestamp: impl Fn(&T) -> EventTime + Clone + Send + 'static,
    ) -> Self {
        let open = move || {
            let timestamp = timestamp.clone();
            Some(Box::new(records().into_iter().map(move |record| (timestamp(&record), record))) as _)
        };
        Self { open: Mutex::new(Box::new(open)), starts_over: Some(true) }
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

    fn is_live(&self) -> bool {
        self.starts_over == Some(false)
    }

    fn open(&self, _: usize, after: Option<usize>) -> Result<IterReader<T>> {
        let records = lock(&self.open)();
        let records =
            records.ok_or("its iterator can't be read again: only `IterSource::replayable` can restart")?;
        let position = after.unwrap_or(0);
        let repeated = match self.starts_over {
            // Skipping would lose a channel's items, and not skipping would double a list's.
            None if position > 0 => {
                let why = "it can't tell whether its iterator starts over: make it with `IterSource::replayable` or `live`";
                return Err(Error::mismatch(why).into());
            }
            Some(true) => position,
            _ => 0,
        };
        let (sender, receiver) = sync_channel(READ_AHEAD);
        // A send fails only when the job has stopped, and then nobody wants the rest.
        let pump = move || {
            let mut records = records;
            let skipped = records.by_ref().take(repeated).count();
            if skipped == repeated {
                _ = records.try_for_each(|record| sender.send(record));
            }
            skipped == repeated
        };
        let thread = thread::Builder::new().name("tidewatch-iterator".to_owned()).spawn(pump)?;
        Ok(IterReader {
            receiver,
            thread: Some(thread),
            position,
            empty_since: None,
            is_live: self.is_live(),
            reconnects: self.is_live() && after.is_some(),
        })
    }
}

/// The reader of an [`IterSource`].
pub struct IterReader<T> {
    receiver: Receiver<(EventTime, T)>,
    /// Returns whether the iterator reached the position.
    thread: Option<JoinHandle<bool>>,
    position: usize,
    empty_since: Option<Instant>,
    is_live: bool,
    /// Whatever feeds it was cut off while the job was down, and may have things to send again.
    reconnects: bool,
}

impl<T: Send + 'static> SourceReader for IterReader<T> {
    type Record = T;
    type Position = usize;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        if std::mem::take(&mut self.reconnects) {
            return Ok(ReadStatus::Unreachable);
        }
        for _ in 0..RECORDS_A_READ {
            match self.receiver.try_recv() {
                Ok((time, record)) => {
                    out.emit(time, record);
                    self.position += 1;
                    self.empty_since = None;
                }
                Err(TryRecvError::Empty) if self.is_live => {
                    out.confirmed_at(out.now() - CAUGHT_UP_AFTER);
                    return Ok(ReadStatus::CaughtUp);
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
