//! The questions that both the source and the sink ask of a cluster.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Offset, TopicPartitionList};
use tidewatch::{Cause, Result, Transient};

use crate::cluster::Cluster;
use crate::topic_id::{IdListener, TopicId};
use crate::trouble::{self, Trouble};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_TRY: Duration = Duration::from_millis(500);

pub(crate) type Reader = BaseConsumer<Trouble>;

/// One partition of a topic. It is shown as `TOPIC/NUMBER`, which is also its name in a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partition {
    /// Its topic.
    pub topic: String,
    /// Its number there.
    pub number: i32,
}

impl std::fmt::Display for Partition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

/// A consumer that is told its partitions and offsets, and sees only committed messages.
pub(crate) fn reader(cluster: &Cluster, group: Option<&str>, defaults: &[(&str, &str)]) -> Result<Reader> {
    let fixed = [
        // librdkafka wants a name even if nothing is committed.
        ("group.id", group.unwrap_or("tidewatch")),
        ("isolation.level", "read_committed"),
        ("auto.offset.reset", "error"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.partition.eof", "true"),
    ];
    cluster.client(defaults, &fixed)
}

pub(crate) fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a Partition, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition_offset(&partition.topic, partition.number, offset)?;
    }
    Ok(list)
}

/// Where the partition ended, for the end-of-partition event that a poll on this thread has just returned.
///
/// Transaction markers, aborted messages and compacted ones take up offsets and are not delivered, so only this shows
/// that they have been passed.
pub(crate) fn offset_of_end() -> Result<i64> {
    let reason = trouble::last_reason();
    let digits = reason.split_once("at offset ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    digits.ok_or_else(|| format!("an end-of-partition event has no offset: {reason}").into())
}

/// A client that sees past open transactions.
pub(crate) struct Scout {
    client: BaseConsumer<IdListener>,
    pub(crate) cluster: Cluster,
}

impl Scout {
    /// Returns once a broker has answered.
    pub(crate) fn connect(cluster: &Cluster, topic: &str) -> Result<Self> {
        let client = cluster.client(&[], &[("isolation.level", "read_uncommitted"), ("debug", "topic")])?;
        let (scout, began, mut wait) = (Self { client, cluster: cluster.clone() }, Instant::now(), FIRST_TRY);
        // A refused password shows only between two tries.
        while let Err(error) = scout.client.fetch_metadata(Some(topic), wait) {
            scout.take_events();
            if scout.client.context().trouble.is_lasting() || began.elapsed() >= TIMEOUT / 4 {
                return Err(scout.explain(&error));
            }
            wait *= 3;
        }
        Ok(scout)
    }

    pub(crate) fn take_events(&self) {
        let mut lines = self.client.context().lines();
        while self.client.poll(Duration::ZERO).is_some() || lines != self.client.context().lines() {
            lines = self.client.context().lines();
        }
    }

    /// As of the last [`partition_count`](Self::partition_count).
    pub(crate) fn id_of(&self, topic: &str) -> Option<TopicId> {
        self.take_events();
        self.client.context().id_of(topic)
    }

    /// After an answer, so that an old failure isn't given as the reason for the next.
    pub(crate) fn forget_failures(&self) {
        self.take_events();
        self.client.context().trouble.forget();
    }

    pub(crate) fn explain(&self, error: &KafkaError) -> Cause {
        self.take_events();
        self.at_cluster(self.client.context().trouble.explain(error))
    }

    pub(crate) fn at_cluster(&self, cause: Cause) -> Cause {
        trouble::at(&self.cluster, cause)
    }

    /// `None` if there is no such topic.
    pub(crate) fn partition_count(&self, topic: &str, timeout: Duration) -> Result<Option<i32>> {
        let metadata =
            self.client.fetch_metadata(Some(topic), timeout).map_err(|error| self.explain(&error))?;
        match metadata.topics().first().map(|it| (it.error().map(Code::from), it.partitions().len())) {
            Some((None, count @ 1..)) => Ok(Some(i32::try_from(count)?)),
            Some((Some(Code::TopicAuthorizationFailed), _)) => {
                Err(format!("{}: the job lacks Describe on the topic `{topic}`", self.cluster).into())
            }
            Some((Some(code), _)) if code != Code::UnknownTopicOrPartition => {
                Err(self.explain(&KafkaError::MetadataFetch(code)))
            }
            _ => Ok(None),
        }
    }

    pub(crate) fn partitions(&self, topic: &str) -> Result<Vec<Partition>> {
        // A topic that was only just made, or a broker that was only just started, may not show it at once.
        for _ in 0..5 {
            if let Some(count) = self.partition_count(topic, TIMEOUT)? {
                return Ok((0..count).map(|number| Partition { topic: topic.to_owned(), number }).collect());
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        let all = self.client.fetch_metadata(None, TIMEOUT).map_err(|error| self.explain(&error))?;
        let likeness = |name: &&str| (strsim::normalized_damerau_levenshtein(name, topic) * 100.0) as u32;
        let nearest =
            all.topics().iter().map(|it| it.name()).max_by_key(likeness).filter(|name| likeness(name) >= 60);
        let advice = nearest.map_or("create it first".to_owned(), |name| format!("did you mean `{name}`?"));
        Err(format!("{} has no topic `{topic}`: {advice}", self.cluster).into())
    }

    /// `place` is the beginning, the end, or an offset that stands for a time. `None` if no message is that late.
    pub(crate) fn offsets(
        &self,
        partitions: &[Partition],
        place: Offset,
        timeout: Duration,
    ) -> Result<Vec<Option<i64>>> {
        let asked = list(partitions.iter().map(|partition| (partition, place)))?;
        let found = self.client.offsets_for_times(asked, timeout).map_err(|error| self.explain(&error))?;
        let offset = |partition: &Partition| {
            let entry = found
                .find_partition(&partition.topic, partition.number)
                .ok_or("a partition is not answered for")?;
            entry.error().map_err(|error| self.explain(&error))?;
            Ok(if let Offset::Offset(offset) = entry.offset() { Some(offset) } else { None })
        };
        partitions.iter().map(offset).collect()
    }

    /// The offsets of the beginning or the end.
    pub(crate) fn bounds(
        &self,
        partitions: &[Partition],
        place: Offset,
        timeout: Duration,
    ) -> Result<Vec<i64>> {
        let offsets: Option<_> = self.offsets(partitions, place, timeout)?.into_iter().collect();
        offsets.ok_or_else(|| self.at_cluster(Transient::new("a partition has no leader").into()))
    }

    /// Shows `visit` a partition's committed messages: all of them, or about the `last` so many, until it breaks off.
    /// An open transaction is waited for, up to `patience`. Returns whether that was enough.
    pub(crate) fn scan(
        &self,
        partitions: &[Partition],
        last: Option<i64>,
        patience: Duration,
        mut visit: impl FnMut(&BorrowedMessage) -> ControlFlow<()>,
    ) -> Result<bool> {
        let reader = reader(&self.cluster, None, &[("fetch.wait.max.ms", "10")])?;
        let [firsts, ends] =
            [Offset::Beginning, Offset::End].map(|place| self.bounds(partitions, place, TIMEOUT));
        for ((partition, first), end) in partitions.iter().zip(firsts?).zip(ends?) {
            let (mut next, mut moved) = (last.map_or(first, |last| first.max(end - last)), Instant::now());
            reader.assign(&list((next < end).then_some((partition, Offset::Offset(next))))?)?;
            while next < end {
                match reader.poll(Duration::from_millis(50)) {
                    Some(Ok(message)) => {
                        if visit(&message).is_break() {
                            break;
                        }
                        (next, moved) = (rdkafka::Message::offset(&message) + 1, Instant::now());
                    }
                    Some(Err(KafkaError::PartitionEOF(number))) if number == partition.number => {
                        next = offset_of_end()?
                    }
                    Some(Err(error)) if reader.context().is_lasting() => {
                        return Err(self.at_cluster(reader.context().explain(&error)));
                    }
                    _ if moved.elapsed() > patience => return Ok(false),
                    _ => {}
                }
            }
        }
        Ok(true)
    }
}
