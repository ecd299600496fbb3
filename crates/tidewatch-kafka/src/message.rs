//! A partition, and a message that has been read from one.

use rdkafka::message::BorrowedMessage;
use rdkafka::{Message as _, Timestamp};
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
    /// Its topic.
    pub topic: &'a str,
    /// Its partition.
    pub partition: i32,
    /// Its offset there.
    pub offset: i64,
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// Its producer's timestamp, or the broker's.
    pub timestamp: Option<EventTime>,
    /// When the broker took it, in a topic that is set to record that.
    pub appended: Option<ProcessingTime>,
    /// When it is taken to have been written, if not just now.
    pub(crate) written: Option<ProcessingTime>,
}

impl<'a> Message<'a> {
    pub(crate) fn new(topic: &'a str, message: &'a BorrowedMessage) -> Self {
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

    /// Its timestamp or, if it has none, when it was read.
    pub fn timestamp_or_now<T: 'static>(&self, out: &SourceOutput<T>) -> EventTime {
        self.timestamp.unwrap_or(EventTime::from_unix_millis(out.steady_now().unix_millis()))
    }

    /// Emits a record made of this message. Quiet time counts from the broker's append time, if there is one.
    pub fn emit<T: 'static>(&self, out: &mut SourceOutput<T>, time: EventTime, record: T) {
        self.emit_all(out, [(RecordTime::Own(time), record)]);
    }

    /// The same, for a message that holds several records, or one with no time of its own.
    pub fn emit_all<T: 'static>(
        &self,
        out: &mut SourceOutput<T>,
        records: impl IntoIterator<Item = (RecordTime, T)>,
    ) {
        out.emit_all(self.written, records);
    }
}
