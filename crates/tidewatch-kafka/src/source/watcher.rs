//! The thread that keeps asking where the partitions end, so that no worker has to wait for a broker.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use tidewatch::{Notice, Result, Transient};

use super::extent::{MADE_AGAIN, loss_error};
use super::running_time::TICK;
use super::subscription::Subscription;
use super::survey::{OUTAGE_AFTER, Survey};
use crate::client::{self, Partition, Reader, Scout};
use crate::topic_id::TopicId;

const ASK_EVERY: Duration = Duration::from_millis(200);
const REMIND_EVERY: Duration = Duration::from_secs(60);
const LAST_COMMIT_WITHIN: Duration = Duration::from_secs(2);
/// A broker that is starting may not know its topics or its users at once, so a refusal is final only after this long.
const REFUSED_FOR: Duration = Duration::from_secs(10);

pub(super) struct Shared {
    pub(super) reader: Arc<Reader>,
    /// Of every topic, as they were when the connection was made.
    pub(super) topic_ids: BTreeMap<String, Option<TopicId>>,
    survey: Arc<Mutex<Survey>>,
}

impl Shared {
    pub(super) fn survey(&self) -> MutexGuard<'_, Survey> {
        up_to_date(&self.survey)
    }
}

fn up_to_date(survey: &Mutex<Survey>) -> MutexGuard<'_, Survey> {
    let mut survey = survey.lock().unwrap_or_else(PoisonError::into_inner);
    survey.advance(Instant::now());
    survey
}

/// Reads the survey's clock for as long as there is a survey. Every other thread may be waiting, which is not a pause.
fn keep_ticking(survey: &Arc<Mutex<Survey>>) -> Result<()> {
    let survey = Arc::downgrade(survey);
    thread::Builder::new().name("tidewatch-kafka-tick".to_owned()).spawn(move || {
        while let Some(survey) = survey.upgrade() {
            drop(up_to_date(&survey));
            thread::sleep(TICK);
        }
    })?;
    Ok(())
}

/// A checkpoint's offsets, by the partitions' places in the survey.
type Offsets = Vec<(usize, i64)>;

pub(super) struct Watcher {
    pub(super) shared: Arc<Shared>,
    /// The thread ends when this is dropped.
    checkpoints: Sender<Offsets>,
    thread: JoinHandle<()>,
}

impl Watcher {
    pub(super) fn start(
        scout: Scout,
        reader: Reader,
        subscription: &Subscription,
        topic_ids: BTreeMap<String, Option<TopicId>>,
        survey: Survey,
    ) -> Result<Self> {
        let survey = Arc::new(Mutex::new(survey));
        keep_ticking(&survey)?;
        let (shared, (checkpoints, offsets)) =
            (Arc::new(Shared { reader: Arc::new(reader), topic_ids, survey }), channel());
        let watch = Watch {
            scout,
            shared: Arc::clone(&shared),
            takes_new_partitions: !subscription.is_bounded,
            group: subscription.group.clone(),
            told: None,
            refused_since: None,
            has_told_of_group: false,
        };
        let thread =
            thread::Builder::new().name("tidewatch-kafka".to_owned()).spawn(move || watch.run(&offsets))?;
        Ok(Self { shared, checkpoints, thread })
    }

    /// Waits for the next answer.
    pub(super) fn current_end(&self, index: usize) -> Result<i64> {
        let since = Instant::now();
        while since.elapsed() < 2 * OUTAGE_AFTER {
            if let Some(end) = Some(self.shared.survey())
                .filter(|it| it.asked.instant >= since)
                .and_then(|it| it.ends.get(index).copied())
            {
                return Ok(end);
            }
            thread::sleep(ASK_EVERY / 10);
        }
        Err(Transient::new("the broker doesn't say where its partitions end").into())
    }

    pub(super) fn commit(&self, offsets: Offsets) {
        _ = self.checkpoints.send(offsets);
    }

    /// Waits a little for the last commit. A consumer that can't reach its group would never close, so it is left behind.
    pub(super) fn stop(self) {
        let (since, Self { shared, checkpoints, thread }) = (Instant::now(), self);
        drop((shared, checkpoints));
        while !thread.is_finished() && since.elapsed() < LAST_COMMIT_WITHIN {
            thread::sleep(Duration::from_millis(2));
        }
    }
}

struct Watch {
    scout: Scout,
    shared: Arc<Shared>,
    takes_new_partitions: bool,
    group: Option<String>,
    /// When the user was last told of the outage that is going on.
    told: Option<Instant>,
    /// Since when every question has been refused.
    refused_since: Option<Instant>,
    has_told_of_group: bool,
}

impl Watch {
    fn run(mut self, checkpoints: &Receiver<Offsets>) {
        let (mut latest, mut next_round, mut committed) = (Offsets::new(), Instant::now(), Instant::now());
        loop {
            match checkpoints.recv_timeout(next_round.saturating_duration_since(Instant::now())) {
                Ok(offsets) if offsets == latest && committed.elapsed() < REMIND_EVERY => {}
                Ok(offsets) => {
                    (latest, committed) = (offsets, Instant::now());
                    self.commit(&latest, CommitMode::Async);
                }
                Err(RecvTimeoutError::Timeout) => {
                    next_round = Instant::now() + ASK_EVERY;
                    self.round();
                }
                Err(RecvTimeoutError::Disconnected) => return self.commit(&latest, CommitMode::Sync),
            }
        }
    }

    /// The job never goes by these offsets, so a failure doesn't stop it.
    fn commit(&self, offsets: &Offsets, mode: CommitMode) {
        let partitions = self.shared.survey().partitions.clone();
        let offsets =
            offsets.iter().filter_map(|&(index, next)| Some((partitions.get(index)?, Offset::Offset(next))));
        if let Some(list) = client::list(offsets)
            .ok()
            .filter(|list| self.group.is_some() && self.told.is_none() && list.count() > 0)
        {
            _ = self.shared.reader.commit(&list, mode);
        }
    }

    fn round(&mut self) {
        // Each partition has its own queue, so this one holds only events, which would pile up.
        while self.shared.reader.poll(Duration::ZERO).is_some() {}
        self.tell_of_refused_commits();
        let (asked, mut partitions) = {
            let survey = self.shared.survey();
            (survey.asking(Instant::now()), survey.partitions.clone())
        };
        let ends = self
            .discover(&mut partitions)
            .and_then(|()| self.scout.bounds(&partitions, Offset::End, OUTAGE_AFTER));
        self.scout.forget_failures();
        let is_refused = ends.as_ref().is_err_and(|cause| !cause.is::<Transient>());
        self.refused_since = is_refused.then(|| self.refused_since.unwrap_or(asked.instant));
        let mut survey = self.shared.survey();
        let is_outage = survey.is_stale();
        match ends {
            Ok(ends) => {
                if self.told.take().is_some() {
                    survey.notices.push(format!("{} is reached again", self.scout.cluster));
                }
                survey.outages += u64::from(is_outage);
                (survey.partitions, survey.ends, survey.asked) = (partitions, ends, asked);
            }
            Err(cause) if self.refused_since.is_some_and(|since| asked.instant - since >= REFUSED_FOR) => {
                survey.failure.get_or_insert(Notice::of_error(&*cause));
            }
            Err(cause) if is_outage && self.told.is_none_or(|told| told.elapsed() >= REMIND_EVERY) => {
                self.told = Some(Instant::now());
                survey.notices.push(format!("an input can't be reached, and time waits for it: {cause}"));
            }
            Err(_) => {}
        }
    }

    fn tell_of_refused_commits(&mut self) {
        if let (Some(group), Some(code)) = (&self.group, self.shared.reader.context().group_refusal.get())
            && !std::mem::replace(&mut self.has_told_of_group, true)
        {
            self.shared.survey().notices.push(format!(
                "offsets can't be committed to the group `{group}`, so it shows neither the lag nor that the job has \
                 run: {code}. The job needs Read on a group that has no other members"
            ));
        }
    }

    /// Part of every round, since an end in a partition that we don't know of would look like one that never came.
    fn discover(&self, partitions: &mut Vec<Partition>) -> Result<()> {
        let cluster = &self.scout.cluster;
        for (topic, id) in &self.shared.topic_ids {
            let count = self.scout.partition_count(topic, OUTAGE_AFTER)?;
            let count = count.ok_or_else(|| format!("{cluster} has no topic `{topic}` any more"))?;
            if id.is_some() && self.scout.id_of(topic) != *id {
                let failure = loss_error(format_args!("{cluster}/{topic} can't be read on: {MADE_AGAIN}"));
                self.shared.survey().failure = Some(Notice::of_error(&*failure));
                return Err(failure);
            }
            let known =
                i32::try_from(partitions.iter().filter(|partition| partition.topic == *topic).count())?;
            if count > known && self.takes_new_partitions {
                // Otherwise the reader would hear of them only at its next refresh.
                self.shared.reader.fetch_metadata(Some(topic), OUTAGE_AFTER).map_err(Transient::new)?;
                partitions.extend((known..count).map(|number| Partition { topic: topic.clone(), number }));
            }
        }
        Ok(())
    }
}
