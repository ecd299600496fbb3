//! The compacted topic that holds how far each job has written a topic. A group's offsets would expire.

use std::ops::ControlFlow;
use std::time::Duration;

use rdkafka::Message;
use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use serde::{Deserialize, Serialize};
use tidewatch::{Result, Transient};

use crate::admin::{Admin, Settings};
use crate::client::{Partition, Scout};
use crate::trouble::will_last;

const FORMAT_VERSION: u32 = 1;
/// Another job's transaction in the same topic is aborted within this.
const PATIENCE: Duration = Duration::from_secs(45);
/// Small segments get compacted soon, which keeps a start quick. Confluent Cloud allows none under 50 MiB, and some services
/// don't let the size be set.
const SEGMENT_BYTES: [Option<&str>; 3] = [Some("1048576"), Some("52428800"), None];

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

/// Refuses a topic that would forget its marks. Returns a warning if that can't be told.
pub(super) fn check_policy(settings: &Settings, marks: &str) -> Result<Option<String>> {
    let needs = format!("the topic `{marks}` needs cleanup.policy=compact, or its marks would expire");
    match settings.get(marks, "cleanup.policy") {
        Ok("compact") => Ok(None),
        Ok(_) => Err(needs.into()),
        Err(why) => Ok(Some(format!("{needs}, and that can't be checked, since {why}"))),
    }
}

impl Admin<'_> {
    pub(super) fn create_marks(&self, marks: &str) -> Result<()> {
        let mut refusal = None;
        for size in SEGMENT_BYTES {
            let topic = NewTopic::new(marks, 1, TopicReplication::Fixed(-1)).set("cleanup.policy", "compact");
            let topic = size.into_iter().fold(topic, |topic, size| topic.set("segment.bytes", size));
            let created = pollster::block_on(self.client.create_topics([&topic], &self.options));
            refusal = match created {
                Err(KafkaError::AdminOp(code @ Code::UnsupportedFeature)) => Some(code),
                created => created
                    .map_err(|error| self.scout.explain(&error))?
                    .pop()
                    .and_then(|it| Some(it.err()?.1)),
            };
            if !matches!(refusal, Some(Code::PolicyViolation | Code::InvalidConfig | Code::InvalidRequest)) {
                break;
            }
        }
        let Some(code) = refusal.filter(|&code| code != Code::TopicAlreadyExists) else {
            return self.scout.partitions(marks).map(drop).map_err(|cause| Transient::new(cause).into());
        };
        let message =
            format!("the topic `{marks}` could not be made ({code}): create it with cleanup.policy=compact");
        let lasts = will_last(code, "") || matches!(code, Code::InvalidRequest | Code::UnsupportedFeature);
        Err(if lasts { message.into() } else { Transient::new(message).into() })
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
            ControlFlow::Continue(())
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
