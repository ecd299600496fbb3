//! What the monitors report, and its JSON form.

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use compact_str::CompactString;
use prefetch_index::prefetch_index;
use serde::{Serialize, Serializer};
use tidewatch::EventTime;

use crate::text::json_string;
use crate::time::UtcText;

/// The kinds of line that a monitor writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// An end came by the deadline.
    Completed,
    /// No end came by the deadline.
    TimedOut,
    /// An end came for a case that had timed out or been cancelled.
    CompletedLate,
    /// A cancel came by the deadline.
    Cancelled,
    /// A start or an end came again.
    Duplicate,
    /// An end or a cancel had no case to apply to.
    Unmatched,
    /// A key sent nothing for longer than the limit.
    Silent,
    /// A silent key sent again.
    Recovered,
    /// The input ended before the deadline had passed.
    Open,
    /// A record could not be used.
    Rejected,
}

impl Outcome {
    /// Those of either monitor.
    pub const ALL: &[Self] = &[
        Self::Completed,
        Self::TimedOut,
        Self::CompletedLate,
        Self::Cancelled,
        Self::Duplicate,
        Self::Unmatched,
        Self::Silent,
        Self::Recovered,
        Self::Open,
        Self::Rejected,
    ];

    /// Those of `tidewatch deadline`.
    pub const OF_DEADLINE: &[Self] = &[
        Self::Completed,
        Self::TimedOut,
        Self::CompletedLate,
        Self::Cancelled,
        Self::Duplicate,
        Self::Unmatched,
        Self::Open,
        Self::Rejected,
    ];

    /// Those of `tidewatch silence`.
    pub const OF_SILENCE: &[Self] = &[Self::Silent, Self::Recovered, Self::Open, Self::Rejected];

    /// Their names with commas between, as `--only` takes them.
    pub fn names_of(outcomes: &[Self]) -> String {
        Vec::from_iter(outcomes.iter().map(|it| it.name())).join(",")
    }

    /// Its name in the output.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::TimedOut => "timed_out",
            Self::CompletedLate => "completed_late",
            Self::Cancelled => "cancelled",
            Self::Duplicate => "duplicate",
            Self::Unmatched => "unmatched",
            Self::Silent => "silent",
            Self::Recovered => "recovered",
            Self::Open => "open",
            Self::Rejected => "rejected",
        }
    }
}

/// One line of a monitor's output.
#[derive(Clone, Debug)]
pub enum Line {
    /// What became of a case or a key.
    Decision(Decision),
    /// A record that could not be used.
    Rejection(Box<Rejection>),
}

/// What became of a case or a key.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decision {
    /// Which outcome it is.
    pub outcome: Outcome,
    /// The key.
    pub key: CompactString,
    /// When it happened; for an open case, its deadline.
    pub time: EventTime,
    /// When the case started, or the key was last seen. One field serves both, which keeps a line quick to move.
    pub(crate) since: Option<EventTime>,
    pub(crate) is_of_silence: bool,
    /// When the case or the key's next record was due.
    pub deadline: Option<EventTime>,
    /// The kept fields of the record that it is about, as a JSON object.
    pub event: Box<str>,
    /// The rule's name, in a job file.
    pub rule: Option<Arc<str>>,
    /// Whether time got there only by running on while a source was quiet.
    pub quiet: bool,
    /// Whether the record that caused it came behind the watermark.
    pub late: bool,
    /// Whether an end that came after `timed_out` was stamped by the deadline.
    pub in_time: bool,
}

impl Decision {
    /// When the case started.
    pub fn start(&self) -> Option<EventTime> {
        self.since.filter(|_| !self.is_of_silence)
    }

    /// When the case ended.
    pub fn end(&self) -> Option<EventTime> {
        matches!(self.outcome, Outcome::Completed | Outcome::CompletedLate).then_some(self.time)
    }

    /// The key's last record before the gap.
    pub fn last_seen(&self) -> Option<EventTime> {
        self.since.filter(|_| self.is_of_silence)
    }

    #[inline(always)]
    pub(crate) fn new(outcome: Outcome, key: &CompactString, time: EventTime, event: Box<str>) -> Self {
        // It was last touched when its case began, and is about to be written out.
        prefetch_index(event.as_bytes(), 0);
        prefetch_index(event.as_bytes(), event.len().saturating_sub(1));
        Self {
            outcome,
            key: key.clone(),
            time,
            since: None,
            is_of_silence: false,
            deadline: None,
            event,
            rule: None,
            quiet: false,
            late: false,
            in_time: false,
        }
    }
}

/// A record that could not be used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rejection {
    /// Its key, if that could be read.
    pub key: Option<String>,
    /// Its time, if that could be read.
    pub time: Option<EventTime>,
    /// What is wrong with it.
    pub reason: String,
    /// Where it is.
    pub position: Position,
    /// The rule's name, in a job file.
    pub rule: Option<Arc<str>>,
    /// Its text. Bytes that are not text are written as `\xNN`.
    pub raw: String,
}

impl Rejection {
    pub(crate) fn in_words(&self) -> String {
        format!("{}: {}. The record: {}", self.position, self.reason.trim_end_matches('.'), self.raw)
    }
}

/// Where a record is.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Position {
    /// In a file or standard input.
    Line {
        /// Its name.
        #[serde(serialize_with = "as_text")]
        file: Arc<str>,
        /// The line that the record starts on, from 1.
        line: u64,
    },
    /// In Kafka.
    Offset {
        /// The topic.
        topic: String,
        /// The partition.
        partition: i32,
        /// The offset.
        offset: i64,
    },
}

fn as_text<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { file, line } => write!(f, "{file}:{line}"),
            Self::Offset { topic, partition, offset } => write!(f, "{topic}/{partition}@{offset}"),
        }
    }
}

impl Line {
    /// The rule's name, in a job file.
    pub fn rule(&self) -> Option<&str> {
        match self {
            Self::Decision(decision) => decision.rule.as_deref(),
            Self::Rejection(rejection) => rejection.rule.as_deref(),
        }
    }

    /// The key, unless a rejected record has none.
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Decision(decision) => Some(&decision.key),
            Self::Rejection(rejection) => rejection.key.as_deref(),
        }
    }

    /// Which outcome this is.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Decision(decision) => decision.outcome,
            Self::Rejection(_) => Outcome::Rejected,
        }
    }

    /// Appends the line as a JSON object, with no line break.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"outcome":""#);
        out.extend_from_slice(self.outcome().name().as_bytes());
        out.extend_from_slice(br#"","key":"#);
        match self {
            Self::Decision(decision) => {
                json_string(&decision.key, |piece| out.extend_from_slice(piece.as_bytes()));
                let time = UtcText::of(decision.time);
                push_time(out, br#","time":""#, Some(decision.time), time);
                push_time(out, br#","start":""#, decision.start(), time);
                push_time(out, br#","deadline":""#, decision.deadline, time);
                push_time(out, br#","end":""#, decision.end(), time);
                push_time(out, br#","last_seen":""#, decision.last_seen(), time);
                let flags = [
                    (decision.quiet, r#","quiet":true"#),
                    (decision.late, r#","late":true"#),
                    (decision.in_time, r#","in_time":true"#),
                ];
                flags.iter().filter(|flag| flag.0).for_each(|flag| out.extend_from_slice(flag.1.as_bytes()));
                out.extend_from_slice(br#","event":"#);
                out.extend_from_slice(decision.event.as_bytes());
            }
            Self::Rejection(rejection) => {
                let Rejection { key, time, reason, position, raw, .. } = &**rejection;
                let time = time.map(|time| UtcText::of(time).to_string());
                let position = serde_json::to_string(position).unwrap_or_default();
                let [key, time, reason, raw] =
                    [key.as_deref(), time.as_deref(), Some(reason), Some(raw)].map(serde_json::Value::from);
                // Writing to memory can't fail.
                _ = write!(out, r#"{key},"time":{time},"reason":{reason},"position":{position},"raw":{raw}"#);
            }
        }
        if let Some(rule) = self.rule() {
            out.extend_from_slice(br#","rule":"#);
            json_string(rule, |piece| out.extend_from_slice(piece.as_bytes()));
        }
        out.push(b'}');
    }
}

#[inline(always)]
fn push_time(out: &mut Vec<u8>, member: &[u8], time: Option<EventTime>, known: UtcText) {
    if let Some(time) = time {
        out.extend_from_slice(member);
        UtcText::beside(time, Some(known)).push_to(out);
        out.push(b'"');
    }
}
