//! Kafka's Java client, to check that ours agrees with it. Each call starts a JVM.

use crate::Kafka;
use crate::program::{output, services_run};

/// A message as the Java consumer read it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JavaMessage {
    /// The partition that the message was read from.
    pub partition: i32,
    /// The message's key, if it has one.
    pub key: Option<String>,
    /// The message's value, which is empty for a tombstone.
    pub value: String,
    /// The message's timestamp in Unix milliseconds.
    pub timestamp: i64,
}

impl Kafka {
    /// Creates a topic with settings such as `("cleanup.policy", "compact")`, and returns when it can be used.
    pub fn create_topic(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let partitions = partitions.to_string();
        let settings: Vec<_> = settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut arguments = vec!["topic", topic, &partitions];
        arguments.extend(settings.iter().map(String::as_str));
        self.java(&arguments, "");
    }

    /// Writes keys and values to an existing topic, with the Java producer's default partitioner.
    ///
    /// `codec` is `none`, `gzip`, `snappy`, `lz4` or `zstd`.
    pub fn java_produce(&self, topic: &str, codec: &str, messages: &[(Option<&str>, &str)]) {
        let lines = messages.iter().map(|(key, value)| format!("{} {}\n", to_hex(*key), to_hex(Some(value))));
        self.java(&["produce-hex", topic, codec], &lines.collect::<String>());
    }

    /// Reads a topic's committed messages, ordered by partition and then by offset.
    ///
    /// A partition ends at its first open transaction, if it has one.
    pub fn java_consume(&self, topic: &str) -> Vec<JavaMessage> {
        let parse = |line| {
            let [partition, timestamp, key, value] = fields(line);
            JavaMessage {
                partition: partition.parse().expect("a partition"),
                key: from_hex(key),
                value: from_hex(value).unwrap_or_default(),
                timestamp: timestamp.parse().expect("a timestamp"),
            }
        };
        let text = self.java(&["consume-hex", topic], "");
        let mut messages: Vec<_> = text.lines().map(parse).collect();
        messages.sort_by_key(|message| message.partition);
        messages
    }

    /// Returns the topic, partition and offset of each of a group's commits, sorted.
    pub fn java_group_offsets(&self, group: &str) -> Vec<(String, i32, i64)> {
        let parse = |line| {
            let [topic, partition, offset] = fields(line);
            (topic.to_owned(), partition.parse().expect("a partition"), offset.parse().expect("an offset"))
        };
        let text = self.java(&["offsets", group], "");
        let mut offsets: Vec<_> = text.lines().map(parse).collect();
        offsets.sort();
        offsets
    }

    /// Grants ACLs to the shared broker's `PLAIN` user `guest`, who has none at first and the usual password.
    ///
    /// An ACL is written like `describe_configs topic orders` or `write transactional_id tidewatch-*`.
    pub fn allow_guest(&self, rights: &[String]) {
        let arguments = ["allow", "guest"].into_iter().chain(rights.iter().map(String::as_str));
        self.java(&Vec::from_iter(arguments), "");
    }

    fn java(&self, arguments: &[&str], input: &str) -> String {
        output(services_run().arg("client").arg(self.address()).args(arguments), input)
    }
}

fn fields<const N: usize>(line: &str) -> [&str; N] {
    let fields: Vec<_> = line.split(' ').collect();
    fields.try_into().unwrap_or_else(|_| panic!("the Java client printed {line:?}"))
}

/// Keys and values go to and from the Java client in hexadecimal, with `-` for null.
fn to_hex(text: Option<&str>) -> String {
    text.map_or_else(|| "-".into(), |text| text.bytes().map(|byte| format!("{byte:02x}")).collect())
}

fn from_hex(hex: &str) -> Option<String> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).expect("hexadecimal");
    let bytes = (hex != "-").then(|| (0..hex.len()).step_by(2).map(byte).collect())?;
    Some(String::from_utf8(bytes).expect("the message is UTF-8"))
}
