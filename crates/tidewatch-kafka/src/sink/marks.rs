//! The compacted topic that holds each job's mark for an output topic. A consumer group's offsets would expire.

use std::ops::ControlFlow;
use std::time::Duration;

use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use serde::{Deserialize, Serialize};
use tidewatch::{Result, Transient};

use crate::admin::{Admin, TopicConfigs};
use crate::errors::{is_permanent, transient_unless};
use crate::message::Partition;
use crate::metadata::{MetadataClient, ScanEnd, TIMEOUT};

const FORMAT_VERSION: u32 = 1;
/// Longer than `transaction.timeout.ms`, by which another job's open transaction in the marks topic is aborted.
const SCAN_TIMEOUT: Duration = Duration::from_secs(45);
/// The segment sizes to try in turn. Small segments are compacted sooner, which keeps a start quick. Confluent Cloud
/// allows none under 50 MiB, and some services don't let the size be set.
const SEGMENT_BYTES: [Option<&str>; 3] = [Some("1048576"), Some("52428800"), None];

/// The JSON value of a message in the marks topic: how many staged bytes are published, and by which run.
#[derive(Serialize, Deserialize)]
pub(super) struct MarkRecord {
    version: u32,
    pub(super) bytes: u64,
    pub(super) run: String,
}

impl MarkRecord {
    pub(super) fn new(bytes: u64, run: &str) -> Self {
        Self { version: FORMAT_VERSION, bytes, run: run.to_owned() }
    }
}

pub(super) fn topic_for(topic: &str) -> String {
    format!("tidewatch-marks.{topic}")
}

/// Rejects a marks topic whose retention would delete marks. Returns a warning if the policy can't be seen.
pub(super) fn check_policy(configs: &TopicConfigs, marks: &str) -> Result<Option<String>> {
    let needs = format!("the topic `{marks}` needs cleanup.policy=compact, or its marks would expire");
    match configs.get(marks, "cleanup.policy") {
        Ok("compact") => Ok(None),
        Ok(_) => Err(needs.into()),
        Err(why) => Ok(Some(format!("{needs}, and that can't be checked, since {why}"))),
    }
}

impl Admin<'_> {
    pub(super) fn create_marks(&self, marks: &str) -> Result<()> {
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT));
        let mut refusal = None;
        for size in SEGMENT_BYTES {
            let topic = NewTopic::new(marks, 1, TopicReplication::Fixed(-1)).set("cleanup.policy", "compact");
            let topic = size.into_iter().fold(topic, |topic, size| topic.set("segment.bytes", size));
            refusal = match pollster::block_on(self.client.create_topics([&topic], &options)) {
                Ok(mut results) => results.pop().and_then(Result::err).map(|(_, code)| code),
                Err(KafkaError::AdminOp(code @ Code::UnsupportedFeature)) => Some(code),
                Err(error) => return Err(self.metadata.explain(&error)),
            };
            if !matches!(refusal, Some(Code::PolicyViolation | Code::InvalidConfig | Code::InvalidRequest)) {
                break;
            }
        }
        let Some(code) = refusal.filter(|&code| code != Code::TopicAlreadyExists) else {
            return self.metadata.partitions(marks).map(drop).map_err(|cause| Transient::new(cause).into());
        };
        let message =
            format!("the topic `{marks}` could not be made ({code}): create it with cleanup.policy=compact");
        let is_unsupported = matches!(code, Code::InvalidRequest | Code::UnsupportedFeature);
        Err(transient_unless(is_unsupported || is_permanent(code, ""), message))
    }
}

/// Reads the last mark with the key `name` for an output topic. Fence the earlier producer first, which ends its open
/// transaction.
pub(super) fn read(metadata: &MetadataClient, topic: &str, name: &str) -> Result<Option<MarkRecord>> {
    let (marks, mut last) = (topic_for(topic), None);
    let end = metadata.scan(&[Partition::new(&marks, 0)], None, SCAN_TIMEOUT, |message| {
        if message.key == Some(name.as_bytes()) {
            last = message.value.map(<[u8]>::to_vec);
        }
        ControlFlow::Continue(())
    })?;
    let trouble = match end {
        ScanEnd::Complete => None,
        // The job can't end a hanging transaction itself, since it can't see whether the broker had committed it.
        ScanEnd::OpenTransaction(offset) => Some(format!(
            "a transaction stays open at offset {offset} of `{marks}`. If the broker has left it hanging, abort it with \
             kafka-transactions.sh: first in each partition of `{topic}`, and last in `{marks}`"
        )),
        ScanEnd::TimedOut => Some(format!("the topic `{marks}` could not be read to its end")),
    };
    if let Some(trouble) = trouble {
        return Err(Transient::new(trouble).into());
    }
    match last.map(|json| serde_json::from_slice::<MarkRecord>(&json)).transpose() {
        Ok(mark) if mark.as_ref().is_none_or(|mark| mark.version <= FORMAT_VERSION) => Ok(mark),
        _ => Err(format!("the mark in `{marks}` is damaged, or from a newer version").into()),
    }
}
