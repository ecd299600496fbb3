//! The thread that keeps asking where the partitions end, so that no worker has to wait for a broker.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use tidewatch::{ProcessingTime, Result, Transient};

use crate::client::{self, Partition, Reader, Scout};

const ASK_EVERY: Duration = Duration::from_millis(200);
/// With no answer for this long, the producers may have been cut off too.
pub(super) const OUTAGE_AFTER: Duration = Duration::from_secs(3);
const REMIND_EVERY: Duration = Duration::from_secs(60);
const LAST_COMMIT_WITHIN: Duration = Duration::from_secs(2);

/// What is known of the topics.
pub(super) struct Survey {
    /// Only ever added to.
    pub(super) partitions: Vec<Partition>,
    /// All that was written to each partition before `asked` lies before its end here. Empty before the first answer.
    pub(super) ends: Vec<i64>,
    pub(super) asked: ProcessingTime,
    /// That are over.
    pub(super) outages: u64,
    /// For whichever reader comes next to pass on.
    pub(super) notice: Option<String>,
}

impl Survey {
    /// Goes by the wall clock, so that a suspended machine and a step of that clock count too.
    pub(super) fn is_stale(&self, now: ProcessingTime) -> bool {
        now.since(self.asked) > OUTAGE_AFTER
    }
}

pub(super) struct Shared {
    pub(super) reader: Arc<Reader>,
    survey: Mutex<Survey>,
}

impl Shared {
    pub(super) fn survey(&self) -> MutexGuard<'_, Survey> {
        self.survey.lock().unwrap_or_else(PoisonError::into_inner)
    }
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
    /// `growing` are the topics to look for new partitions in.
    pub(super) fn start(
        scout: Scout,
        reader: Reader,
        partitions: Vec<Partition>,
        growing: Vec<String>,
        commits: bool,
        was_unreachable: bool,
    ) -> Result<Self> {
        let survey = Survey {
            partitions,
            ends: Vec::new(),
            asked: now(),
            outages: was_unreachable.into(),
            notice: None,
        };
        let shared = Arc::new(Shared { reader: Arc::new(reader), survey: Mutex::new(survey) });
        let (checkpoints, offsets) = channel();
        let watch = Watch { scout, shared: Arc::clone(&shared), growing, commits, told: None };
        let thread =
            thread::Builder::new().name("tidewatch-kafka".to_owned()).spawn(move || watch.run(&offsets))?;
        Ok(Self { shared, checkpoints, thread })
    }

    /// Waits for the next answer.
    pub(super) fn current_end(&self, index: usize) -> Result<i64> {
        let since = now();
        while now().since(since) < 2 * OUTAGE_AFTER {
            if let Some(end) = Some(self.shared.survey())
                .filter(|it| it.asked >= since)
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
    growing: Vec<String>,
    commits: bool,
    /// When the user was last told of the outage that is going on.
    told: Option<Instant>,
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

    /// These offsets are only for show, so a failure is passed over.
    fn commit(&self, offsets: &Offsets, mode: CommitMode) {
        let partitions = self.shared.survey().partitions.clone();
        let offsets =
            offsets.iter().filter_map(|&(index, next)| Some((partitions.get(index)?, Offset::Offset(next))));
        if let Some(list) =
            client::list(offsets).ok().filter(|list| self.commits && self.told.is_none() && list.count() > 0)
        {
            _ = self.shared.reader.commit(&list, mode);
        }
    }

    fn round(&mut self) {
        // Each partition has its own queue, so this one holds only events, which would pile up.
        while self.shared.reader.poll(Duration::ZERO).is_some() {}
        let (asked, mut partitions) = (now(), self.shared.survey().partitions.clone());
        let ends = self
            .discover(&mut partitions)
            .and_then(|()| self.scout.bounds(&partitions, Offset::End, OUTAGE_AFTER));
        let mut survey = self.shared.survey();
        let is_outage = survey.is_stale(now());
        match ends {
            Ok(ends) => {
                if self.told.take().is_some() {
                    survey.notice = Some(format!("{} is reached again", self.scout.cluster));
                }
                survey.outages += u64::from(is_outage);
                (survey.partitions, survey.ends, survey.asked) = (partitions, ends, asked);
            }
            Err(cause) if is_outage && self.told.is_none_or(|told| told.elapsed() >= REMIND_EVERY) => {
                self.told = Some(Instant::now());
                survey.notice = Some(format!("an input can't be reached, and time waits for it: {cause}"));
            }
            Err(_) => {}
        }
    }

    /// Part of every round, since an end in a partition that we don't know of would look like one that never came.
    fn discover(&self, partitions: &mut Vec<Partition>) -> Result<()> {
        for topic in &self.growing {
            let count = self.scout.partition_count(topic, OUTAGE_AFTER)?;
            let count =
                count.ok_or_else(|| format!("{} has no topic `{topic}` any more", self.scout.cluster))?;
            let known =
                i32::try_from(partitions.iter().filter(|partition| partition.topic == *topic).count())?;
            if count > known {
                // Otherwise the reader would hear of them only at its next refresh.
                self.shared.reader.fetch_metadata(Some(topic), OUTAGE_AFTER)?;
                partitions.extend((known..count).map(|number| Partition { topic: topic.clone(), number }));
            }
        }
        Ok(())
    }
}

pub(super) fn now() -> ProcessingTime {
    ProcessingTime::from_unix_millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
