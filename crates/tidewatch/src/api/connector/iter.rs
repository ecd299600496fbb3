//! A source that reads an iterator.

use std::hash::{Hash, Hasher};
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::Xxh3Default;

use super::{ItemsRead, ReadStatus, Source, SourceOutput, SourceReader};
use crate::error::{Error, Result, panic_cause};
use crate::time::EventTime;
use crate::util::threads::lock;

const READ_AHEAD: usize = 4096;
const RECORDS_PER_READ: usize = 1024;
/// An iterator that blocks for longer than this is taken to be caught up.
const CAUGHT_UP_AFTER: Duration = Duration::from_millis(100);

type Timestamped<T> = Box<dyn Iterator<Item = (EventTime, T)> + Send>;
type Identify<T> = Arc<dyn Fn(&T) -> u64 + Send + Sync>;

/// A source with one partition: the items of an iterator.
///
/// The iterator runs on a thread of its own, so it may block, as a channel's receiver does. Timers go on firing
/// meanwhile.
///
/// A job that is to resume from a checkpoint must say whether the iterator then starts over: use
/// [`replayable`](Self::replayable) or [`live`](Self::live).
pub struct IterSource<T> {
    open: Mutex<Box<dyn FnMut() -> Option<Timestamped<T>> + Send>>,
    /// Whether the iterator gives the same items again after a restore; `None` if the user has not said.
    starts_over: Option<bool>,
    identify: Option<Identify<T>>,
}

impl<T: Send + 'static> IterSource<T> {
    /// Reads `records`, and stamps each with the time that `timestamp` gives it.
    pub fn new(
        records: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
        mut timestamp: impl FnMut(&T) -> EventTime + Send + 'static,
    ) -> Self {
        let mut once =
            Some(Box::new(records.into_iter().map(move |record| (timestamp(&record), record))) as _);
        Self { open: Mutex::new(Box::new(move || once.take())), starts_over: None, identify: None }
    }

    /// Like [`new`](Self::new), for items that are gone once read, such as a channel's. A job that resumes goes on with
    /// whatever comes next, so items that were read after its last checkpoint are lost.
    ///
    /// The source is [live](Source::is_live), so event timers fire while the iterator has nothing to give. An item is
    /// taken to be readable within 100 ms of being sent. After a resume, time waits for the grace period.
    pub fn live(
        records: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
        timestamp: impl FnMut(&T) -> EventTime + Send + 'static,
    ) -> Self {
        Self { starts_over: Some(false), ..Self::new(records, timestamp) }
    }

    /// Like [`new`](Self::new), for items that `records` can give again. A job that resumes or
    /// [restarts](crate::Restarts) calls it anew and skips the items already read, whose timestamps must match.
    pub fn replayable<I: IntoIterator<Item = T, IntoIter: Send + 'static>>(
        records: impl Fn() -> I + Send + 'static,
        timestamp: impl Fn(&T) -> EventTime + Clone + Send + 'static,
    ) -> Self {
        let open = move || {
            let timestamp = timestamp.clone();
            Some(Box::new(records().into_iter().map(move |record| (timestamp(&record), record))) as _)
        };
        Self { open: Mutex::new(Box::new(open)), starts_over: Some(true), identify: None }
    }

    /// Makes a [replayable](Self::replayable) source compare `identity` of each skipped item, as well as its timestamp.
    #[must_use]
    pub fn identified_by<I: Hash>(self, identity: impl Fn(&T) -> I + Send + Sync + 'static) -> Self {
        let identify = move |record: &T| {
            let mut hasher = Xxh3Default::new();
            identity(record).hash(&mut hasher);
            hasher.finish()
        };
        Self { identify: Some(Arc::new(identify)), ..self }
    }
}

impl<T: Send + 'static> Source for IterSource<T> {
    type Record = T;
    type Position = ItemsRead;
    type Reader = IterReader<T>;

    fn partitions(&self) -> Result<usize> {
        Ok(1)
    }

    fn is_live(&self) -> bool {
        self.starts_over == Some(false)
    }

    fn open(&self, _: usize, after: Option<ItemsRead>) -> Result<IterReader<T>> {
        let records = lock(&self.open)();
        let records =
            records.ok_or("its iterator can't be read again: only `IterSource::replayable` can restart")?;
        let position = after.unwrap_or(ItemsRead::NONE);
        // Skipping would lose a channel's items, and not skipping would double a list's.
        if self.starts_over.is_none() && position.items > 0 {
            let why = "it can't tell whether its iterator starts over: make it with `IterSource::replayable` or `live`";
            return Err(Error::mismatch(why).into());
        }
        let repeats = self.starts_over == Some(true) && position.items > 0;
        let ((sender, receiver), (skipped_sender, skipped)) = (sync_channel(READ_AHEAD), sync_channel(1));
        let identify = self.identify.clone();
        // A send fails only when the job has stopped, and then nobody wants the rest.
        let forward = move || {
            let mut records =
                records.map(|(time, record)| (time, identify.as_ref().map_or(0, |id| id(&record)), record));
            if repeats {
                _ = skipped_sender
                    .send(position.skip(records.by_ref().map(|(time, identity, _)| (time, identity)))?);
            }
            _ = records.try_for_each(|record| sender.send(record));
            Ok(())
        };
        let thread = thread::Builder::new().name("tidewatch-iterator".to_owned()).spawn(forward)?;
        Ok(IterReader {
            receiver,
            skipped: repeats.then_some(skipped),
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
    receiver: Receiver<(EventTime, u64, T)>,
    /// Delivers the position once the thread has skipped the items that were read before the checkpoint.
    skipped: Option<Receiver<ItemsRead>>,
    thread: Option<JoinHandle<Result<()>>>,
    position: ItemsRead,
    empty_since: Option<Instant>,
    is_live: bool,
    /// Set after a restore of a live source, whose producer was cut off while the job was down and may send again.
    reconnects: bool,
}

impl<T> IterReader<T> {
    fn end(&mut self) -> Result<ReadStatus> {
        if let Some(thread) = self.thread.take() {
            thread.join().map_err(|payload| panic_cause(&*payload))??;
        }
        Ok(ReadStatus::Ended)
    }
}

impl<T: Send + 'static> SourceReader for IterReader<T> {
    type Record = T;
    type Position = ItemsRead;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        if std::mem::take(&mut self.reconnects) {
            return Ok(ReadStatus::Unreachable);
        }
        match self.skipped.as_ref().map(Receiver::try_recv) {
            Some(Ok(position)) => (self.position, self.skipped) = (position, None),
            Some(Err(TryRecvError::Empty)) => return Ok(ReadStatus::Behind),
            Some(Err(TryRecvError::Disconnected)) => return self.end(),
            None => {}
        }
        for _ in 0..RECORDS_PER_READ {
            match self.receiver.try_recv() {
                Ok((time, identity, record)) => {
                    out.emit(time, record);
                    self.position.add(time, identity);
                    self.empty_since = None;
                }
                Err(TryRecvError::Empty) if self.is_live => {
                    out.confirmed_at(out.now() - CAUGHT_UP_AFTER);
                    return Ok(ReadStatus::CaughtUp);
                }
                Err(TryRecvError::Empty) => {
                    let since = self.empty_since.get_or_insert_with(Instant::now);
                    let is_quiet = since.elapsed() >= CAUGHT_UP_AFTER;
                    return Ok(if is_quiet { ReadStatus::CaughtUp } else { ReadStatus::Behind });
                }
                Err(TryRecvError::Disconnected) => return self.end(),
            }
        }
        Ok(ReadStatus::More)
    }

    fn position(&self) -> ItemsRead {
        self.position
    }
}
