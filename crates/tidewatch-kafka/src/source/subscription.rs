//! What to read, and the connection that finds where each partition starts.

use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use tidewatch::connector::SourceOutput;
use tidewatch::{Cause, EventTime, Result, Transient};

use super::KafkaSource;
use super::watcher::{self, Watcher};
use crate::admin::Admin;
use crate::client::{self, Partition, Scout, TIMEOUT};
use crate::cluster::Cluster;
use crate::message::Message;

/// What all of a source's partitions may have fetched and not yet handed on, unless they are very many.
const QUEUED_KILOBYTES: usize = 32 << 10;

/// Where a job's first run begins. After that, its checkpoints say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the end, so that nobody acts on last week's records by accident.
    #[default]
    Latest,
    /// At the oldest message that is kept.
    Earliest,
    /// At each partition's first message with this timestamp or a later one.
    At(EventTime),
}

/// Topics to read, before there is a connection.
#[derive(Clone, Debug)]
pub struct Subscription {
    cluster: Cluster,
    topics: Vec<String>,
    start: Start,
    group: Option<String>,
    pub(super) is_bounded: bool,
    pub(super) skips_lost: bool,
}

/// A partition as it was when the connection was made.
pub(super) struct Extent {
    pub(super) first: i64,
    pub(super) start: i64,
    pub(super) end: i64,
}

/// Topics that are known to exist, ready to be a [source](Self::source).
pub struct Topics {
    subscription: Subscription,
    scout: Scout,
    partitions: Vec<Partition>,
    extents: Vec<Extent>,
    was_unreachable: bool,
    connected_at: EventTime,
}

impl Subscription {
    /// Reads these topics from their end, for ever.
    pub fn new(cluster: Cluster, topics: impl IntoIterator<Item: Into<String>>) -> Self {
        let mut topics: Vec<_> = topics.into_iter().map(Into::into).collect();
        topics.sort();
        topics.dedup();
        let group = cluster.group().map(str::to_owned);
        Self { cluster, topics, start: Start::default(), group, is_bounded: false, skips_lost: false }
    }

    /// Sets where the first run begins.
    #[must_use]
    pub fn from(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Commits each checkpoint's offsets to this consumer group, so that tools can show the lag. The job never reads
    /// them back. The default is the cluster's `group.id`, or none.
    #[must_use]
    pub fn committing_to(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// Ends where the topics end when the job first connects. A resumed job ends at the same place.
    #[must_use]
    pub fn to_current_end(self) -> Self {
        Self { is_bounded: true, ..self }
    }

    /// Lets a job resume although messages that it had not read have been deleted. It says how many. Otherwise that is an
    /// error, since an end that was lost looks like one that never came.
    #[must_use]
    pub fn skipping_lost_messages(self) -> Self {
        Self { skips_lost: true, ..self }
    }

    /// Finds the partitions and their offsets.
    ///
    /// # Errors
    /// If a topic is missing or the cluster refuses us; or with a [`Transient`] one if it can't be reached.
    pub fn connect(&self) -> Result<Topics> {
        let scout = Scout::connect(&self.cluster, self.topics.first().ok_or("no topic is named")?)?;
        let partitions =
            self.topics.iter().map(|topic| scout.partitions(topic)).collect::<Result<Vec<_>>>()?.concat();
        let firsts = scout.bounds(&partitions, Offset::Beginning, TIMEOUT)?;
        let ends = scout.bounds(&partitions, Offset::End, TIMEOUT)?;
        let starts = match self.start {
            Start::Latest => vec![None; partitions.len()],
            Start::Earliest => firsts.iter().copied().map(Some).collect(),
            Start::At(time) => {
                scout.offsets(&partitions, Offset::Offset(time.unix_millis().max(0)), TIMEOUT)?
            }
        };
        let extent =
            |((first, end), start): ((_, _), Option<_>)| Extent { first, start: start.unwrap_or(end), end };
        let extents = firsts.into_iter().zip(ends).zip(starts).map(extent).collect();
        let connected_at = EventTime::from_unix_millis(watcher::now().unix_millis());
        Ok(Topics {
            subscription: self.clone(),
            scout,
            partitions,
            extents,
            was_unreachable: false,
            connected_at,
        })
    }

    /// The same, but tries again for as long as the cluster can't be reached and `go_on`, which gets each failure, is true.
    ///
    /// # Errors
    /// As for [`connect`](Self::connect).
    pub fn connect_patiently(&self, mut go_on: impl FnMut(&Cause) -> bool) -> Result<Topics> {
        let mut was_unreachable = false;
        loop {
            let began = Instant::now();
            match self.connect() {
                Err(cause) if cause.is::<Transient>() && go_on(&cause) => was_unreachable = true,
                connected => return connected.map(|topics| Topics { was_unreachable, ..topics }),
            }
            std::thread::sleep(Duration::from_secs(1).saturating_sub(began.elapsed()));
        }
    }
}

impl Topics {
    /// How many partitions they have in all.
    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    /// How many messages lie before the first run's start, and after it. Transactions and compaction make these too high.
    #[doc(hidden)] // for the monitors
    pub fn messages_around_start(&self) -> (u64, u64) {
        let sum =
            |count: fn(&Extent) -> i64| self.extents.iter().map(|it| count(it).max(0).unsigned_abs()).sum();
        (sum(|it| it.start - it.first), sum(|it| it.end - it.start))
    }

    /// Where a first run starts. That is an instant, if it passes over any message.
    #[doc(hidden)] // for the monitors
    pub fn skips_before(&self) -> Option<EventTime> {
        let instant = if let Start::At(time) = self.subscription.start { time } else { self.connected_at };
        (self.messages_around_start().0 > 0).then_some(instant)
    }

    /// The topics that are compacted. There a message can give way to a later one with its key before it is read, and nothing
    /// shows that.
    ///
    /// # Errors
    /// If the cluster doesn't say.
    #[doc(hidden)] // for the monitors
    pub fn compacted(&self) -> Result<Vec<&str>> {
        let (admin, mut compacted) = (Admin::new(&self.scout)?, Vec::new());
        for topic in &self.subscription.topics {
            let [policy] = admin.settings(topic, ["cleanup.policy"])?;
            compacted.extend(policy.filter(|policy| policy.contains("compact")).map(|_| topic.as_str()));
        }
        Ok(compacted)
    }

    /// Whether the consumer group has offsets for these topics, which shows that a job has run under its name.
    ///
    /// # Errors
    /// If the cluster doesn't say.
    #[doc(hidden)] // for the monitors
    pub fn has_committed_offsets(&self) -> Result<bool> {
        let Some(group) = &self.subscription.group else { return Ok(false) };
        let reader = client::reader(&self.subscription.cluster, Some(group), &[])?;
        let (asked, began) =
            (client::list(self.partitions.iter().map(|it| (it, Offset::Invalid)))?, Instant::now());
        // A cluster makes its topic of offsets, and picks the group's coordinator, only when it is first asked.
        let found = loop {
            match reader.committed_offsets(asked.clone(), TIMEOUT).map_err(|error| self.scout.explain(&error))
            {
                Err(cause) if cause.is::<Transient>() && began.elapsed() < 6 * TIMEOUT => {
                    std::thread::sleep(Duration::from_millis(100));
                }
                found => break found?,
            }
        };
        Ok(found.elements().iter().any(|entry| matches!(entry.offset(), Offset::Offset(_))))
    }

    /// Shows `visit` about `count` of the newest messages, some from each partition. Nothing is committed.
    ///
    /// # Errors
    /// If they can't be read.
    pub fn sample(&self, count: usize, mut visit: impl FnMut(&Message)) -> Result<()> {
        let filled =
            self.partitions.iter().zip(&self.extents).filter(|(_, extent)| extent.end > extent.first);
        let mut filled: Vec<_> = filled.map(|(partition, _)| partition.clone()).collect();
        // The first few of each topic are enough.
        filled.sort_by_key(|partition| partition.number);
        filled.truncate(4 * self.subscription.topics.len());
        if !filled.is_empty() {
            // One more, for the marker after a transaction.
            let each = i64::try_from(count.div_ceil(filled.len()) + 1)?;
            self.scout.scan(&filled, Some(each), Duration::from_secs(2), |message| {
                visit(&Message::of(rdkafka::Message::topic(message), message));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Makes the source. `decode` emits any number of records for a message, and each partition has its own clone of it.
    pub fn source<T, D>(self, decode: D) -> KafkaSource<T, D>
    where
        D: FnMut(&Message, &mut SourceOutput<T>) -> Result<()> + Clone,
    {
        let Self { subscription, scout, partitions, extents, was_unreachable, .. } = self;
        let queued = (QUEUED_KILOBYTES / partitions.len()).clamp(1 << 10, 8 << 10).to_string();
        let defaults = [
            ("queued.max.messages.kbytes", queued.as_str()),
            ("queued.min.messages", "20000"),
            // A partition whose queue was full waits this long, and then for the fetch that is under way.
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "200"),
        ];
        let watcher = client::reader(&subscription.cluster, subscription.group.as_deref(), &defaults)
            .and_then(|reader| {
                let growing = if subscription.is_bounded { Vec::new() } else { subscription.topics.clone() };
                Watcher::start(
                    scout,
                    reader,
                    partitions,
                    growing,
                    subscription.group.is_some(),
                    was_unreachable,
                )
            });
        KafkaSource::new(subscription, watcher.map_err(|cause| cause.to_string()), extents, decode)
    }
}
