//! Topics' ids, which tell a topic from one that was made later under the same name.
//!
//! `rdkafka` has no safe call that gives an id, and librdkafka's statistics leave it out. A client with `debug=topic` does
//! log each id that it learns, so it is read from there. The version of librdkafka is pinned.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use serde::{Deserialize, Serialize};

use crate::trouble::Trouble;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TopicId(u64, u64);

/// A client's context, which also keeps the newest id of each topic.
#[derive(Default)]
pub(crate) struct IdListener {
    pub(crate) trouble: Trouble,
    ids: Mutex<BTreeMap<String, TopicId>>,
    lines: AtomicU64,
}

impl IdListener {
    /// `None` if the broker has no ids, as before Kafka 2.8.
    pub(crate) fn id_of(&self, topic: &str) -> Option<TopicId> {
        self.ids.lock().unwrap_or_else(PoisonError::into_inner).get(topic).copied()
    }

    /// How many lines have been logged. A poll doesn't say whether it has served one.
    pub(crate) fn lines(&self) -> u64 {
        self.lines.load(Relaxed)
    }
}

/// Reads `[thrd:main]: Topic NAME changed id from OLD to NEW`.
fn read_change(line: &str) -> Option<(&str, TopicId)> {
    let (before, ids) = line.split_once(" changed id from ")?;
    let bytes = BASE64_STANDARD_NO_PAD.decode(ids.rsplit(' ').next()?).ok()?;
    let id = Some(u128::from_be_bytes(bytes.try_into().ok()?)).filter(|&id| id != 0)?;
    Some((before.rsplit(' ').next()?, TopicId((id >> 64) as u64, id as u64)))
}

impl ClientContext for IdListener {
    fn log(&self, _: RDKafkaLogLevel, _: &str, line: &str) {
        self.lines.fetch_add(1, Relaxed);
        if let Some((topic, id)) = read_change(line) {
            self.ids.lock().unwrap_or_else(PoisonError::into_inner).insert(topic.to_owned(), id);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.trouble.error(error, reason);
    }
}

impl ConsumerContext for IdListener {}
