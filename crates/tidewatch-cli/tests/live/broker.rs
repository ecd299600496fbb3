//! Topics on a real broker, as producers and readers other than the job see them.

use std::time::{Duration, SystemTime};

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;
use tidewatch_services::{Kafka, unique_name};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

pub struct Topic {
    pub name: String,
    address: String,
    producer: BaseProducer,
}

impl Topic {
    pub fn new(kafka: &Kafka, partitions: i32) -> Self {
        Self::with(kafka, partitions, &[])
    }

    pub fn with(kafka: &Kafka, partitions: i32, settings: &[(&str, &str)]) -> Self {
        Self::named(kafka, unique_name("topic"), partitions, settings)
    }

    pub fn named(kafka: &Kafka, name: String, partitions: i32, settings: &[(&str, &str)]) -> Self {
        let address = kafka.address();
        let producer = config(&address, &[("enable.idempotence", "true"), ("message.max.bytes", "5000000")])
            .create()
            .unwrap();
        let topic = Self { name, address, producer };
        let new = NewTopic::new(&topic.name, partitions, TopicReplication::Fixed(1));
        let new = settings.iter().fold(new, |new, (name, value)| new.set(name, value));
        pollster::block_on(topic.admin().create_topics([&new], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        topic.await_partition(partitions - 1);
        topic
    }

    pub fn url(&self) -> String {
        format!("kafka://{}/{}", self.address, self.name)
    }

    pub fn config(&self, settings: &[(&str, &str)]) -> ClientConfig {
        config(&self.address, settings)
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config(&[]).create().unwrap()
    }

    fn await_partition(&self, partition: i32) {
        while self.producer.client().fetch_metadata(Some(&self.name), PATIENCE).unwrap().topics()[0]
            .partitions()
            .len()
            <= partition as usize
        {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn grow_to(&self, partitions: i32) {
        let more = NewPartitions::new(&self.name, partitions as usize);
        pollster::block_on(self.admin().create_partitions([&more], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.await_partition(partitions - 1);
    }

    pub fn delete(&self) {
        pollster::block_on(self.admin().delete_topics(&[&self.name], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    /// Deletes it, and makes another of the same name.
    pub fn made_again(self, kafka: &Kafka, partitions: i32) -> Self {
        self.delete();
        Self::named(kafka, self.name, partitions, &[])
    }

    pub fn delete_before(&self, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, partition, Offset::Offset(offset)).unwrap();
        pollster::block_on(self.admin().delete_records(&list, &AdminOptions::new())).unwrap();
    }

    pub fn record(&self, partition: i32) -> BaseRecord<'_, str, str> {
        BaseRecord::to(&self.name).partition(partition)
    }

    /// Returns at once. The producer keeps it for as long as the broker is down.
    pub fn queue(&self, record: BaseRecord<str, str>) {
        self.producer.send(record).map_err(|failed| failed.0).unwrap();
        self.producer.poll(Duration::ZERO);
    }

    pub fn flush(&self) {
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(Duration::from_millis(2));
        }
    }

    pub fn send(&self, partition: i32, values: impl IntoIterator<Item: AsRef<str>>) {
        values.into_iter().for_each(|value| self.queue(self.record(partition).payload(value.as_ref())));
        self.flush();
    }

    pub fn send_bytes(&self, partition: i32, value: &[u8]) {
        let record = BaseRecord::<(), _>::to(&self.name).partition(partition).payload(value);
        self.producer.send(record).map_err(|failed| failed.0).unwrap();
        self.flush();
    }

    /// A producer with a transaction begun, which the broker won't time out during a test.
    pub fn transaction(&self) -> BaseProducer {
        let id = unique_name("upstream");
        let settings = [("transactional.id", id.as_str()), ("transaction.timeout.ms", "600000")];
        let producer: BaseProducer = self.config(&settings).create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        producer
    }

    pub fn reader(&self, isolation: &str) -> (BaseConsumer, usize) {
        let settings = [
            ("group.id", "tests"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("isolation.level", isolation),
            ("fetch.wait.max.ms", "20"),
        ];
        let reader: BaseConsumer = self.config(&settings).create().unwrap();
        let count = reader.fetch_metadata(Some(&self.name), PATIENCE).unwrap().topics()[0].partitions().len();
        let mut list = TopicPartitionList::new();
        (0..count)
            .for_each(|it| list.add_partition_offset(&self.name, it as i32, Offset::Beginning).unwrap());
        reader.assign(&list).unwrap();
        (reader, count)
    }

    /// The values that a reader sees now. A tombstone is empty.
    pub fn values(&self, isolation: &str) -> Vec<String> {
        let ((reader, count), mut values, mut ended) =
            (self.reader(isolation), Vec::new(), std::collections::BTreeSet::new());
        while ended.len() < count {
            match reader.poll(PATIENCE).expect("the topic has no end") {
                Ok(message) => {
                    values.push(String::from_utf8(message.payload().unwrap_or_default().to_vec()).unwrap())
                }
                Err(KafkaError::PartitionEOF(partition)) => _ = ended.insert(partition),
                Err(_) => {}
            }
        }
        values
    }

    pub fn committed_lines(&self) -> Vec<Value> {
        self.values("read_committed").iter().map(|value| serde_json::from_str(value).unwrap()).collect()
    }

    /// How many offsets the group has committed, in all.
    pub fn committed_by(&self, group: &str) -> i64 {
        let reader: BaseConsumer = self.config(&[("group.id", group)]).create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.name, 0, 7);
        let found = reader.committed_offsets(list, PATIENCE).unwrap();
        found
            .elements()
            .iter()
            .map(|it| if let Offset::Offset(offset) = it.offset() { offset } else { 0 })
            .sum()
    }
}

fn config(address: &str, settings: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address).set("reconnect.backoff.max.ms", "500");
    config.extend(settings.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    config
}
