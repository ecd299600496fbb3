//! Detects whether a `--due` column holds whole days. Many exports write a day as its midnight, as Jira's does with
//! `18/Mar/26 12:00 AM`. Taken as instants, such deadlines would come a day early.

use std::ops::Range;

use tidewatch_formats::time::{ParsedTime, TimeParser};
use tidewatch_formats::{FieldId, Value};

use crate::decode::Record;
use crate::event::Kind;
use crate::watch::ExtractConfig;

/// From 1973 to 9000. A time outside that range is a filler for "none" or "never".
const REAL_UNIX_MILLIS: Range<i64> = 100_000_000_000..221_845_392_000_000;

/// Which times of day have been seen in a `--due` field.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DueTimes {
    pub(crate) has_midnight: bool,
    pub(crate) has_other_time: bool,
}

impl DueTimes {
    pub(crate) fn observe(&mut self, due: ParsedTime, times: &TimeParser) {
        if !due.is_bare_date() && REAL_UNIX_MILLIS.contains(&due.time.unix_millis()) {
            let is_midnight = times.end_of_day(due).is_some();
            self.has_midnight |= is_midnight;
            self.has_other_time |= !is_midnight;
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.has_midnight |= other.has_midnight;
        self.has_other_time |= other.has_other_time;
    }
}

/// Evidence from the start records seen so far on whether `--due` holds days.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DueDayCheck {
    pub(crate) dues: DueTimes,
    starts_have_times: bool,
}

impl DueDayCheck {
    pub(crate) fn observe(&mut self, record: &Record, config: &ExtractConfig) {
        let (selection, times) = (config.selection(), &config.times);
        let stamp = |field: FieldId| match record.values()?.get(field) {
            Value::Text(text) => times.read(text).ok(),
            Value::Timestamp(stamp) => Some(times.read_timestamp(stamp)),
            Value::Missing | Value::Nested | Value::Invalid(_) => None,
        };
        let start = selection.events.iter().find(|event| event.kind == Kind::Start);
        let (Some(start), Some(due)) = (start, selection.due) else { return };
        if record.matched.contains(Kind::Start) {
            self.starts_have_times |= selection.own_time == Some(start.time)
                || stamp(start.time).is_some_and(|start| times.end_of_day(start).is_none());
            stamp(due).into_iter().for_each(|due| self.dues.observe(due, times));
        }
    }

    /// Whether every due time is a midnight, although the starts have times of day.
    pub(crate) fn holds_days(self) -> bool {
        self.starts_have_times && self.dues.has_midnight && !self.dues.has_other_time
    }
}
