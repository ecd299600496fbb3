//! The compacted topic that holds how far each job has written a topic. A group's offsets would expire.

use std::time::Duration;

use rdkafka::Message;
use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode as Code;
use serde::{Deserialize, Serialize};
use tidewatch::{Result, Transient};

use crate::admin::Admin;
use crate::client::{Partition, Scout, TIMEOUT};
use crate::trouble::will_last;

const FORMAT_VERSION: u32 = 1;
/// Another job's transaction in the same topic is aborted within this.
const PATIENCE: Duration = Duration::from_secs(45);

/// A message's value, as JSON. Its key is the mark's name.
#[derive(Serialize, Deserialize)]
pub(super) struct Mark {
    version: u32,
    pub(super) bytes: u64,
    pub(super) run: String,
}

impl Mark {
    pub(super) fn new(bytes: u64, run: &str) -> Self {
        Self { version: FORMAT_VERSION, bytes, run: run.to_owned() }
    }
}

pub(super) fn topic_for(topic: &str) -> String {
    format!("tidewatch-marks.{topic}")
}

impl Admin<'_> {
    /// Returns whether the marks' topic is there. One that would forget them is refused.
    pub(super) fn has_marks(&self, marks: &str) -> Result<bool> {
        let exists = self.scout.partition_count(marks, TIMEOUT)?.is_some();
        if exists
            && self.settings(marks, ["cleanup.policy"])?[0]
                .as_deref()
                .is_some_and(|policy| policy != "compact")
        {
            return Err(format!(
                "the topic `{marks}` needs cleanup.policy=compact, or its marks would expire"
            )
            .into());
        }
        Ok(exists)
    }

    pub(super) fn create_marks(&self, marks: &str) -> Result<()> {
        // Small segments get compacted soon, which keeps a start quick.
        let topic = NewTopic::new(marks, 1, TopicReplication::Fixed(-1))
            .set("cleanup.policy", "compact")
            .set("segment.bytes", "1048576");
        let created = pollster::block_on(self.client.create_topics([&topic], &self.options));
        match created.map_err(|error| self.scout.explain(&error))?.pop() {
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => {
                let message = format!(
                    "the topic `{marks}` could not be made ({code}): create it with cleanup.policy=compact"
                );
                Err(if will_last(code, "") { message.into() } else { Transient::new(message).into() })
            }
            _ => self.scout.partitions(marks).map(drop).map_err(|cause| Transient::new(cause).into()),
        }
    }
}

/// Only right once the earlier writer has been fenced, which settles its last transaction.
pub(super) fn read(scout: &Scout, marks: &str, name: &str) -> Result<Option<Mark>> {
    let mut last = None;
    let is_whole =
        scout.scan(&[Partition { topic: marks.to_owned(), number: 0 }], None, PATIENCE, |message| {
            if message.key() == Some(name.as_bytes()) {
                last = message.payload().map(<[u8]>::to_vec);
            }
            Ok(())
        })?;
    if !is_whole {
        return Err(Transient::new(format!("the topic `{marks}` could not be read to its end")).into());
    }
    let mark = last
        .map(|json| serde_json::from_slice::<Mark>(&json).ok().filter(|mark| mark.version <= FORMAT_VERSION));
    mark.map(|mark| {
        mark.ok_or_else(|| format!("the mark in `{marks}` is damaged, or from a newer version").into())
    })
    .transpose()
}
