//! The thread that polls for partitions and end offsets and commits to the group, so that no worker waits for a broker.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use tidewatch::connector::Reminder;
use tidewatch::{Notice, Result, Transient};

use super::position::{RECREATED, loss_error};
use super::subscription::Subscription;
use super::view::{ClusterView, OUTAGE_AFTER, TICK};
use crate::consumer::{self, DataConsumer, offset_list};
use crate::message::Partition;
use crate::metadata::MetadataClient;
use crate::topic_id::TopicId;
use crate::util::{lock, wait_for};

/// Quiet partitions' time moves only with each poll, so this delays timeouts. Polls are most of an idle job's work.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A job is idle when it has taken no checkpoint for this long.
const IDLE_AFTER: Duration = Duration::from_millis(1500);
const FINAL_COMMIT_TIMEOUT: Duration = Duration::from_secs(2);
/// A starting broker may not know its topics or users at once, so even a permanent error must last this long.
const FAIL_AFTER: Duration = Duration::from_secs(10);

/// What the poller shares with the partitions' readers.
pub(super) struct Shared {
    pub(super) consumer: Arc<DataConsumer>,
    /// Every subscribed topic, with the id that it had when the source connected.
    pub(super) topic_ids: BTreeMap<String, Option<TopicId>>,
    view: Arc<Mutex<ClusterView>>,
}

impl Shared {
    pub(super) fn view(&self) -> MutexGuard<'_, ClusterView> {
        let mut view = lock(&self.view);
        view.tick(Instant::now());
        view
    }
}

/// Ticks the view for as long as it exists. Otherwise a time in which every other thread waits would look like a pause.
fn spawn_ticker(view: &Arc<Mutex<ClusterView>>) -> Result<()> {
    let view = Arc::downgrade(view);
    thread::Builder::new().name("tidewatch-kafka-tick".to_owned()).spawn(move || {
        while let Some(view) = view.upgrade() {
            lock(&view).tick(Instant::now());
            thread::sleep(TICK);
        }
    })?;
    Ok(())
}

/// A checkpoint's offsets, each with its partition's index in the view.
type Offsets = Vec<(usize, i64)>;

/// The source's handle to the poller's thread.
pub(super) struct Poller {
    pub(super) shared: Arc<Shared>,
    /// Offsets to commit to the consumer group. The thread ends when this is dropped.
    pub(super) commits: Sender<Offsets>,
    thread: JoinHandle<()>,
}

impl Poller {
    pub(super) fn start(
        metadata: MetadataClient,
        consumer: DataConsumer,
        subscription: Subscription,
        topic_ids: BTreeMap<String, Option<TopicId>>,
        view: ClusterView,
    ) -> Result<Self> {
        let shared = Arc::new(Shared { consumer: consumer.into(), topic_ids, view: Mutex::new(view).into() });
        spawn_ticker(&shared.view)?;
        let task = PollerTask {
            metadata,
            shared: Arc::clone(&shared),
            subscription,
            outage_reminder: None,
            failing_since: None,
            has_reported_group: false,
        };
        let (commits, offsets) = channel();
        let thread =
            thread::Builder::new().name("tidewatch-kafka".into()).spawn(move || task.run(&offsets))?;
        Ok(Self { shared, commits, thread })
    }

    /// Waits for an end offset that was requested after this call.
    pub(super) fn current_end(&self, index: usize) -> Result<i64> {
        let since = Instant::now();
        let end = wait_for(POLL_INTERVAL / 10, 2 * OUTAGE_AFTER, || {
            let view = self.shared.view();
            view.ends.get(index).copied().filter(|_| view.requested.instant >= since)
        });
        Ok(end.ok_or_else(|| Transient::new("the broker doesn't say where its partitions end"))?)
    }

    /// Waits briefly for the final commit. A consumer that can't reach its group never closes, so the thread isn't joined.
    pub(super) fn stop(self) {
        drop((self.shared, self.commits));
        wait_for(Duration::from_millis(2), FINAL_COMMIT_TIMEOUT, || self.thread.is_finished().then_some(()));
    }
}

/// The state of the poller's thread.
struct PollerTask {
    metadata: MetadataClient,
    shared: Arc<Shared>,
    subscription: Subscription,
    /// Set from the first notice of an outage to its end.
    outage_reminder: Option<Reminder>,
    /// Since when every poll has failed with a permanent error.
    failing_since: Option<Instant>,
    has_reported_group: bool,
}

impl PollerTask {
    fn run(mut self, commits: &Receiver<Offsets>) {
        let (mut latest, mut next_poll, mut recommit) = (Offsets::new(), Instant::now(), Reminder::default());
        let mut checkpointed_at = Instant::now();
        loop {
            match commits.recv_timeout(next_poll.saturating_duration_since(Instant::now())) {
                Ok(offsets) => {
                    checkpointed_at = Instant::now();
                    if offsets != latest {
                        (latest, recommit) = (offsets, Reminder::default());
                    }
                    // Unchanged offsets are committed again once a minute, or the broker would expire them.
                    if recommit.is_due() {
                        self.commit(&latest, CommitMode::Async);
                    }
                }
                Err(RecvTimeoutError::Timeout) => {
                    let is_idle = checkpointed_at.elapsed() >= IDLE_AFTER;
                    next_poll = Instant::now() + if is_idle { IDLE_POLL_INTERVAL } else { POLL_INTERVAL };
                    self.poll();
                }
                Err(RecvTimeoutError::Disconnected) => return self.commit(&latest, CommitMode::Sync),
            }
        }
    }

    /// The job resumes from its checkpoints and never from these offsets, so a failed commit doesn't stop it.
    fn commit(&self, offsets: &Offsets, mode: CommitMode) {
        let partitions = self.shared.view().partitions.clone();
        let offsets =
            offsets.iter().filter_map(|&(index, next)| Some((partitions.get(index)?, Offset::Offset(next))));
        let is_wanted = self.subscription.group.is_some() && self.outage_reminder.is_none();
        if let Some(list) = offset_list(offsets).ok().filter(|list| is_wanted && list.count() > 0) {
            _ = self.shared.consumer.commit(&list, mode);
        }
    }

    fn poll(&mut self) {
        let consumer = Arc::clone(&self.shared.consumer);
        // Each partition has its own queue, so the consumer's main queue holds only events.
        consumer::drain_events(&consumer, &consumer.context().statistics_events);
        self.report_group_error();
        let mut partitions = self.shared.view().partitions.clone();
        let requested = self.shared.view().request_time();
        let discovered = self.discover(&mut partitions);
        let ends = discovered.and_then(|()| self.metadata.bounds(&partitions, Offset::End, OUTAGE_AFTER));
        // After the response, so that a reader learns of an end and of having passed its marker together.
        consumer::sample_positions(&consumer);
        // Otherwise an old error would be given as the reason for the next failure.
        self.metadata.errors().clear();
        let is_permanent = ends.as_ref().is_err_and(|cause| !cause.is::<Transient>());
        self.failing_since = is_permanent.then(|| self.failing_since.unwrap_or(requested.instant));
        let mut view = self.shared.view();
        let is_outage = view.is_in_outage();
        match ends {
            Ok(ends) => {
                if self.outage_reminder.take().is_some() {
                    view.notices.push(format!("{} is reached again", self.metadata.cluster));
                }
                view.past_outages += u64::from(is_outage);
                (view.partitions, view.ends, view.requested) = (partitions, ends, requested);
            }
            Err(cause) if self.failing_since.is_some_and(|since| requested.instant - since >= FAIL_AFTER) => {
                view.failure.get_or_insert(Notice::of_error(&*cause));
            }
            Err(cause) if is_outage && self.outage_reminder.get_or_insert_default().is_due() => {
                view.notices.push(format!("an input can't be reached, and time waits for it: {cause}"));
            }
            Err(_) => {}
        }
    }

    fn report_group_error(&mut self) {
        if let Some(group) = &self.subscription.group
            && let Some(code) = self.shared.consumer.context().group_error.get()
            && !std::mem::replace(&mut self.has_reported_group, true)
        {
            self.shared.view().notices.push(format!(
                "offsets can't be committed to the group `{group}`, so it shows neither the lag nor that the job has \
                 run: {code}. The job needs Read on a group that has no other members"
            ));
        }
    }

    /// Adds new partitions, and fails if a topic is gone or recreated. This is part of every poll, since a payment in an
    /// unknown partition would look like one that never came.
    fn discover(&self, partitions: &mut Vec<Partition>) -> Result<()> {
        let cluster = &self.metadata.cluster;
        for (topic, id) in &self.shared.topic_ids {
            let count = self.metadata.partition_count(topic, OUTAGE_AFTER)?;
            let count = count.ok_or_else(|| format!("{cluster} has no topic `{topic}` any more"))?;
            if id.is_some() && self.metadata.topic_id(topic) != *id {
                let failure = loss_error(format_args!("{cluster}/{topic} can't be read on: {RECREATED}"));
                self.shared.view().failure = Some(Notice::of_error(&*failure));
                return Err(failure);
            }
            let known = i32::try_from(partitions.iter().filter(|known| known.topic == *topic).count())?;
            if count > known && !self.subscription.is_bounded {
                // Otherwise the consumer would learn of them only at its next metadata refresh.
                self.shared.consumer.fetch_metadata(Some(topic), OUTAGE_AFTER).map_err(Transient::new)?;
                partitions.extend((known..count).map(|number| Partition::new(topic, number)));
            }
        }
        Ok(())
    }
}
