//! Publishes staged messages and their mark in one transaction.

use std::time::{Duration, Instant};

use rdkafka::Timestamp;
use rdkafka::error::KafkaResult;
use rdkafka::message::OwnedHeaders;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use tidewatch::connector::{Publisher, SinkContext};
use tidewatch::{EventTime, Result};

use super::marks::{self, MarkRecord};
use crate::errors::{ErrorTracker, prefixed};
use crate::message::Header;
use crate::metadata::{MetadataClient, TIMEOUT};

/// A message as it is stored in a checkpoint. The variant is the format's version.
#[derive(Serialize, Deserialize)]
pub(super) enum StagedMessage<'a> {
    V1(#[serde(borrow)] Option<&'a Bytes>, #[serde(borrow)] &'a Bytes),
    /// With headers, and perhaps its record's event time.
    V2(#[serde(borrow)] Option<&'a Bytes>, #[serde(borrow)] &'a Bytes, Vec<Header>, Option<EventTime>),
}

pub(super) struct KafkaPublisher {
    producer: BaseProducer<ErrorTracker>,
    url: String,
    topic: String,
    marks: String,
    context: SinkContext,
    mark: Option<MarkRecord>,
}

impl KafkaPublisher {
    /// Fences the earlier producer and then reads the mark. In the other order, the mark could move after it was read.
    pub(super) fn open(
        metadata: &MetadataClient,
        topic: &str,
        largest_batch: usize,
        context: &SinkContext,
    ) -> Result<Self> {
        let id = format!("tidewatch-{}-{topic}", context.mark_name());
        let defaults = [
            ("partitioner", "murmur2_random"),
            ("linger.ms", "2"),
            // The commit says that all were delivered, so a report for each message would only cost time.
            ("delivery.report.only.error", "true"),
            ("transaction.timeout.ms", "30000"),
            ("topic.metadata.refresh.interval.ms", "10000"),
        ];
        let fixed = [
            ("transactional.id", id.as_str()),
            ("enable.idempotence", "true"),
            ("message.max.bytes", &largest_batch.to_string()),
            ("queue.buffering.max.messages", "0"),
        ];
        let cluster = &metadata.cluster;
        let producer: BaseProducer<_> = cluster.client(ErrorTracker::default(), &defaults, &fixed)?;
        let fenced = producer.init_transactions(TIMEOUT);
        fenced.map_err(|error| prefixed(cluster, producer.context().explain(&error)))?;
        // Fetch the topics' metadata now, or the first transaction would wait up to a second for it.
        let marks = marks::topic_for(topic);
        for name in [topic, &marks] {
            let fetched = producer.client().fetch_metadata(Some(name), TIMEOUT);
            fetched.map_err(|error| metadata.explain(&error))?;
        }
        let mark = marks::read(metadata, topic, context.mark_name())?;
        let url = format!("{cluster}/{topic}");
        Ok(Self { producer, url, topic: topic.to_owned(), marks, context: context.clone(), mark })
    }

    fn transact(&self, messages: &[StagedMessage], mark: &[u8]) -> KafkaResult<()> {
        self.producer.begin_transaction()?;
        // With no timestamp, librdkafka would read the clock for each message.
        let now = Timestamp::now().to_millis().unwrap_or_default();
        for message in messages {
            let (StagedMessage::V1(key, value) | StagedMessage::V2(key, value, ..)) = message;
            let mut record = BaseRecord::<[u8], [u8]>::to(&self.topic).payload(value).timestamp(now);
            record.key = key.map(|key| &**key);
            if let StagedMessage::V2(_, _, headers, time) = message {
                let add = |all: OwnedHeaders, it: &Header| {
                    all.insert(rdkafka::message::Header { key: &it.name, value: it.value.as_deref() })
                };
                record.headers = Some(headers.iter().fold(OwnedHeaders::new(), add));
                record.timestamp =
                    time.map(EventTime::unix_millis).filter(|it| (1..now).contains(it)).or(Some(now));
            }
            self.producer.send(record).map_err(|(error, _)| error)?;
        }
        let mark = BaseRecord::to(&self.marks).partition(0).key(self.context.mark_name()).payload(mark);
        self.producer.send(mark).map_err(|(error, _)| error)?;
        // The commit would wait for the acknowledgements too, but in slices of 100 ms.
        let began = Instant::now();
        while self.producer.in_flight_count() > 0 && began.elapsed() < TIMEOUT / 2 {
            self.producer.poll(Duration::from_millis(1));
        }
        self.producer.commit_transaction(TIMEOUT / 2)
    }
}

impl Publisher for KafkaPublisher {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(Some(self.mark.as_ref().map_or(0, |mark| mark.bytes)))
    }

    fn last_run(&mut self) -> Result<Option<String>> {
        Ok(self.mark.as_ref().map(|mark| mark.run.clone()))
    }

    /// Writes this run's name on the mark, so that an earlier instance that wakes up finds it and stops.
    fn take_over(&mut self) -> Result<()> {
        let mark = self.mark()?.unwrap_or(0);
        self.publish(mark, &[])
    }

    fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        let (mut messages, mut rest) = (Vec::new(), staged);
        while let Some((length, body)) = rest.split_first_chunk() {
            let length = u32::from_le_bytes(*length) as usize;
            let (message, after) = body.split_at_checked(length).ok_or("a staged message is cut short")?;
            messages.push(rmp_serde::from_slice(message)?);
            rest = after;
        }
        let mark = MarkRecord::new(from + staged.len() as u64, self.context.run());
        self.producer.poll(Duration::ZERO);
        self.producer.context().clear();
        self.transact(&messages, &serde_json::to_vec(&mark)?)
            .map_err(|error| prefixed(&self.url, self.producer.context().explain(&error)))?;
        self.mark = Some(mark);
        Ok(())
    }
}
