//! The form of a scenario, and of what its functions output.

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
    IntervalJoin(crate::join::Settings),
    Async(crate::calls::Settings),
}

#[derive(Clone, Deserialize)]
pub struct Step {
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
    /// Each kind has its own.
    #[serde(default)]
    pub commands: Value,
}

pub type Outputs = BTreeMap<String, Vec<Value>>;

/// One output, less its stream and its timestamp.
pub struct Observation {
    pub key: String,
    pub fields: Value,
    /// Restores the order of emission across streams.
    pub serial: u64,
}

impl Observation {
    pub fn new(key: &str, fields: Value) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { key: key.to_owned(), fields, serial: SERIAL.fetch_add(1, Relaxed) }
    }

    pub fn of_late(element: Element) -> Self {
        Self::new(&element.key, serde_json::json!({ "time": element.time, "value": element.value }))
    }
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn key_of(element: &Element) -> String {
    element.key.clone()
}
