//! An outbox: an exactly-once sink whose target is the program itself.
//!
//! It is a target with no mark, so a record's position in the staged bytes is its id. The commit thread hands records
//! to the queue here, and asks how far they have been acknowledged.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::endpoint::{Endpoint, Endpoints};
use crate::api::connector::{Acknowledged, Publisher, SinkContext, TwoStepSink};
use crate::checkpoint::Checkpoints;
use crate::codec::{self, Data, RoundTrips};
use crate::coordinator::Stop;
use crate::error::Result;
use crate::time::EventTime;
use crate::util::threads::lock;
use crate::util::watched::Watched;

/// More output is read from the state only while fewer records than this are unacknowledged.
const MOST_UNACKNOWLEDGED: usize = 65_536;
const REDELIVER_AFTER: Duration = Duration::from_secs(1);

/// Receives a stream's records, each after the checkpoint that covers it. [`Stream::outbox`](crate::Stream::outbox)
/// makes one. Clones share the records, so each goes to one of them.
///
/// The job fails if there is output and every clone has been dropped. The output is kept for the next run.
pub struct Outbox<T>(Arc<Shared<T>>);

/// A record from an [`Outbox`], which it dereferences to.
///
/// Call [`ack`](Self::ack) when it is dealt with. If it is dropped instead, it comes again about a second later.
#[must_use = "a delivery comes again unless `ack` is called"]
pub struct Delivery<T> {
    /// `None` only while it is being dropped.
    item: Option<Item<T>>,
    shared: Arc<Shared<T>>,
}

struct Item<T> {
    position: u64,
    id: String,
    timestamp: EventTime,
    record: T,
}

struct Shared<T> {
    id: String,
    stop: OnceLock<Stop>,
    /// Whether a stored record may lose a field that looks renamed.
    may_drop: AtomicBool,
    receivers: AtomicUsize,
    round_trips: std::sync::Mutex<RoundTrips>,
    queue: Watched<Queue<T>>,
}

/// It lasts through the job's restarts, so that a record which a consumer holds is not handed out twice.
struct Queue<T> {
    ready: VecDeque<Item<T>>,
    /// The records that were dropped, each with when it comes again.
    dropped: VecDeque<(Instant, Item<T>)>,
    unacknowledged: BTreeSet<u64>,
    /// The position after the last record that was handed out.
    end: u64,
    commit_thread: Option<Thread>,
    is_closed: bool,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let (ready, dropped, unacknowledged) = Default::default();
        Self { ready, dropped, unacknowledged, end: 0, commit_thread: None, is_closed: false }
    }
}

impl<T: Data> Outbox<T> {
    pub(crate) fn new(id: &str, endpoints: &mut Endpoints) -> (Self, impl TwoStepSink<T> + use<T>) {
        let (stop, may_drop, round_trips, queue) = Default::default();
        let shared =
            Arc::new(Shared { id: id.to_owned(), stop, may_drop, receivers: 1.into(), round_trips, queue });
        endpoints.all.push(shared.clone());
        (Self(Arc::clone(&shared)), OutboxSink(shared))
    }

    /// The next record, or `None` once the job has ended. If the future is dropped, no record is lost.
    pub async fn recv(&self) -> Option<Delivery<T>> {
        let next = |queue: &mut Queue<T>| {
            if queue.is_closed { Some(None) } else { queue.ready.pop_front().map(Some) }
        };
        let item = self.0.queue.wait_for(next).await?;
        Some(Delivery { item: Some(item), shared: Arc::clone(&self.0) })
    }

    /// [`recv`](Self::recv) for a thread that is not async.
    pub fn recv_blocking(&self) -> Option<Delivery<T>> {
        pollster::block_on(self.recv())
    }
}

impl<T> Clone for Outbox<T> {
    fn clone(&self) -> Self {
        self.0.receivers.fetch_add(1, SeqCst);
        Self(Arc::clone(&self.0))
    }
}

impl<T> Drop for Outbox<T> {
    fn drop(&mut self) {
        self.0.receivers.fetch_sub(1, SeqCst);
    }
}

impl<T> Delivery<T> {
    fn item(&self) -> &Item<T> {
        self.item.as_ref().unwrap_or_else(|| unreachable!("only `ack` and `drop` take the item"))
    }

    /// The record's id, which is the same whenever it comes again. Use it as an idempotency key.
    pub fn id(&self) -> &str {
        &self.item().id
    }

    /// The record's timestamp, such as the instant of the timer that wrote it.
    pub fn timestamp(&self) -> EventTime {
        self.item().timestamp
    }

    /// Says that the record is dealt with. The next checkpoint stores that, once all earlier records are acknowledged
    /// too. After a crash before then, the record comes again.
    pub fn ack(mut self) {
        let position = self.item.take().map(|item| item.position);
        let queue = &mut *self.shared.queue.lock();
        position.inspect(|position| _ = queue.unacknowledged.remove(position));
        if [0, MOST_UNACKNOWLEDGED / 2].contains(&queue.unacknowledged.len()) {
            queue.commit_thread.iter().for_each(Thread::unpark);
        }
    }
}

impl<T> Deref for Delivery<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item().record
    }
}

impl<T> Drop for Delivery<T> {
    fn drop(&mut self) {
        if let Some(item) = self.item.take() {
            self.shared.queue.lock().dropped.push_back((Instant::now() + REDELIVER_AFTER, item));
        }
    }
}

impl<T: Send> Endpoint for Shared<T> {
    fn id(&self) -> &str {
        &self.id
    }

    fn attach(&self, checkpoints: &Checkpoints, stop: &Stop) -> Result<()> {
        self.may_drop.store(checkpoints.may_drop, SeqCst);
        self.stop.get_or_init(|| stop.clone());
        Ok(())
    }

    fn close(&self, _: &str) {
        self.queue.change(|queue| queue.is_closed = true);
    }
}

struct OutboxSink<T>(Arc<Shared<T>>);

impl<T: Data> TwoStepSink<T> for OutboxSink<T> {
    fn stage(&self, time: EventTime, record: T, staged: &mut Vec<u8>) -> Result<()> {
        lock(&self.0.round_trips).check("a record", &record)?;
        codec::append(staged, &(time, record))
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(OutboxPublisher {
            shared: Arc::clone(&self.0),
            output_id: context.output_id().to_owned(),
        }))
    }
}

struct OutboxPublisher<T> {
    shared: Arc<Shared<T>>,
    output_id: String,
}

impl<T: Data> Publisher for OutboxPublisher<T> {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        let (end, mut rest, mut items) = (from + staged.len() as u64, staged, Vec::new());
        let may_drop = self.shared.may_drop.load(SeqCst);
        while !rest.is_empty() {
            let position = end - rest.len() as u64;
            let (timestamp, record) = codec::decode_next_stored(&mut rest, may_drop).map_err(|cause| {
                format!("a record that waits in the state doesn't fit the outbox's type: {cause}")
            })?;
            items.push(Item { position, id: format!("{}-{position}", self.output_id), timestamp, record });
        }
        self.shared.queue.change(|queue| {
            items.retain(|item| item.position >= queue.end);
            queue.unacknowledged.extend(items.iter().map(|item| item.position));
            queue.ready.extend(items);
            queue.end = queue.end.max(end);
        });
        Ok(())
    }

    fn acknowledged(&mut self) -> Result<Option<Acknowledged>> {
        let is_stopping = self.shared.stop.get().is_some_and(Stop::is_requested);
        let is_abandoned = self.shared.receivers.load(SeqCst) == 0 && !is_stopping;
        self.shared.queue.change(|queue| {
            while let Some((_, item)) = queue.dropped.pop_front_if(|(due, _)| *due <= Instant::now()) {
                queue.ready.push_back(item);
            }
            if is_abandoned && !queue.ready.is_empty() {
                return Err(
                    "it has output, and its `Outbox` has been dropped. The output waits in the state".into(),
                );
            }
            queue.commit_thread = Some(thread::current());
            let to = queue.unacknowledged.first().copied().unwrap_or(queue.end);
            Ok(Some(Acknowledged { to, wants_more: queue.unacknowledged.len() < MOST_UNACKNOWLEDGED }))
        })
    }
}
