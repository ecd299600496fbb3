//! Connects a subscription, and answers questions about its topics before the job runs.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use tidewatch::connector::{Backoff, SourceOutput};
use tidewatch::{Cause, EventTime, Notice, Result, Transient};

use super::KafkaSource;
use super::poller::Poller;
use super::position::{OffsetRange, Position};
use super::subscription::{Start, Subscription};
use super::view::ClusterView;
use crate::admin::Admin;
use crate::consumer::{self, offset_list};
use crate::message::{Message, Partition};
use crate::metadata::{MetadataClient, ScanEnd, TIMEOUT};
use crate::util::wall_clock;

/// The prefetch budget that a source's partitions share. Each gets between 1 and 8 MiB.
const QUEUED_KILOBYTES: usize = 32 << 10;

/// Topics that are known to exist, ready to be a [source](Self::source).
pub struct Topics {
    subscription: Subscription,
    metadata: MetadataClient,
    partitions: Vec<Partition>,
    ranges: Vec<OffsetRange>,
    was_unreachable: AtomicBool,
    connected_at: EventTime,
}

/// Where a first run starts in its [`Topics`]. The counts are of offsets, so transactions and compaction inflate them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FirstRun {
    /// The messages before the start, which are never read.
    pub skipped: u64,
    /// The messages between the start and the current end.
    pub backlog: u64,
    /// The time of the start, if any message is skipped. Before it, an event's absence proves nothing.
    pub skips_before: Option<EventTime>,
}

impl Subscription {
    /// Finds the partitions and their offsets.
    ///
    /// # Errors
    /// If a topic is missing or the cluster refuses us; or with a [`Transient`] one if it can't be reached.
    pub fn connect(&self) -> Result<Topics> {
        let metadata =
            MetadataClient::connect(&self.cluster, self.topics.first().ok_or("no topic is named")?)?;
        let partitions = self.topics.iter().map(|topic| metadata.partitions(topic));
        let partitions = partitions.collect::<Result<Vec<_>>>()?.concat();
        let firsts = metadata.bounds(&partitions, Offset::Beginning, TIMEOUT)?;
        let ends = metadata.bounds(&partitions, Offset::End, TIMEOUT)?;
        let starts = match self.start {
            Start::Latest => vec![None; partitions.len()],
            Start::Earliest => firsts.iter().copied().map(Some).collect(),
            Start::At(time) => {
                metadata.offsets(&partitions, Offset::Offset(time.unix_millis().max(0)), TIMEOUT)?
            }
        };
        let range = |index: usize| OffsetRange {
            first: firsts[index],
            start: starts[index].unwrap_or(ends[index]),
            end: ends[index],
            topic_id: metadata.topic_id(&partitions[index].topic),
        };
        let ranges = (0..partitions.len()).map(range).collect();
        let connected_at = EventTime::from_unix_millis(wall_clock().unix_millis());
        let subscription = self.clone();
        Ok(Topics { subscription, metadata, partitions, ranges, was_unreachable: false.into(), connected_at })
    }

    /// Like [`connect`](Self::connect), but retries each transient failure that `should_retry` accepts.
    ///
    /// # Errors
    /// As for [`connect`](Self::connect).
    pub fn connect_patiently(&self, should_retry: impl FnMut(&Cause) -> bool) -> Result<Topics> {
        let was_unreachable = AtomicBool::new(false);
        let topics = retry(|| self.connect(), should_retry, &was_unreachable)?;
        Ok(Topics { was_unreachable, ..topics })
    }
}

/// Tries `request` about once a second, for as long as it fails with a transient error that `should_retry` accepts.
fn retry<T>(
    mut request: impl FnMut() -> Result<T>,
    mut should_retry: impl FnMut(&Cause) -> bool,
    was_unreachable: &AtomicBool,
) -> Result<T> {
    let began = Cell::new(Instant::now());
    let attempt = || {
        began.set(Instant::now());
        request()
    };
    Backoff::fixed(Duration::from_secs(1)).retry(attempt, |cause, delay| {
        if !should_retry(&cause) {
            return Err(cause);
        }
        was_unreachable.store(true, Relaxed);
        std::thread::sleep(delay.saturating_sub(began.get().elapsed()));
        Ok(())
    })
}

impl Topics {
    /// Makes one of the requests below, and retries each transient failure that `should_retry` accepts. After such a
    /// failure, the source gives its producers a [grace period](tidewatch::Watermarks::with_grace).
    ///
    /// # Errors
    /// With the request's last error.
    pub fn patiently<T>(
        &self,
        should_retry: impl FnMut(&Cause) -> bool,
        request: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        retry(request, should_retry, &self.was_unreachable)
    }

    /// The number of partitions of all the topics together.
    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    /// What a job with no checkpoint would read and skip, given the subscription's [`Start`].
    pub fn first_run(&self) -> FirstRun {
        let ranges = || self.ranges.iter();
        let skipped = ranges().map(|range| (range.start - range.first).max(0).unsigned_abs()).sum();
        let backlog = ranges().map(|range| (range.end - range.start).max(0).unsigned_abs()).sum();
        let skips_before = match self.subscription.start {
            Start::At(time) => (skipped > 0).then_some(time),
            // Messages that retention has deleted count as skipped too.
            Start::Latest => ranges().any(|range| range.end > 0).then_some(self.connected_at),
            Start::Earliest => None,
        };
        FirstRun { skipped, backlog, skips_before }
    }

    /// The partitions that will be read from their oldest message, although earlier ones that the job should have read
    /// are deleted. Before that message's time, an event's absence proves nothing.
    ///
    /// `stored` are the source's [positions](tidewatch::checkpoint::Checkpoints::positions). With none, these are the
    /// partitions where a first run starts at a beginning that has been deleted. Otherwise they are those where
    /// [lost messages are skipped](Subscription::skipping_lost_messages).
    pub fn incomplete(&self, stored: &BTreeMap<String, Position>) -> Vec<Partition> {
        let is_incomplete = |(partition, range): &(&Partition, &OffsetRange)| {
            if stored.is_empty() {
                let starts_after_deletion = range.first > 0 && range.start == range.first;
                return self.subscription.start != Start::Latest && starts_after_deletion;
            }
            let position = stored.get(&partition.to_string()).copied().unwrap_or(Position::at(0));
            self.subscription.skips_lost && range.loss(&position).is_some()
        };
        self.partitions.iter().zip(&self.ranges).filter(is_incomplete).map(|it| it.0.clone()).collect()
    }

    /// Gives `visit` each of these partitions' messages from the oldest on, until it breaks. Nothing is committed.
    ///
    /// # Errors
    /// If they can't be read.
    pub fn read_oldest(
        &self,
        partitions: &[Partition],
        visit: impl FnMut(&Message) -> ControlFlow<()>,
    ) -> Result<()> {
        if partitions.is_empty()
            || self.metadata.scan(partitions, None, 6 * TIMEOUT, visit)? == ScanEnd::Complete
        {
            return Ok(());
        }
        Err(Transient::new(format!("{}: the oldest messages can't be read", self.metadata.cluster)).into())
    }

    /// A warning for each relevant topic that is compacted, or whose config can't be seen. Compaction can replace a
    /// message before it is read, and the reader can't detect that.
    ///
    /// # Errors
    /// If the cluster can't be reached.
    pub fn compaction_warnings(&self, is_relevant: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let topics =
            Vec::from_iter(self.subscription.topics.iter().map(String::as_str).filter(|it| is_relevant(it)));
        if topics.is_empty() {
            return Ok(Vec::new());
        }
        let configs = Admin::new(&self.metadata)?.configs(&topics)?;
        let warning = |topic| match configs.is_compacted(topic) {
            Ok(is_compacted) => is_compacted.then(|| format!("{topic} is compacted")),
            Err(why) => Some(format!("{topic} may be compacted, which can't be checked since {why}")),
        };
        Ok(topics.into_iter().filter_map(warning).collect())
    }

    /// Whether the [consumer group](Subscription::committing_to) has offsets for these topics. If so, a job with no
    /// checkpoint has probably lost its state. `None` if the job lacks Describe on the group.
    ///
    /// # Errors
    /// If the cluster doesn't answer within a minute.
    pub fn has_committed_offsets(&self) -> Result<Option<bool>> {
        let Some(group) = &self.subscription.group else { return Ok(Some(false)) };
        let consumer = consumer::create(&self.subscription.cluster, Some(group), "0", &[])?;
        let request = offset_list(self.partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
        let (began, timeout) = (Instant::now(), Cell::new(TIMEOUT / 10));
        let is_committed = |entry: &TopicPartitionListElem| matches!(entry.offset(), Offset::Offset(_));
        let fetch = || {
            let error = match consumer.committed_offsets(request.clone(), timeout.get()) {
                Ok(found) => return Ok(Some(found.elements().iter().any(is_committed))),
                Err(error) => error,
            };
            // A refusal to name the group's coordinator comes as an event, and the call itself only times out.
            while consumer.poll(Duration::from_millis(100)).is_some() {}
            let is_denied = consumer.context().group_error.get().is_some()
                || error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed);
            if is_denied { Ok(None) } else { Err(self.metadata.explain(&error)) }
        };
        // A cluster creates its offsets topic only when it is first asked. The delay is spent as the next request's timeout.
        Backoff::new(TIMEOUT / 5, TIMEOUT).retry(fetch, |cause, delay| {
            (began.elapsed() < 6 * TIMEOUT).then(|| timeout.set(delay)).ok_or(cause)
        })
    }

    /// Gives `visit` about `count` of the newest messages, from several partitions. Nothing is committed.
    ///
    /// # Errors
    /// If they can't be read.
    pub fn sample(&self, count: usize, mut visit: impl FnMut(&Message)) -> Result<()> {
        let filled = self.partitions.iter().zip(&self.ranges).filter(|(_, range)| range.end > range.first);
        let mut filled: Vec<_> = filled.map(|(partition, _)| partition.clone()).collect();
        // About four partitions of each topic are enough.
        filled.sort_by_key(|partition| partition.number);
        filled.truncate(4 * self.subscription.topics.len());
        if !filled.is_empty() {
            // One more, for the marker after a transaction.
            let each = i64::try_from(count.div_ceil(filled.len()) + 1)?;
            self.metadata.scan(&filled, Some(each), Duration::from_secs(2), |message| {
                visit(message);
                ControlFlow::Continue(())
            })?;
        }
        Ok(())
    }

    /// Makes the source. `decode` emits any number of records for a message, and each partition has its own clone of it.
    /// It can return [`NotReady`](crate::NotReady) to be given the message again.
    pub fn source<T, D>(self, decode: D) -> KafkaSource<T, D>
    where
        D: FnMut(&Message, &mut SourceOutput<T>) -> Result<()> + Clone,
    {
        let Self { subscription, metadata, partitions, ranges, was_unreachable, .. } = self;
        let queued = (QUEUED_KILOBYTES / partitions.len()).clamp(1 << 10, 8 << 10).to_string();
        let defaults = [
            ("queued.max.messages.kbytes", queued.as_str()),
            ("queued.min.messages", "20000"),
            // A partition whose queue was full waits this long, and then for the fetch that is under way.
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "200"),
        ];
        let topics = partitions.iter().map(|partition| partition.topic.clone());
        let topic_ids = BTreeMap::from_iter(topics.zip(ranges.iter().map(|range| range.topic_id)));
        let mut view = ClusterView::new(partitions, was_unreachable.into_inner(), Instant::now());
        if !subscription.is_bounded && topic_ids.values().any(Option::is_none) {
            view.notices.push(format!(
                "{} gives its topics no ids, so one that is deleted and made again may go unnoticed",
                subscription.cluster
            ));
        }
        let poller =
            consumer::create(&subscription.cluster, subscription.group.as_deref(), "1000", &defaults)
                .and_then(|consumer| Poller::start(metadata, consumer, subscription.clone(), topic_ids, view))
                .map_err(|cause| Notice::of_error(&*cause));
        let ranges = ranges.into_iter().map(|range| (range, false.into())).collect();
        KafkaSource { subscription, poller, ranges, complete_until: None, decode, records: PhantomData }
    }
}
