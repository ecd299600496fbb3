//! A page of the list of cases, in the form of its JSON. Times are text in UTC, as in the lines of outcomes.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tidewatch::EventTime;
use tidewatch_formats::time::UtcText;

use crate::event::RecordJson;
use crate::rule::{Case, CaseStatus, Series};

/// The answer to a [`CaseQuery`](super::CaseQuery).
#[derive(Debug, Serialize, Deserialize)]
pub struct CasePage {
    /// The number of the checkpoint that was read.
    pub checkpoint: u64,
    /// When that checkpoint was taken.
    pub taken: Option<String>,
    /// Whether the job has come to the end of its input. Its open cases are then in its output, and not here.
    pub finished: bool,
    /// The counts of each rule, whatever the query asked for.
    pub rules: Vec<RuleCases>,
    /// The cases, with the earliest deadline first.
    pub cases: Vec<CaseRow>,
    /// The query's `after` for the next page, if there is one.
    pub next: Option<String>,
}

/// How many cases a rule has now.
#[derive(Debug, Serialize, Deserialize)]
pub struct RuleCases {
    /// Its name, in a job file.
    pub rule: Option<String>,
    /// The id of its operator.
    pub operator: String,
    /// `deadline` or `silence`.
    pub kind: String,
    /// Its event time, as it would be if nothing held it back.
    pub now: Option<String>,
    /// How many are open.
    pub open: u64,
    /// How many are paused.
    pub paused: u64,
    /// How many are silent.
    pub silent: u64,
    /// How many have timed out, and have had no end since.
    pub timed_out: u64,
    /// How many are silent, timed out, or open past their deadline.
    pub overdue: u64,
    /// The earliest deadline of a case that is not overdue.
    pub next_deadline: Option<String>,
}

/// One case, or one sender.
#[derive(Debug, Serialize, Deserialize)]
pub struct CaseRow {
    /// Its rule's name, in a job file.
    pub rule: Option<String>,
    /// Its key.
    pub key: String,
    /// Where it stands.
    pub status: CaseStatus,
    /// `None` while it is paused.
    pub deadline: Option<String>,
    /// Whether it is silent, timed out, or open past its deadline.
    pub overdue: bool,
    /// When the case started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    /// The sender's last sign of life.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<String>,
    /// The case's start record or the sender's last record, if the state has it.
    pub event: Option<Box<RawValue>>,
}

/// `None` for the end of time, which stands for no deadline.
pub(super) fn time_text(time: EventTime) -> Option<String> {
    (time < EventTime::MAX).then(|| UtcText::of(time).to_string())
}

/// The part of a row that is in the key's state, and not in its listing.
pub(super) struct CaseFields {
    key: CompactString,
    start: Option<EventTime>,
    last_seen: Option<EventTime>,
    record: Option<RecordJson>,
}

impl CaseFields {
    pub(super) fn of_case((key, mut case): (CompactString, Case)) -> Self {
        let record = case.records_mut().into_iter().next().map(RecordJson::take);
        Self { key, start: case.term().map(|term| term.start), last_seen: None, record }
    }

    pub(super) fn of_series((key, series): (CompactString, Series)) -> Self {
        let (last_seen, mut series) = (series.gap().0, Some(series));
        Series::take_row(&mut series);
        let record = series.as_mut().and_then(Series::last_record_mut).map(RecordJson::take);
        Self { key, start: None, last_seen, record }
    }

    /// What a search looks in.
    pub(super) fn texts(&self) -> impl Iterator<Item = &[u8]> {
        [self.key.as_bytes()].into_iter().chain(self.record.as_ref().map(RecordJson::as_bytes))
    }

    pub(super) fn into_row(
        self,
        rule: Option<&str>,
        status: CaseStatus,
        deadline: EventTime,
        overdue: bool,
    ) -> CaseRow {
        CaseRow {
            rule: rule.map(str::to_owned),
            key: self.key.into(),
            status,
            deadline: time_text(deadline),
            overdue,
            start: self.start.and_then(time_text),
            last_seen: self.last_seen.and_then(time_text),
            event: self.record.and_then(|record| serde_json::from_slice(record.as_bytes()).ok()?),
        }
    }
}
