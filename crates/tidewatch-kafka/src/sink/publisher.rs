//! Publishes staged messages and their mark in one transaction.

use std::time::{Duration, Instant};

use rdkafka::error::KafkaResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use tidewatch::Result;
use tidewatch::connector::{Publisher, SinkContext};

use super::marks::{self, Mark};
use crate::client::{Scout, TIMEOUT};
use crate::trouble::{self, Trouble};

/// A message as it is stored in a checkpoint. The variant is the format's version.
#[derive(Serialize, Deserialize)]
pub(super) enum Staged<'a> {
    V1(#[serde(borrow)] Option<&'a Bytes>, #[serde(borrow)] &'a Bytes),
}

pub(super) struct KafkaPublisher {
    producer: BaseProducer<Trouble>,
    place: String,
    topic: String,
    marks: String,
    context: SinkContext,
    mark: Option<Mark>,
}

impl KafkaPublisher {
    /// Fences the earlier writer, and then reads the mark.
    pub(super) fn open(
        scout: &Scout,
        topic: &str,
        largest_batch: usize,
        context: &SinkContext,
    ) -> Result<Self> {
        let (id, largest_batch) =
            (format!("tidewatch-{}-{topic}", context.mark_name()), largest_batch.to_string());
        let defaults = [
            ("partitioner", "murmur2_random"),
            ("linger.ms", "2"),
            ("transaction.timeout.ms", "30000"),
            ("topic.metadata.refresh.interval.ms", "10000"),
        ];
        let fixed = [
            ("transactional.id", id.as_str()),
            ("enable.idempotence", "true"),
            ("message.max.bytes", largest_batch.as_str()),
            ("queue.buffering.max.messages", "0"),
        ];
        let producer: BaseProducer<Trouble> = scout.cluster.client(&defaults, &fixed)?;
        producer
            .init_transactions(TIMEOUT)
            .map_err(|error| scout.at_cluster(producer.context().explain(&error)))?;
        // Otherwise the first transaction would wait up to a second for it.
        let marks = marks::topic_for(topic);
        for name in [topic, &marks] {
            producer.client().fetch_metadata(Some(name), TIMEOUT).map_err(|error| scout.explain(&error))?;
        }
        let mark = marks::read(scout, &marks, context.mark_name())?;
        let place = format!("{}/{topic}", scout.cluster);
        Ok(Self { producer, place, topic: topic.to_owned(), marks, context: context.clone(), mark })
    }

    fn transact(&self, messages: &[Staged], mark: &[u8]) -> KafkaResult<()> {
        self.producer.begin_transaction()?;
        for Staged::V1(key, value) in messages {
            let record = BaseRecord::<[u8], [u8]>::to(&self.topic).payload(value);
            self.producer
                .send(BaseRecord { key: key.map(|key| &**key), ..record })
                .map_err(|failed| failed.0)?;
        }
        let mark = BaseRecord::to(&self.marks).partition(0).key(self.context.mark_name()).payload(mark);
        self.producer.send(mark).map_err(|failed| failed.0)?;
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

    /// An earlier instance that wakes will find another's name on the mark, and stop.
    fn take_over(&mut self) -> Result<()> {
        let mark = self.mark()?.unwrap_or(0);
        self.publish(mark, &[])
    }

    fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        let (mut messages, mut rest) = (Vec::new(), staged);
        while let Some((length, body)) = rest.split_first_chunk() {
            let parts = body
                .split_at_checked(u32::from_le_bytes(*length) as usize)
                .ok_or("a staged message is cut short")?;
            messages.push(rmp_serde::from_slice(parts.0)?);
            rest = parts.1;
        }
        let mark = Mark::new(from + staged.len() as u64, self.context.run());
        self.producer.poll(Duration::ZERO);
        self.producer.context().forget();
        self.transact(&messages, &serde_json::to_vec(&mark)?)
            .map_err(|error| trouble::at(&self.place, self.producer.context().explain(&error)))?;
        self.mark = Some(mark);
        Ok(())
    }
}
