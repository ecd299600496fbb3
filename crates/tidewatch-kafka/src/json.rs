//! Messages whose values are JSON, as a serde type.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidewatch::connector::{SourceOutput, Unreadable};
use tidewatch::{EventTime, Result};

use crate::cluster::Cluster;
use crate::message::{Header, Message};
use crate::sink::{Draft, KafkaSink};
use crate::source::{KafkaSource, Topics};

/// A message whose value has been read as JSON. [`Topics::json_source`] gives these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JsonMessage<T> {
    /// The key, if the producer set one.
    #[serde(with = "serde_bytes")]
    pub key: Option<Vec<u8>>,
    /// The value.
    pub value: T,
    /// The headers, in order.
    pub headers: Vec<Header>,
    /// The producer's `CreateTime`, or the broker's `LogAppendTime`.
    pub timestamp: Option<EventTime>,
}

impl<T> JsonMessage<T> {
    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|header| header.name == name)?.value.as_deref()
    }
}

type Decoded<T> = Result<JsonMessage<T>, Unreadable>;

impl Topics {
    /// Makes a source that reads each message's value as JSON. `timestamp` returns its [`EventTime`] or an `Option` of one,
    /// such as `message.timestamp` or a field of `message.value`.
    ///
    /// A message that doesn't fit `T`, or has no time, comes as an [`Unreadable`]. A tombstone is read as `null`.
    #[expect(clippy::type_complexity)]
    pub fn json_source<T, Time, F>(
        self,
        timestamp: F,
    ) -> KafkaSource<
        Decoded<T>,
        impl FnMut(&Message, &mut SourceOutput<Decoded<T>>) -> Result<()> + Clone + use<T, Time, F>,
    >
    where
        T: DeserializeOwned + 'static,
        Time: Into<Option<EventTime>>,
        F: Fn(&JsonMessage<T>) -> Time,
    {
        let timestamp = Arc::new(timestamp);
        self.source(move |message, out| {
            let json = message.value.unwrap_or(b"null");
            let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
            let decoded = serde_json::from_slice(json).map(|value| JsonMessage {
                key: message.key.map(<[u8]>::to_vec),
                value,
                headers: message.headers(),
                timestamp: message.timestamp,
            });
            let position = || format!("{}/{}, offset {}", message.topic, message.partition, message.offset);
            message.emit_all(out, [Unreadable::or_timed(decoded, |it| timestamp(it).into(), position, json)]);
            Ok(())
        })
    }
}

impl KafkaSink<()> {
    /// A sink whose messages' values are the records as JSON. `describe` may set a message's key and headers.
    pub fn json<T: Serialize, D: Fn(&T, &mut Draft)>(
        cluster: Cluster,
        topic: &str,
        describe: D,
    ) -> KafkaSink<impl Fn(T, &mut Draft) -> Result<()> + use<T, D>> {
        KafkaSink::new(cluster, topic, move |record: T, draft: &mut Draft| {
            serde_json::to_writer(&mut draft.value, &record)?;
            describe(&record, draft);
            Ok(())
        })
    }
}
