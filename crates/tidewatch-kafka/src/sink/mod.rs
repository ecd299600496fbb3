//! The exactly-once sink.

mod marks;
mod publisher;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use serde_bytes::Bytes;
use tidewatch::connector::{Publisher, SinkContext, TwoStepSink};
use tidewatch::{EventTime, Result};

use self::publisher::{KafkaPublisher, Staged};
use crate::admin::Admin;
use crate::client::Scout;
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
}

impl Draft {
    /// Whether the topic takes a message of this size.
    pub fn fits(&self) -> bool {
        self.size() <= self.room_bytes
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
        }
    }

    /// Connects and says what it finds, and writes nothing.
    ///
    /// # Errors
    /// If the cluster can't be reached, or the topics are not as they must be.
    pub fn check(&self) -> Result<String> {
        let scout = Scout::connect(&self.cluster, &self.topic)?;
        let (partitions, marks) = (scout.partitions(&self.topic)?.len(), marks::topic_for(&self.topic));
        let admin = Admin::new(&scout)?;
        let made = if admin.has_marks(&marks)? {
            String::new()
        } else {
            format!("; the topic `{marks}` will be made")
        };
        let room = self.learn_limits(&admin)? - OVERHEAD_BYTES;
        Ok(format!(
            "{partitions} partition{}, messages of up to {room} bytes{made}",
            if partitions == 1 { "" } else { "s" }
        ))
    }

    /// Returns the size of the largest batch.
    fn learn_limits(&self, admin: &Admin) -> Result<usize> {
        let [limit, policy] = admin.settings(&self.topic, ["max.message.bytes", "cleanup.policy"])?;
        let limit = limit.and_then(|limit| limit.parse().ok()).unwrap_or(USUAL_LIMIT_BYTES);
        if limit < LIMITS_BYTES.0 {
            return Err(format!(
                "the topic `{}` needs a max.message.bytes of {} or more",
                self.topic, LIMITS_BYTES.0
            )
            .into());
        }
        let limit = limit.min(LIMITS_BYTES.1);
        self.room_bytes.store(limit - OVERHEAD_BYTES, Relaxed);
        self.needs_keys.store(policy.is_some_and(|policy| policy.contains("compact")), Relaxed);
        Ok(limit)
    }
}

impl<T, F: Fn(T, &mut Draft) -> Result<()> + Send + Sync + 'static> TwoStepSink<T> for KafkaSink<F> {
    fn stage(&self, _: EventTime, record: T, staged: &mut Vec<u8>) -> Result<()> {
        let mut draft =
            Draft { key: None, value: Vec::with_capacity(256), room_bytes: self.room_bytes.load(Relaxed) };
        (self.format)(record, &mut draft)?;
        let topic = &self.topic;
        if !draft.fits() {
            let (size, room) = (draft.size(), draft.room_bytes);
            return Err(format!(
                "a message has {size} bytes, and `{topic}` takes {room}: raise its max.message.bytes"
            )
            .into());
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
        self.learn_limits(&Admin::new(&Scout::connect(&self.cluster, &self.topic)?)?).map(drop)
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>> {
        let (scout, marks) = (Scout::connect(&self.cluster, &self.topic)?, marks::topic_for(&self.topic));
        scout.partitions(&self.topic)?;
        let admin = Admin::new(&scout)?;
        let largest_batch = self.learn_limits(&admin)?;
        if !admin.has_marks(&marks)? {
            admin.create_marks(&marks)?;
        }
        Ok(Box::new(KafkaPublisher::open(&scout, &self.topic, largest_batch, context)?))
    }
}
