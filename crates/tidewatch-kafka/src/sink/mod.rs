//! The exactly-once sink.

mod marks;
mod publisher;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use serde_bytes::Bytes;
use tidewatch::connector::{Publisher, SinkContext, TwoStepSink};
use tidewatch::{EventTime, Result};

use self::publisher::{KafkaPublisher, Staged};
use crate::admin::{Admin, Settings};
use crate::client::{Scout, TIMEOUT};
use crate::cluster::Cluster;

/// A broker's default, for a topic whose settings we may not see.
const USUAL_LIMIT_BYTES: usize = 1_000_000;
/// What librdkafka can be set to.
const LIMITS_BYTES: (usize, usize) = (1_000, 1_000_000_000);
/// A batch's head and a record's.
const OVERHEAD_BYTES: usize = 128;

/// A message that is being made.
#[derive(Debug)]
pub struct Draft {
    /// Picks the partition as the Java client would. With none, the partition is any.
    pub key: Option<Vec<u8>>,
    /// Empty at first.
    pub value: Vec<u8>,
    room_bytes: usize,
    was_too_large: AtomicBool,
}

impl Draft {
    /// Whether the topic takes a message of this size. The job gives a notice of the first that had to be shortened.
    pub fn fits(&self) -> bool {
        let fits = self.size() <= self.room_bytes;
        if !fits {
            self.was_too_large.store(true, Relaxed);
        }
        fits
    }

    fn size(&self) -> usize {
        self.key.as_ref().map_or(0, Vec::len) + self.value.len()
    }
}

/// Writes a message for each record to a topic, exactly once for a reader with `isolation.level=read_committed`.
///
/// The topic must exist. How far it has been written is kept in the compacted topic `tidewatch-marks.TOPIC`, which is made
/// if it is missing, and transactional ids start with `tidewatch-`. A message is stamped when it is published. One that
/// doesn't [fit](Draft::fits) ends the job before it is staged.
pub struct KafkaSink<F> {
    cluster: Cluster,
    topic: String,
    format: F,
    room_bytes: AtomicUsize,
    needs_keys: AtomicBool,
    /// For notices, once the sink has been opened.
    context: OnceLock<SinkContext>,
    has_shortened: AtomicBool,
}

/// What has been learnt of the topic and of its marks' topic.
struct Inspection {
    partitions: usize,
    has_marks: bool,
    limit_bytes: Option<usize>,
    /// About the checks that couldn't be made.
    warnings: Vec<String>,
}

impl<F> KafkaSink<F> {
    /// `format` fills in a record's message.
    pub fn new<T>(cluster: Cluster, topic: impl Into<String>, format: F) -> Self
    where
        F: Fn(T, &mut Draft) -> Result<()>,
    {
        Self {
            cluster,
            topic: topic.into(),
            format,
            room_bytes: AtomicUsize::new(0),
            needs_keys: AtomicBool::new(false),
            context: OnceLock::new(),
            has_shortened: AtomicBool::new(false),
        }
    }

    /// Connects and says what it finds, and writes nothing.
    ///
    /// # Errors
    /// If the cluster can't be reached, or the topics are not as they must be.
    pub fn check(&self) -> Result<String> {
        let scout = Scout::connect(&self.cluster, &self.topic)?;
        let Inspection { partitions, has_marks, warnings, .. } = self.inspect(&Admin::new(&scout)?)?;
        let (plural, room) = (if partitions == 1 { "" } else { "s" }, self.room_bytes.load(Relaxed));
        let mut found = vec![format!("{partitions} partition{plural}, messages of up to {room} bytes")];
        found.extend(
            (!has_marks).then(|| format!("the topic `{}` will be made", marks::topic_for(&self.topic))),
        );
        Ok([found, warnings].concat().join("; "))
    }

    fn inspect(&self, admin: &Admin) -> Result<Inspection> {
        let (topic, marks) = (&self.topic, marks::topic_for(&self.topic));
        let partitions = admin.scout.partitions(topic)?.len();
        let has_marks = admin.scout.partition_count(&marks, TIMEOUT)?.is_some();
        let settings = admin.settings(&[topic, &marks])?;
        let mut warnings = Vec::from_iter(settings.get(topic, "max.message.bytes").err().map(|why| {
            format!(
                "the topic `{topic}` is taken to allow messages of {USUAL_LIMIT_BYTES} bytes, since {why}"
            )
        }));
        if settings.is_compacted(topic).unwrap_or(false) {
            warnings.push(format!(
                "the topic `{topic}` is compacted, so a reader that is behind may miss all but the last message of a key"
            ));
        }
        if has_marks {
            warnings.extend(marks::check_policy(&settings, &marks)?);
        }
        Ok(Inspection { partitions, has_marks, limit_bytes: self.learn_limits(&settings)?, warnings })
    }

    /// Returns the size of the largest batch, if it can be seen.
    fn learn_limits(&self, settings: &Settings) -> Result<Option<usize>> {
        let limit =
            settings.get(&self.topic, "max.message.bytes").ok().and_then(|it| it.parse::<usize>().ok());
        if limit.is_some_and(|limit| limit < LIMITS_BYTES.0) {
            return Err(format!(
                "the topic `{}` needs a max.message.bytes of {} or more",
                self.topic, LIMITS_BYTES.0
            )
            .into());
        }
        let limit = limit.map(|limit| limit.min(LIMITS_BYTES.1));
        self.room_bytes.store(limit.unwrap_or(USUAL_LIMIT_BYTES) - OVERHEAD_BYTES, Relaxed);
        self.needs_keys.store(settings.is_compacted(&self.topic).unwrap_or(false), Relaxed);
        Ok(limit)
    }

    fn note_shortened(&self, room_bytes: usize) {
        if let Some(context) = self.context.get().filter(|_| !self.has_shortened.swap(true, Relaxed)) {
            context.notify(format!(
                "messages of over {room_bytes} bytes are being shortened to fit `{}`: raise its max.message.bytes",
                self.topic
            ));
        }
    }
}

impl<T, F: Fn(T, &mut Draft) -> Result<()> + Send + Sync + 'static> TwoStepSink<T> for KafkaSink<F> {
    fn stage(&self, _: EventTime, record: T, staged: &mut Vec<u8>) -> Result<()> {
        let (room_bytes, was_too_large) = (self.room_bytes.load(Relaxed), AtomicBool::new(false));
        let mut draft = Draft { key: None, value: Vec::with_capacity(256), room_bytes, was_too_large };
        (self.format)(record, &mut draft)?;
        let topic = &self.topic;
        if !draft.fits() {
            let (size, room) = (draft.size(), draft.room_bytes);
            return Err(format!(
                "a message has {size} bytes, and `{topic}` takes {room}: raise its max.message.bytes"
            )
            .into());
        }
        if draft.was_too_large.load(Relaxed) {
            self.note_shortened(room_bytes);
        }
        if draft.key.is_none() && self.needs_keys.load(Relaxed) {
            return Err(format!("a message has no key, and `{topic}` is compacted").into());
        }
        let start = staged.len();
        staged.extend([0; 4]);
        rmp_serde::encode::write(
            staged,
            &Staged::V1(draft.key.as_deref().map(Bytes::new), Bytes::new(&draft.value)),
        )?;
        let length = u32::try_from(staged.len() - start - 4)?;
        staged[start..start + 4].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }

    fn prepare_to_stage(&self) -> Result<()> {
        let scout = Scout::connect(&self.cluster, &self.topic)?;
        self.learn_limits(&Admin::new(&scout)?.settings(&[&self.topic])?).map(drop)
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>> {
        let scout = Scout::connect(&self.cluster, &self.topic)?;
        let admin = Admin::new(&scout)?;
        let found = self.inspect(&admin)?;
        if self.context.set(context.clone()).is_ok() {
            found.warnings.iter().for_each(|warning| context.notify(warning));
        }
        if !found.has_marks {
            admin.create_marks(&marks::topic_for(&self.topic))?;
        }
        // An earlier run may have seen a higher limit, and staged larger messages. Batches of several stay under 1 MB.
        let largest_batch = found.limit_bytes.unwrap_or(LIMITS_BYTES.1);
        Ok(Box::new(KafkaPublisher::open(&scout, &self.topic, largest_batch, context)?))
    }
}
