//! Blocking requests for a cluster's topics, partitions and offsets, which both the source and the sink make.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tidewatch::{Cause, Result, Transient};

use crate::cluster::Cluster;
use crate::consumer::{self, offset_list};
use crate::errors::{ErrorTracker, prefixed};
use crate::message::{Message, Partition};
use crate::topic_id::{TopicId, TopicIdContext};
use crate::util::{lock, wait_for};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

/// How a [scan](MetadataClient::scan) has ended.
#[derive(PartialEq, Eq)]
pub(crate) enum ScanEnd {
    Complete,
    /// It waited in vain for the end of the transaction that begins at this offset.
    OpenTransaction(i64),
    /// Nothing arrived, and the broker shows no reason.
    TimedOut,
}

/// A `read_uncommitted` client, so the end offsets that it fetches include open transactions.
pub(crate) struct MetadataClient {
    client: BaseConsumer<TopicIdContext>,
    pub(crate) cluster: Cluster,
}

impl MetadataClient {
    /// Returns once a broker has answered.
    pub(crate) fn connect(cluster: &Cluster, topic: &str) -> Result<Self> {
        let fixed = [("isolation.level", "read_uncommitted"), ("debug", "topic")];
        let client = cluster.client(TopicIdContext::default(), &[], &fixed)?;
        let this = Self { client, cluster: cluster.clone() };
        let (began, mut timeout) = (Instant::now(), FIRST_CONNECT_TIMEOUT);
        // A refused password is an event, which is seen only between requests. So the first request is short.
        while let Err(error) = this.client.fetch_metadata(Some(topic), timeout) {
            if this.errors().has_permanent_error() || began.elapsed() >= TIMEOUT / 4 {
                return Err(this.explain(&error));
            }
            timeout = TIMEOUT.min(3 * timeout);
        }
        Ok(this)
    }

    /// The client's context, once it has taken in all pending events.
    fn context(&self) -> &TopicIdContext {
        consumer::drain_events(&self.client, &self.client.context().log_events);
        self.client.context()
    }

    pub(crate) fn errors(&self) -> &ErrorTracker {
        &self.context().errors
    }

    /// The id as of the last [`partition_count`](Self::partition_count). `None` before Kafka 2.8, which has no ids.
    pub(crate) fn topic_id(&self, topic: &str) -> Option<TopicId> {
        lock(&self.context().ids).get(topic).copied()
    }

    pub(crate) fn explain(&self, error: &KafkaError) -> Cause {
        prefixed(&self.cluster, self.errors().explain(error))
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

    /// The error for a missing topic suggests the most similar name.
    pub(crate) fn partitions(&self, topic: &str) -> Result<Vec<Partition>> {
        // A topic that was only just created, or a broker that has only just started, may not show it at once.
        let count = || self.partition_count(topic, TIMEOUT).transpose();
        if let Some(count) = wait_for(Duration::from_millis(200), Duration::from_secs(1), count) {
            return Ok((0..count?).map(|number| Partition::new(topic, number)).collect());
        }
        let all = self.client.fetch_metadata(None, TIMEOUT).map_err(|error| self.explain(&error))?;
        let score = |name: &&str| (strsim::normalized_damerau_levenshtein(name, topic) * 100.0) as u32;
        let nearest = all.topics().iter().map(|it| it.name()).max_by_key(score).filter(|it| score(it) >= 60);
        let advice = nearest.map_or("create it first".to_owned(), |name| format!("did you mean `{name}`?"));
        Err(format!("{} has no topic `{topic}`: {advice}", self.cluster).into())
    }

    /// Kafka's `ListOffsets`. `at` is the beginning, the end, or a timestamp, which gives `None` if no message is so late.
    pub(crate) fn offsets(
        &self,
        partitions: &[Partition],
        at: Offset,
        timeout: Duration,
    ) -> Result<Vec<Option<i64>>> {
        let request = offset_list(partitions.iter().map(|partition| (partition, at)))?;
        let found = self.client.offsets_for_times(request, timeout).map_err(|error| self.explain(&error))?;
        let offset = |Partition { topic, number }: &Partition| {
            let entry = found.find_partition(topic, *number).ok_or("a partition is not answered for")?;
            entry.error().map_err(|error| self.explain(&error))?;
            Ok(if let Offset::Offset(offset) = entry.offset() { Some(offset) } else { None })
        };
        partitions.iter().map(offset).collect()
    }

    /// The offsets of the beginning or the end, which every partition with a leader has.
    pub(crate) fn bounds(&self, partitions: &[Partition], at: Offset, timeout: Duration) -> Result<Vec<i64>> {
        let offsets: Option<_> = self.offsets(partitions, at, timeout)?.into_iter().collect();
        Ok(offsets.ok_or_else(|| Transient::new(format!("{}: a partition has no leader", self.cluster)))?)
    }

    /// Gives `visit` each partition's committed messages, or those of its `last` so many offsets, until `visit` breaks.
    /// It gives up when nothing has arrived for `timeout`.
    pub(crate) fn scan(
        &self,
        partitions: &[Partition],
        last: Option<i64>,
        timeout: Duration,
        mut visit: impl FnMut(&Message) -> ControlFlow<()>,
    ) -> Result<ScanEnd> {
        let consumer = consumer::create(&self.cluster, None, "100", &[("fetch.wait.max.ms", "10")])?;
        let state = consumer.context();
        let [firsts, ends] = [Offset::Beginning, Offset::End].map(|at| self.bounds(partitions, at, TIMEOUT));
        for ((partition, first), end) in partitions.iter().zip(firsts?).zip(ends?) {
            let (mut next, mut read_at) = (last.map_or(first, |last| first.max(end - last)), Instant::now());
            consumer.assign(&offset_list((next < end).then_some((partition, Offset::Offset(next))))?)?;
            while next.max(state.consumed_offset(partition)) < end {
                match consumer.poll(Duration::from_millis(50)) {
                    Some(Ok(polled)) => {
                        let message = Message::new(&partition.topic, &polled);
                        if visit(&message).is_break() {
                            break;
                        }
                        (next, read_at) = (message.offset + 1, Instant::now());
                    }
                    Some(Err(KafkaError::PartitionEOF(number))) if number == partition.number => {
                        state.track(partition);
                        consumer::sample_positions(&consumer);
                    }
                    Some(Err(error)) if state.errors.has_permanent_error() => {
                        return Err(prefixed(&self.cluster, state.errors.explain(&error)));
                    }
                    _ if read_at.elapsed() > timeout => {
                        // For a `read_committed` client, a partition ends at its first open transaction.
                        return Ok(
                            match consumer.fetch_watermarks(
                                &partition.topic,
                                partition.number,
                                timeout.min(TIMEOUT),
                            ) {
                                Ok((_, stable)) if stable < end => ScanEnd::OpenTransaction(stable),
                                _ => ScanEnd::TimedOut,
                            },
                        );
                    }
                    _ => {}
                }
            }
        }
        Ok(ScanEnd::Complete)
    }
}
