//! The `read_committed` consumer, and how far it has got past offsets that deliver no message.
//!
//! Transaction markers, aborted messages and compacted ones take up offsets, so the last message's offset doesn't show that
//! a partition's end has been reached. `rdkafka` drops the offset of an end-of-partition event, so two other figures are
//! used. The consumer's position is cheap and passes markers. The `eof_offset` of its statistics comes once a second, and
//! also passes aborted or compacted messages that no marker follows yet.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, Offset, Statistics, TopicPartitionList};
use tidewatch::Result;

use crate::cluster::Cluster;
use crate::errors::ErrorTracker;
use crate::message::Partition;
use crate::util::lock;

pub(crate) type DataConsumer = BaseConsumer<ConsumerState>;

/// A consumer that is assigned its partitions and offsets, and never joins its group.
pub(crate) fn create(
    cluster: &Cluster,
    group: Option<&str>,
    statistics_ms: &str,
    defaults: &[(&str, &str)],
) -> Result<DataConsumer> {
    let fixed = [
        // librdkafka needs a group's name even if nothing is committed.
        ("group.id", group.unwrap_or("tidewatch")),
        ("isolation.level", "read_committed"),
        ("auto.offset.reset", "error"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.partition.eof", "true"),
        ("statistics.interval.ms", statistics_ms),
    ];
    let state = ConsumerState {
        errors: ErrorTracker::default(),
        group_error: OnceLock::new(),
        statistics_events: AtomicU64::new(0),
        poll_errors: Mutex::default(),
        consumed: Mutex::default(),
        created: Instant::now(),
    };
    cluster.client(state, defaults, &fixed)
}

pub(crate) fn offset_list<'a>(
    offsets: impl IntoIterator<Item = (&'a Partition, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition_offset(&partition.topic, partition.number, offset)?;
    }
    Ok(list)
}

/// Empties a client's event queue. A poll also returns `None` after a log or statistics event, so `served` counts those.
pub(crate) fn drain_events<C: ConsumerContext>(client: &BaseConsumer<C>, served: &AtomicU64) {
    let mut before = served.load(Relaxed);
    while client.poll(Duration::ZERO).is_some() || before != served.load(Relaxed) {
        before = served.load(Relaxed);
    }
}

/// Advances each [consumed offset](ConsumerState::consumed_offset) to the consumer's position. The call waits for
/// librdkafka's main thread and visits every assigned partition, so workers leave it to the poller.
pub(crate) fn sample_positions(consumer: &DataConsumer) {
    let sampled_at = Instant::now();
    for entry in consumer.position().unwrap_or_default().elements() {
        if let Offset::Offset(offset) = entry.offset() {
            consumer.context().advance(&Partition::new(entry.topic(), entry.partition()), offset, sampled_at);
        }
    }
}

/// The client context of a [`DataConsumer`]: what its callbacks have reported.
pub(crate) struct ConsumerState {
    pub(crate) errors: ErrorTracker,
    /// Why the consumer group can't be used. Reading goes on without it.
    pub(crate) group_error: OnceLock<Code>,
    pub(crate) statistics_events: AtomicU64,
    /// The text of each thread's last poll error. A poll returns only the code, and gives the text to a callback.
    poll_errors: Mutex<HashMap<ThreadId, String>>,
    /// For each tracked partition, when tracking began, and the consumed offset.
    consumed: Mutex<BTreeMap<Partition, (Instant, i64)>>,
    /// Statistics give their time as the client's age.
    created: Instant,
}

impl ConsumerState {
    /// The text of the error that a poll on this thread has just returned.
    pub(crate) fn take_poll_error(&self) -> String {
        lock(&self.poll_errors).remove(&thread::current().id()).unwrap_or_default()
    }

    /// Starts to track a partition's consumed offset. Call it at the first end-of-partition event of an assignment: an
    /// earlier sample may be of the assignment before a restart, and would skip messages that must be read again.
    pub(crate) fn track(&self, partition: &Partition) {
        lock(&self.consumed).insert(partition.clone(), (Instant::now(), 0));
    }

    /// An offset before which polls have returned every committed message. Only for a [tracked](Self::track) partition.
    pub(crate) fn consumed_offset(&self, partition: &Partition) -> i64 {
        lock(&self.consumed).get(partition).map_or(0, |&(_, offset)| offset)
    }

    fn advance(&self, partition: &Partition, offset: i64, sampled_at: Instant) {
        if let Some((since, consumed)) = lock(&self.consumed).get_mut(partition)
            && sampled_at >= *since
        {
            *consumed = offset.max(*consumed);
        }
    }
}

impl ClientContext for ConsumerState {
    fn stats_raw(&self, json: &[u8]) {
        self.statistics_events.fetch_add(1, Relaxed);
        let Ok(statistics) = serde_json::from_slice::<Statistics>(json) else { return };
        let sampled_at = self.created + Duration::from_micros(statistics.age.try_into().unwrap_or(0));
        for (name, topic) in &statistics.topics {
            // `eof_offset` is the fetcher's, so the messages before it have been polled only if the queue is empty.
            for drained in topic.partitions.values().filter(|partition| partition.fetchq_cnt == 0) {
                self.advance(&Partition::new(name, drained.partition), drained.eof_offset, sampled_at);
            }
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(Code::PartitionEOF) => return,
            Some(code @ Code::GroupAuthorizationFailed) => _ = self.group_error.set(code),
            _ => self.errors.error(error, reason),
        }
        lock(&self.poll_errors).insert(thread::current().id(), reason.to_owned());
    }
}

impl ConsumerContext for ConsumerState {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        // `UnknownMemberId` means that the group has members, and takes offsets only from them.
        if let Some(code @ (Code::GroupAuthorizationFailed | Code::UnknownMemberId | Code::InvalidGroupId)) =
            result.err().and_then(|error| error.rdkafka_error_code())
        {
            _ = self.group_error.set(code);
        }
    }
}
