//! A message as it is staged, which suits every service, and its wording.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tidewatch::EventTime;
use tidewatch::observe::count_in_words;
use tidewatch_monitor::UtcText;

use crate::alert::Scope;
use crate::defuse::excerpt;
use crate::outcomes::{Kind, Status};

/// The outcome and the key of the message that `check --send-test` sends.
const TEST_OUTCOME: &str = "test";
pub(crate) const TEST_KEY: &str = "tidewatch-test";
/// What a person sees in that message.
pub(crate) const TEST_MARK: &str = "[TEST]";
/// With these limits, a message's text is under 3,000 characters, which every service takes.
pub(crate) const NAME_CHARS: usize = 120;
const DETAIL_CHARS: usize = 300;
const RECORD_CHARS: usize = 600;

/// One or more lines of one rule, group and outcome. It is staged as JSON, so its field names are part of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Message {
    /// The version of this form, which is 1.
    pub(crate) version: u8,
    pub(crate) outcome: String,
    pub(crate) status: Status,
    pub(crate) rule: String,
    pub(crate) kind: Option<Kind>,
    pub(crate) scope: Scope,
    /// The same in the message that opens an incident and in the one that resolves it.
    pub(crate) incident: String,
    pub(crate) count: u64,
    /// The first few keys.
    pub(crate) keys: Vec<String>,
    /// Those of `keys` that have had a later line meanwhile, each with its last outcome.
    pub(crate) superseded: BTreeMap<String, String>,
    /// How many keys keep the incident open, for a service that has incidents.
    pub(crate) open: Option<u64>,
    /// The first line's time, its words and its JSON.
    pub(crate) time: Option<EventTime>,
    pub(crate) detail: String,
    pub(crate) line: String,
    /// When it was made, if it only repeats that the incident is still open.
    pub(crate) repeated_at: Option<EventTime>,
}

impl Message {
    pub(crate) const VERSION: u8 = 1;

    /// The message of `check --send-test`. Each has its own incident, or a receiver would merge two outputs' tests.
    pub(crate) fn test(status: Status, now: EventTime) -> Self {
        let time = UtcText::of(now).to_string();
        let line =
            json!({ "outcome": TEST_OUTCOME, "key": TEST_KEY, "time": time, "test": true, "event": {} });
        Self {
            version: Self::VERSION,
            outcome: TEST_OUTCOME.to_owned(),
            status,
            rule: String::new(),
            kind: None,
            scope: Scope::Key(TEST_KEY.to_owned()),
            incident: format!("{TEST_KEY}-{:016x}", fastrand::u64(..)),
            count: 1,
            keys: vec![TEST_KEY.to_owned()],
            superseded: BTreeMap::new(),
            open: None,
            time: Some(now),
            detail: format!("{TEST_MARK} Nothing is wrong"),
            line: line.to_string(),
            repeated_at: None,
        }
    }

    /// What a template is tried on at the start. It lacks `test`, so that it takes the branches of a real message.
    pub(crate) fn sample() -> Self {
        let test = Self::test(Status::Firing, EventTime::now());
        let mut members = test.members();
        members.remove("test");
        Self { line: Value::from(members).to_string(), ..test }
    }

    pub(crate) fn is_test(&self) -> bool {
        self.outcome == TEST_OUTCOME
    }

    pub(crate) fn group(&self) -> Option<&str> {
        if let Scope::Value { value, .. } = &self.scope { value.as_deref() } else { None }
    }

    /// The first line's record as JSON, if it is about one.
    pub(crate) fn record(&self) -> Option<&str> {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(&self.line).ok()?;
        members.get("event").map(|&event| event.get()).filter(|json| !["null", "{}"].contains(json))
    }

    /// The first line's members. A record that is nested too deeply to parse is left out.
    pub(crate) fn members(&self) -> serde_json::Map<String, Value> {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(&self.line).unwrap_or_default();
        members
            .into_iter()
            .map(|(name, json)| (name, serde_json::from_str(json.get()).unwrap_or_default()))
            .collect()
    }

    /// One line that is safe to show, such as `[sensors] silent: freezer, nothing for 5m`.
    pub(crate) fn summary(&self) -> String {
        if self.is_test() {
            return format!("{TEST_MARK} This is a test message from tidewatch check. Nothing is wrong.");
        }
        let rule = if self.rule.is_empty() { String::new() } else { format!("[{}] ", self.rule) };
        let what = match &self.keys[..] {
            _ if self.count > 1 => count_in_words(self.count, "alert"),
            [key] if !key.is_empty() => {
                format!("{}, {}", self.name(key), excerpt(&self.detail, DETAIL_CHARS))
            }
            _ => excerpt(&self.detail, DETAIL_CHARS),
        };
        let group = match &self.scope {
            Scope::Value { field, value: Some(value) } => {
                format!(" ({} {})", excerpt(field, NAME_CHARS), excerpt(value, NAME_CHARS))
            }
            Scope::Value { field, value: None } => format!(" (no {})", excerpt(field, NAME_CHARS)),
            Scope::Key(_) | Scope::Rule => String::new(),
        };
        let open = self.open.filter(|&open| open > 0 && open != self.count);
        let open = open.map(|open| format!("; {} open now", count_in_words(open, "key"))).unwrap_or_default();
        format!("{rule}{}: {what}{group}{open}", self.outcome)
    }

    /// The summary, and on further lines the keys or the record, and the time. It is safe to show.
    pub(crate) fn text(&self) -> String {
        let mut lines = vec![self.summary()];
        if self.count > 1 {
            let names =
                Vec::from_iter(self.keys.iter().filter(|key| !key.is_empty()).map(|key| self.name(key)));
            let more = if self.count > self.keys.len() as u64 { ", …" } else { "" };
            lines.extend((!names.is_empty()).then(|| format!("Keys: {}{more}", names.join(", "))));
        } else {
            // Written anew, so that an escape such as `\u002e` is defused as what it stands for.
            let record = self.record().and_then(|json| serde_json::from_str::<Value>(json).ok());
            lines.extend(record.map(|it| format!("Record: {}", excerpt(&it.to_string(), RECORD_CHARS))));
        }
        let label = if self.count > 1 { "First at" } else { "At" };
        lines.extend(self.time.map(|time| format!("{label} {time}")));
        lines.join("\n")
    }

    fn name(&self, key: &str) -> String {
        let since = self.superseded.get(key).map(|outcome| format!(" (since then {outcome})"));
        excerpt(key, NAME_CHARS) + &since.unwrap_or_default()
    }
}
