//! The connection that finds where each partition starts, and what can be asked of the topics before the job runs.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use tidewatch::connector::Backoff;
use tidewatch::connector::SourceOutput;
use tidewatch::{Cause, EventTime, Result, Transient};

use super::KafkaSource;
use super::extent::{Extent, Position};
use super::subscription::{Start, Subscription};
use super::survey::{Survey, wall_clock};
use super::watcher::Watcher;
use crate::admin::Admin;
use crate::client::{self, Partition, Scout, TIMEOUT};
use crate::message::Message;

/// What all of a source's partitions may have fetched and not yet handed on, unless they are very many.
const QUEUED_KILOBYTES: usize = 32 << 10;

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
        let extent = |index: usize| Extent {
            first: firsts[index],
            start: starts[index].unwrap_or(ends[index]),
            end: ends[index],
            topic_id: scout.id_of(&partitions[index].topic),
        };
        let extents = (0..partitions.len()).map(extent).collect();
        let connected_at = EventTime::from_unix_millis(wall_clock().unix_millis());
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
        let (began, mut was_unreachable) = (Cell::new(Instant::now()), false);
        let connect = || {
            began.set(Instant::now());
            self.connect()
        };
        let topics = Backoff::fixed(Duration::from_secs(1)).retry(connect, |cause, delay| {
            if !go_on(&cause) {
                return Err(cause);
            }
            was_unreachable = true;
            std::thread::sleep(delay.saturating_sub(began.get().elapsed()));
            Ok(())
        })?;
        Ok(Topics { was_unreachable, ..topics })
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
        match self.subscription.start {
            Start::At(time) => (self.messages_around_start().0 > 0).then_some(time),
            // Also messages that have been deleted.
            Start::Latest => self.extents.iter().any(|it| it.end > 0).then_some(self.connected_at),
            Start::Earliest => None,
        }
    }

    /// The partitions that will be read from their oldest message, although they had earlier ones that the job should have
    /// read. Before that message's time, what is missing from the topics may yet have happened.
    ///
    /// `stored` are the source's [positions](tidewatch::checkpoint::Checkpoints::positions). With none, these are the
    /// partitions where a first run starts at a beginning that has been deleted. Otherwise they are those where
    /// [lost messages are skipped](Subscription::skipping_lost_messages).
    pub fn incomplete(&self, stored: &BTreeMap<String, Position>) -> Vec<Partition> {
        let is_incomplete = |(partition, extent): &(&Partition, &Extent)| {
            if stored.is_empty() {
                return self.subscription.start != Start::Latest
                    && extent.first > 0
                    && extent.start == extent.first;
            }
            let position = stored.get(&partition.to_string()).copied().unwrap_or(Position::at(0));
            self.subscription.skips_lost && extent.loss(&position).is_some()
        };
        self.partitions.iter().zip(&self.extents).filter(is_incomplete).map(|it| it.0.clone()).collect()
    }

    /// Shows `visit` each of these partitions' messages from the oldest on, until it breaks off. Nothing is committed.
    ///
    /// # Errors
    /// If they can't be read.
    pub fn read_oldest(
        &self,
        partitions: &[Partition],
        mut visit: impl FnMut(&Message) -> ControlFlow<()>,
    ) -> Result<()> {
        let is_whole = partitions.is_empty()
            || self.scout.scan(partitions, None, 6 * TIMEOUT, |message| {
                visit(&Message::of(rdkafka::Message::topic(message), message))
            })?;
        is_whole
            .then_some(())
            .ok_or_else(|| self.scout.at_cluster(Transient::new("the oldest messages can't be read").into()))
    }

    /// Says which of the topics that `matters` picks are compacted, or may be. There a message can give way to a later one
    /// with its key before it is read, and nothing shows that.
    ///
    /// # Errors
    /// If the cluster can't be reached.
    #[doc(hidden)] // for the monitors
    pub fn compaction_warnings(&self, matters: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let topics =
            Vec::from_iter(self.subscription.topics.iter().map(String::as_str).filter(|it| matters(it)));
        if topics.is_empty() {
            return Ok(Vec::new());
        }
        let settings = Admin::new(&self.scout)?.settings(&topics)?;
        let warning = |topic| match settings.is_compacted(topic) {
            Ok(is_compacted) => is_compacted.then(|| format!("{topic} is compacted")),
            Err(why) => Some(format!("{topic} may be compacted, which can't be checked since {why}")),
        };
        Ok(topics.into_iter().filter_map(warning).collect())
    }

    /// Whether the consumer group has offsets for these topics, which shows that a job has run under its name. `None` if
    /// we may not see the group.
    ///
    /// # Errors
    /// If the cluster doesn't say.
    #[doc(hidden)] // for the monitors
    pub fn has_committed_offsets(&self) -> Result<Option<bool>> {
        let Some(group) = &self.subscription.group else { return Ok(Some(false)) };
        let reader = client::reader(&self.subscription.cluster, Some(group), &[])?;
        let (asked, began) =
            (client::list(self.partitions.iter().map(|it| (it, Offset::Invalid)))?, Instant::now());
        // A cluster makes its topic of offsets, and picks the group's coordinator, only when it is first asked.
        let mut patience = TIMEOUT / 10;
        loop {
            let error = match reader.committed_offsets(asked.clone(), patience) {
                Ok(found) => {
                    return Ok(Some(
                        found.elements().iter().any(|it| matches!(it.offset(), Offset::Offset(_))),
                    ));
                }
                Err(error) => error,
            };
            // A refusal to name the coordinator comes as an event, and the call only times out.
            while reader.poll(Duration::from_millis(100)).is_some() {}
            if reader.context().group_refusal.get().is_some()
                || error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed)
            {
                return Ok(None);
            }
            let cause = self.scout.explain(&error);
            if !cause.is::<Transient>() || began.elapsed() >= 6 * TIMEOUT {
                return Err(cause);
            }
            patience = TIMEOUT.min(2 * patience);
        }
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
                ControlFlow::Continue(())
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
        let topic_ids = BTreeMap::from_iter(
            partitions.iter().zip(&extents).map(|(it, extent)| (it.topic.clone(), extent.topic_id)),
        );
        let mut survey = Survey::new(partitions, was_unreachable, Instant::now());
        if !subscription.is_bounded && topic_ids.values().any(Option::is_none) {
            survey.notices.push(format!(
                "{} gives its topics no ids, so one that is deleted and made again may go unnoticed",
                subscription.cluster
            ));
        }
        let watcher = client::reader(&subscription.cluster, subscription.group.as_deref(), &defaults)
            .and_then(|reader| Watcher::start(scout, reader, &subscription, topic_ids, survey));
        KafkaSource::new(subscription, watcher.map_err(|cause| cause.to_string()), extents, decode)
    }
}
