//! Topic ids, which distinguish a topic from one that was created later under the same name.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use rdkafka::{ClientContext, config::RDKafkaLogLevel, consumer::ConsumerContext, error::KafkaError};
use serde::{Deserialize, Serialize};

use crate::errors::ErrorTracker;
use crate::util::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TopicId(u64, u64);

/// A client context that keeps the newest id of each topic. The client must have `debug=topic`.
#[derive(Default)]
pub(crate) struct TopicIdContext {
    pub(crate) errors: ErrorTracker,
    pub(crate) ids: Mutex<BTreeMap<String, TopicId>>,
    pub(crate) log_events: AtomicU64,
}

/// Reads the debug line `[thrd:main]: Topic NAME changed id from OLD to NEW`.
///
/// This parses text because there is no typed way: `rdkafka` doesn't wrap `DescribeTopics`, and neither its metadata nor
/// the statistics have the id. The version of librdkafka is pinned for this line's sake.
fn parse_id_change(line: &str) -> Option<(&str, TopicId)> {
    let (before, ids) = line.split_once(" changed id from ")?;
    let bytes = BASE64_STANDARD_NO_PAD.decode(ids.rsplit(' ').next()?).ok()?;
    let id = Some(u128::from_be_bytes(bytes.try_into().ok()?)).filter(|&id| id != 0)?;
    Some((before.rsplit(' ').next()?, TopicId((id >> 64) as u64, id as u64)))
}

impl ClientContext for TopicIdContext {
    fn log(&self, _: RDKafkaLogLevel, _: &str, line: &str) {
        self.log_events.fetch_add(1, Relaxed);
        if let Some((topic, id)) = parse_id_change(line) {
            lock(&self.ids).insert(topic.to_owned(), id);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.error(error, reason);
    }
}

impl ConsumerContext for TopicIdContext {}
