//! A partition, and a message that has been read from one.

use rdkafka::Timestamp;
use tidewatch::connector::{RecordTime, SourceOutput};
use tidewatch::{EventTime, ProcessingTime};

/// One partition of a topic. It is shown as `TOPIC/NUMBER`, which is also its name in a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Partition {
    /// The topic's name.
    pub topic: String,
    /// The partition's number within the topic.
    pub number: i32,
}

impl Partition {
    pub(crate) fn new(topic: &str, number: i32) -> Self {
        Self { topic: topic.to_owned(), number }
    }
}

impl std::fmt::Display for Partition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

/// One committed message.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Message<'a> {
    /// The topic's name.
    pub topic: &'a str,
    /// The partition's number.
    pub partition: i32,
    /// The offset within the partition.
    pub offset: i64,
    /// The key, if the producer set one.
    pub key: Option<&'a [u8]>,
    /// The value, or `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// The producer's `CreateTime`, or the broker's `LogAppendTime`.
    pub timestamp: Option<EventTime>,
    /// When the broker appended the message, if the topic uses `LogAppendTime`.
    pub appended: Option<ProcessingTime>,
    /// The best estimate of when the message was written. `None` means just now.
    pub(crate) written: Option<ProcessingTime>,
}

impl<'a> Message<'a> {
    pub(crate) fn new(topic: &'a str, message: &'a impl rdkafka::Message) -> Self {
        let appended = match message.timestamp() {
            Timestamp::LogAppendTime(millis) => Some(ProcessingTime::from_unix_millis(millis)),
            Timestamp::CreateTime(_) | Timestamp::NotAvailable => None,
        };
        Self {
            topic,
            partition: message.partition(),
            offset: message.offset(),
            key: message.key(),
            value: message.payload(),
            timestamp: message.timestamp().to_millis().map(EventTime::from_unix_millis),
            appended,
            written: appended,
        }
    }

    /// The message's timestamp or, if it has none, the time of reading.
    pub fn timestamp_or_now<T: 'static>(&self, out: &SourceOutput<T>) -> EventTime {
        self.timestamp.unwrap_or(EventTime::from_unix_millis(out.steady_now().unix_millis()))
    }

    /// Emits a record decoded from this message. Idle time counts from the broker's append time, if there is one.
    pub fn emit<T: 'static>(&self, out: &mut SourceOutput<T>, time: EventTime, record: T) {
        self.emit_all(out, [(RecordTime::Own(time), record)]);
    }

    /// Like [`emit`](Self::emit), for a message that holds several records, or one with no time of its own.
    pub fn emit_all<T: 'static>(
        &self,
        out: &mut SourceOutput<T>,
        records: impl IntoIterator<Item = (RecordTime, T)>,
    ) {
        out.emit_all(self.written, records);
    }
}
