//! Detects whether a `--due` column holds whole days. Many exports write a day as its midnight, as Jira's does with
//! `18/Mar/26 12:00 AM`. Taken as instants, such deadlines would come a day early.

use std::ops::Range;

use tidewatch_formats::time::{ParsedTime, TimeParser};
use tidewatch_formats::{FieldId, Value};

use super::catalog::Catalog;
use crate::decode::Record;
use crate::error::Result;
use crate::event::Kind;
use crate::selection::ExtractConfig;

/// From 1973 to 9000. A time outside that range is a filler for "none" or "never".
const REAL_UNIX_MILLIS: Range<i64> = 100_000_000_000..221_845_392_000_000;

/// Which times of day have been seen in a `--due` field.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DueTimes {
    has_midnight: bool,
    has_other_time: bool,
}

impl DueTimes {
    pub(super) fn observe(&mut self, due: ParsedTime, times: &TimeParser) {
        if !due.is_bare_date() && REAL_UNIX_MILLIS.contains(&due.time.unix_millis()) {
            *if times.end_of_day(due).is_some() {
                &mut self.has_midnight
            } else {
                &mut self.has_other_time
            } = true;
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.has_midnight |= other.has_midnight;
        self.has_other_time |= other.has_other_time;
    }
}

/// Evidence from the start records seen so far on whether `--due` holds days.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DueDayCheck {
    dues: DueTimes,
    starts_have_times: bool,
}

impl DueDayCheck {
    pub(crate) fn observe(&mut self, record: &Record, config: &ExtractConfig) {
        let (selection, times) = (config.selection(), &config.times);
        let stamp = |field: FieldId| match record.values?.get(field) {
            Value::Text(text) => times.read(text).ok(),
            _ => None,
        };
        let start = selection.events.iter().find(|event| event.kind == Kind::Start);
        if let Some((start, due)) =
            start.zip(selection.due).filter(|_| record.findings.matched.contains(&Kind::Start))
        {
            self.starts_have_times |= selection.own_time == Some(start.time)
                || stamp(start.time).is_some_and(|start| times.end_of_day(start).is_none());
            stamp(due).into_iter().for_each(|due| self.dues.observe(due, times));
        }
    }

    /// Whether every due time is a midnight, although the starts have times of day.
    pub(crate) fn are_likely(self) -> bool {
        self.starts_have_times && self.dues.has_midnight && !self.dues.has_other_time
    }
}

/// Sets whether `config` reads a `--due` at midnight as a whole day. The first block usually decides it.
pub(crate) fn detect_due_days(catalog: &mut Catalog, config: &mut ExtractConfig) -> Result<()> {
    let mut seen = DueDayCheck::default();
    if catalog.dues.has_midnight {
        catalog.parse_until(config, |record| {
            seen.observe(record, config);
            // If the scan found another time of day, read on until it is known whether a start has it.
            seen.dues.has_other_time || seen.are_likely() && !catalog.dues.has_other_time
        })?;
    }
    config.times.due_holds_days = seen.are_likely();
    if let Some(input) = catalog.inputs.first_mut().filter(|_| seen.are_likely()) {
        input.notes.push("Every deadline is at midnight, so each was taken as that whole day.".to_owned());
    }
    Ok(())
}
