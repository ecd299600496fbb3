//! The exactly-once sink. A Kafka transaction can't be resumed after a crash, so Flink's pre-commit is not possible.
//! Messages are staged in the checkpoint instead. Once that is durable, one transaction writes them and a mark of how
//! much has been published, from which a restarted job knows what to leave out.
//!
//! May import: `util`, `cluster`, `errors`, `message`, `metadata`, `admin`.

mod marks;
mod publisher;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use serde_bytes::Bytes;
use tidewatch::connector::{Publisher, SinkContext, TwoStepSink};
use tidewatch::{EventTime, Result};

use self::publisher::{KafkaPublisher, StagedMessage};
use crate::admin::{Admin, TopicConfigs};
use crate::cluster::Cluster;
use crate::message::Header;
use crate::metadata::{MetadataClient, TIMEOUT};

/// The broker's default `max.message.bytes`, assumed if the topic's config can't be seen.
const DEFAULT_LIMIT_BYTES: usize = 1_000_000;
/// The range that librdkafka allows for `message.max.bytes`.
const MIN_LIMIT_BYTES: usize = 1_000;
const MAX_LIMIT_BYTES: usize = 1_000_000_000;
/// Room for the headers of a record batch and of one record.
const OVERHEAD_BYTES: usize = 128;
/// Room for the lengths of a header's name and value.
const HEADER_OVERHEAD_BYTES: usize = 10;
/// Room for a value at first, so that it seldom has to grow.
const USUAL_VALUE_BYTES: usize = 512;
const SIZE_ADVICE: &str = "raise its max.message.bytes";

/// The message that a [`KafkaSink`]'s format function fills in.
#[derive(Debug)]
pub struct Draft {
    /// The key, which picks the partition as in the Java client. With none, any partition is used.
    pub key: Option<Vec<u8>>,
    /// The value, which starts empty.
    pub value: Vec<u8>,
    /// The headers, which start empty.
    pub headers: Vec<Header>,
    max_bytes: usize,
    was_too_large: AtomicBool,
}

impl Draft {
    /// Whether the topic takes a message of this size. If not, shorten the message: the job then warns of that once.
    pub fn fits(&self) -> bool {
        let fits = self.size() <= self.max_bytes;
        if !fits {
            self.was_too_large.store(true, Relaxed);
        }
        fits
    }

    fn size(&self) -> usize {
        let header =
            |it: &Header| HEADER_OVERHEAD_BYTES + it.name.len() + it.value.as_ref().map_or(0, Vec::len);
        self.key.as_ref().map_or(0, Vec::len)
            + self.value.len()
            + self.headers.iter().map(header).sum::<usize>()
    }
}

/// Writes a message for each record to a topic, exactly once for a reader with `isolation.level=read_committed`.
///
/// The topic must exist. How far it has been written is kept in the compacted topic `tidewatch-marks.TOPIC`, which is made
/// if it is missing, and transactional ids start with `tidewatch-`. By default a message is stamped when it is published. One that
/// doesn't [fit](Draft::fits) ends the job before it is staged.
pub struct KafkaSink<F> {
    cluster: Cluster,
    topic: String,
    format: F,
    max_bytes: AtomicUsize,
    needs_keys: AtomicBool,
    /// The context of the first opening, through which staging can send notices.
    context: OnceLock<SinkContext>,
    has_shortened: AtomicBool,
    stamps_event_time: bool,
}

/// What is known of the output topic and its marks topic.
struct Inspection {
    partitions: usize,
    has_marks: bool,
    limit_bytes: Option<usize>,
    /// Risks that were found, and checks that couldn't be made.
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
            max_bytes: AtomicUsize::new(0),
            needs_keys: AtomicBool::new(false),
            context: OnceLock::new(),
            has_shortened: AtomicBool::new(false),
            stamps_event_time: false,
        }
    }

    /// Stamps each message with its record's event time. A time before 1970 or after the moment of publishing is replaced
    /// by that moment, since a broker may refuse it for ever.
    ///
    /// The topic's retention then goes by event time too, so the output of a replay may be deleted within minutes.
    #[must_use]
    pub fn stamping_event_time(self) -> Self {
        Self { stamps_event_time: true, ..self }
    }

    /// Connects, checks the topics, and returns a line that says what it found. It writes nothing.
    ///
    /// # Errors
    /// If the cluster can't be reached, or the topics are not as they must be.
    pub fn check(&self) -> Result<String> {
        let metadata = MetadataClient::connect(&self.cluster, &self.topic)?;
        let Inspection { partitions, has_marks, warnings, .. } = self.inspect(&Admin::new(&metadata)?)?;
        let (plural, room) = (if partitions == 1 { "" } else { "s" }, self.max_bytes.load(Relaxed));
        let mut found = vec![format!("{partitions} partition{plural}, messages of up to {room} bytes")];
        if !has_marks {
            found.push(format!("the topic `{}` will be made", marks::topic_for(&self.topic)));
        }
        Ok([found, warnings].concat().join("; "))
    }

    fn inspect(&self, admin: &Admin) -> Result<Inspection> {
        let (topic, marks) = (&self.topic, marks::topic_for(&self.topic));
        let partitions = admin.metadata.partitions(topic)?.len();
        let has_marks = admin.metadata.partition_count(&marks, TIMEOUT)?.is_some();
        let configs = admin.configs(&[topic, &marks])?;
        let mut warnings = Vec::new();
        if let Err(why) = configs.get(topic, "max.message.bytes") {
            let assumed = format!("messages of {DEFAULT_LIMIT_BYTES} bytes");
            warnings.push(format!("the topic `{topic}` is taken to allow {assumed}, since {why}"));
        }
        if configs.is_compacted(topic).unwrap_or(false) {
            warnings.push(format!(
                "the topic `{topic}` is compacted, so a reader that is behind may miss all but the last message of a key"
            ));
        }
        if has_marks {
            warnings.extend(marks::check_policy(&configs, &marks)?);
        }
        Ok(Inspection { partitions, has_marks, limit_bytes: self.load_limits(&configs)?, warnings })
    }

    /// Stores what staging checks each message against. Returns the topic's `max.message.bytes`, if that can be seen.
    fn load_limits(&self, configs: &TopicConfigs) -> Result<Option<usize>> {
        let topic = &self.topic;
        let limit = configs.get(topic, "max.message.bytes").ok().and_then(|text| text.parse::<usize>().ok());
        if limit.is_some_and(|limit| limit < MIN_LIMIT_BYTES) {
            let needs = format!("a max.message.bytes of {MIN_LIMIT_BYTES} or more");
            return Err(format!("the topic `{topic}` needs {needs}").into());
        }
        let limit = limit.map(|limit| limit.min(MAX_LIMIT_BYTES));
        self.max_bytes.store(limit.unwrap_or(DEFAULT_LIMIT_BYTES) - OVERHEAD_BYTES, Relaxed);
        self.needs_keys.store(configs.is_compacted(&self.topic).unwrap_or(false), Relaxed);
        Ok(limit)
    }
}

impl<T, F: Fn(T, &mut Draft) -> Result<()> + Send + Sync + 'static> TwoStepSink<T> for KafkaSink<F> {
    fn stage(&self, time: EventTime, record: T, staged: &mut Vec<u8>) -> Result<()> {
        let (max_bytes, was_too_large) = (self.max_bytes.load(Relaxed), AtomicBool::new(false));
        let mut draft = Draft {
            key: None,
            value: Vec::with_capacity(USUAL_VALUE_BYTES),
            headers: Vec::new(),
            max_bytes,
            was_too_large,
        };
        (self.format)(record, &mut draft)?;
        let topic = &self.topic;
        if !draft.fits() {
            let problem = format!("a message has {} bytes, and `{topic}` takes {max_bytes}", draft.size());
            return Err(format!("{problem}: {SIZE_ADVICE}").into());
        }
        if draft.was_too_large.load(Relaxed)
            && let Some(context) = self.context.get()
            && !self.has_shortened.swap(true, Relaxed)
        {
            let problem = format!("messages of over {max_bytes} bytes are being shortened to fit `{topic}`");
            context.notify(format!("{problem}: {SIZE_ADVICE}"));
        }
        if draft.key.is_none() && self.needs_keys.load(Relaxed) {
            return Err(format!("a message has no key, and `{topic}` is compacted").into());
        }
        let start = staged.len();
        staged.extend([0; 4]);
        let (key, value) = (draft.key.as_deref().map(Bytes::new), Bytes::new(&draft.value));
        let message = match (draft.headers, self.stamps_event_time.then_some(time)) {
            (headers, None) if headers.is_empty() => StagedMessage::V1(key, value),
            (headers, time) => StagedMessage::V2(key, value, headers, time),
        };
        rmp_serde::encode::write(staged, &message)?;
        let length = u32::try_from(staged.len() - start - 4)?;
        staged[start..start + 4].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }

    fn prepare_to_stage(&self) -> Result<()> {
        let metadata = MetadataClient::connect(&self.cluster, &self.topic)?;
        self.load_limits(&Admin::new(&metadata)?.configs(&[&self.topic])?).map(drop)
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>> {
        let metadata = MetadataClient::connect(&self.cluster, &self.topic)?;
        let admin = Admin::new(&metadata)?;
        let found = self.inspect(&admin)?;
        if self.context.set(context.clone()).is_ok() {
            found.warnings.iter().for_each(|warning| context.notify(warning));
        }
        if !found.has_marks {
            admin.create_marks(&marks::topic_for(&self.topic))?;
        }
        // An earlier run may have seen a higher limit, and staged larger messages. Batches of several stay under 1 MB.
        let largest_batch = found.limit_bytes.unwrap_or(MAX_LIMIT_BYTES);
        Ok(Box::new(KafkaPublisher::open(&metadata, &self.topic, largest_batch, context)?))
    }
}
