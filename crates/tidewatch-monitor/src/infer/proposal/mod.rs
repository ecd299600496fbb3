//! Proposes options from a sample: which field is the key, which records start a case, and a limit that most cases
//! meet.

mod event_log;
mod keywords;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use self::event_log::EventLog;
use self::keywords::{self as words, has_word};
use super::columns::{Column, ColumnSample};
use crate::error::ONE_RECORD;
use crate::outcome::DurationBucket;
use crate::watch::is_scientific;

/// How many fields are tried as the key, and as the type of event.
const CANDIDATES: usize = 8;
const MOST_TYPES: usize = 100;
/// Two fields that are further apart than this are not one case's start and end.
const LONGEST_CASE: Duration = Duration::from_secs(10 * 365 * 86_400);
const USUAL_LIMIT: Duration = Duration::from_secs(30 * 60);

/// Which monitor the options are for.
#[derive(Clone, Copy, Debug)]
pub enum RuleKind {
    /// `tidewatch deadline`.
    Deadline,
    /// `tidewatch silence`.
    Silence,
}

/// Options that fit an input.
#[derive(Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// Each option's name and, unless it is a flag, its value.
    pub options: Vec<(&'static str, Option<String>)>,
    /// The value for `--within`.
    pub within: Duration,
}

impl Proposal {
    pub(super) fn of(sample: &ColumnSample, rule_kind: RuleKind) -> Result<Self, &'static str> {
        let is_rounded = |it: &Column| it.values.iter().any(|(text, _)| is_scientific(text));
        let is_key_or_time = |it: &&Column| has_word(&it.name, words::KEY) || has_word(&it.name, words::TIME);
        if sample.rows == 1 {
            return Err(ONE_RECORD);
        } else if sample.columns.iter().filter(is_key_or_time).any(|it| is_rounded(it) && !it.holds_times()) {
            return Err(
                "a spreadsheet has rounded its keys or times to the likes of 1.77236E+12. Export those columns as text",
            );
        }
        // An id of ten digits may pass for a Unix time.
        let is_id = |it: &Column| has_word(&it.name, &["id", "no", "号"]) && !has_word(&it.name, words::TIME);
        let (mut times, others): (Vec<_>, Vec<_>) =
            sample.columns.iter().filter(|it| it.filled() > 0).partition(|it| it.holds_times() && !is_id(it));
        times.sort_by_key(|it| {
            let tenths_filled = it.filled() * 10 / sample.rows;
            (Reverse(tenths_filled), has_word(&it.name, words::DUE), !has_word(&it.name, words::TIME))
        });
        let time = *times.first().ok_or(
            "no field holds times. --time-format reads unusual spellings, and --pattern reads a text log. \
             Name the field with --time to learn what is wrong with it",
        )?;
        let is_amount =
            |it: &Column| it.values.iter().any(|(text, _)| text.contains('.') && text.parse::<f64>().is_ok());
        let mut keys = others.clone();
        keys.retain(|it| it.filled() * 2 >= sample.rows && !is_amount(it));
        keys.sort_by_key(|it| (!has_word(&it.name, words::KEY), Reverse(it.values.len())));
        keys.truncate(CANDIDATES);
        let mut rows = sample.first_rows.clone();
        rows.retain(|&row| time.time_in(row).is_some());
        rows.sort_by_key(|&row| time.time_in(row));
        if let RuleKind::Silence = rule_kind {
            return Ok(silence(time, &keys, &rows));
        }
        let mut types = others;
        types.retain(|it| (2..=MOST_TYPES).contains(&it.values.len()) && !is_amount(it));
        types.sort_by_key(|it| (!has_word(&it.name, words::TYPE), it.values.len()));
        let pairs = keys.iter().flat_map(|key| types.iter().take(CANDIDATES).map(move |kind| (*key, *kind)));
        let logs = pairs
            .filter(|(key, kind)| key.name != kind.name)
            .filter_map(|(key, kind)| EventLog::of(key, kind, time, &rows));
        let event_log = logs.reduce(|best, next| if next.score > best.score { next } else { best });
        // In a table of orders, the customer and the status look like an event log too, but one in no steady order.
        match (event_log, keys.iter().find_map(|key| row_for_each_case(sample, key, &times))) {
            (Some(event_log), table) if table.is_none() || event_log.is_steady => Ok(event_log.propose(&times)),
            (_, table) => table.ok_or(
                "no field tells the start of a case from its end, and there are not two times to a row either. \
                 If the records should keep coming, try `tidewatch silence`",
            ),
        }
    }
}

/// Proposes options for a table with a column for the start time and one for the end time. Those may be in two files.
fn row_for_each_case<'a>(sample: &ColumnSample, key: &Column, times: &[&'a Column]) -> Option<Proposal> {
    let rows_by_key = |time: &Column| {
        let timed = (0..sample.rows).filter(|&row| time.time_in(row).is_some());
        HashMap::<_, _>::from_iter(timed.filter_map(|row| Some((key.value_in(row)?, row))))
    };
    let is_event = |it: &&Column| !has_word(&it.name, words::DUE) && !has_word(&it.name, words::CANCEL);
    let events = || times.iter().copied().filter(is_event).take(CANDIDATES);
    let by_key = HashMap::<_, _>::from_iter(events().map(|it| (&it.name, rows_by_key(it))));
    let took = |start: &Column, end: &Column| {
        let (starts, ends) = (&by_key[&start.name], &by_key[&end.name]);
        let starts_once = starts.len() * 10 >= start.filled() * 9;
        let rows = starts.iter().filter_map(|(key, row)| Some((*row, *ends.get(key)?)));
        took(start, end, rows.filter(|_| starts_once))
    };
    let pairs = events().flat_map(|start| events().map(move |end| (start, end)));
    let weight = |&(start, end): &(&'a Column, &'a Column)| {
        let hints =
            usize::from(has_word(&start.name, words::START)) + usize::from(has_word(&end.name, words::END));
        took(start, end).len() << (2 * hints)
    };
    let (start, end) = pairs.min_by_key(|pair| Reverse(weight(pair))).filter(|pair| weight(pair) > 0)?;
    let mut options = vec![named("--key", key), named("--start-time", start), named("--end-time", end)];
    for (option, words) in [("--cancel-time", words::CANCEL), ("--due", words::DUE)] {
        options.extend(times.iter().find(|it| has_word(&it.name, words)).map(|it| named(option, it)));
    }
    Some(Proposal { options, within: limit_for(took(start, end)) })
}

fn silence(time: &Column, keys: &[&Column], rows: &[usize]) -> Proposal {
    let key = keys.iter().find(|it| it.values.len() * 2 <= it.filled());
    let (mut last_seen, mut gaps) = (vec![None; key.map_or(1, |it| it.values.len())], Vec::new());
    for (time, row) in rows.iter().filter_map(|&row| Some((time.time_in(row)?, row))) {
        let earlier =
            key.map_or(Some(0), |it| it.value_in(row)).and_then(|code| last_seen[code].replace(time));
        gaps.extend(earlier.map(|earlier| time.since(earlier)).filter(|gap| !gap.is_zero()));
    }
    let options = key.map(|it| named("--key", it)).into_iter().chain([named("--time", time)]).collect();
    // The limit is three usual gaps, so that two heartbeats may be missed.
    Proposal { options, within: round_up(percentile(gaps, 50).map(|gap| gap.saturating_mul(3))) }
}

fn named(option: &'static str, column: &Column) -> (&'static str, Option<String>) {
    (option, Some(column.name.clone()))
}

/// The durations of the pairs of rows in which the end follows the start.
fn took(start: &Column, end: &Column, rows: impl Iterator<Item = (usize, usize)>) -> Vec<Duration> {
    let durations = rows.filter_map(|(first, last)| Some(end.time_in(last)?.since(start.time_in(first)?)));
    durations.filter(|it| !it.is_zero() && *it < LONGEST_CASE).collect()
}

fn limit_for(took: Vec<Duration>) -> Duration {
    round_up(percentile(took, 90))
}

fn percentile(mut durations: Vec<Duration>, percent: usize) -> Option<Duration> {
    durations.sort_unstable();
    durations.get(durations.len().checked_sub(1)? * percent / 100).copied()
}

fn round_up(duration: Option<Duration>) -> Duration {
    let whole_days = |it: Duration| Duration::from_secs(it.as_secs().next_multiple_of(86_400));
    duration.map_or(USUAL_LIMIT, |it| DurationBucket::covering(it).length().unwrap_or_else(|| whole_days(it)))
}
