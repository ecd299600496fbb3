//! A scenario as it is written in a test vector, and the records that its job outputs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidewatch::EventTime;

#[derive(Deserialize)]
pub struct Scenario {
    pub id: String,
    #[serde(flatten)]
    pub kind: Kind,
    pub steps: Vec<Step>,
}

/// Which job a scenario runs, with that job's settings.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Kind {
    Timers,
    ProcessingTimers,
    TwoInputs,
    Broadcast,
    Windows(crate::windows::Settings),
    WindowFunctions(crate::windows::Settings),
    ProcessingWindows(crate::windows::Settings),
    Ttl(crate::ttl::Settings),
    IntervalJoin(crate::interval_join::Settings),
    Async(crate::async_calls::Settings),
}

#[derive(Clone, Deserialize)]
pub struct Step {
    /// 1 or 2, in a job with two inputs.
    pub input: Option<usize>,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Action {
    Watermark { watermark: EventTime },
    Clock { clock: i64 },
    Complete { complete: i64, results: Vec<i64> },
    Fail { fail: i64 },
    Element(Element),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Element {
    pub time: EventTime,
    #[serde(default)]
    pub key: String,
    #[serde(default, alias = "id")]
    pub value: i64,
    /// What the function is to do with its state and timers. Each kind of scenario has its own commands.
    #[serde(default)]
    pub commands: Value,
}

/// A scenario's outputs by key, each key's in their order of emission.
pub type Outputs = BTreeMap<String, Vec<Value>>;

/// A record that a scenario's job emits. The runner adds its stream's name and its timestamp to `fields`.
pub struct OutputRecord {
    pub key: String,
    pub fields: Value,
    /// Restores the order of emission across streams.
    pub sequence: u64,
}

impl OutputRecord {
    pub fn new(key: &str, fields: Value) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { key: key.to_owned(), fields, sequence: SERIAL.fetch_add(1, Relaxed) }
    }

    pub fn from_late(element: Element) -> Self {
        Self::new(&element.key, serde_json::json!({ "time": element.time, "value": element.value }))
    }
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn key_of(element: &Element) -> String {
    element.key.clone()
}
