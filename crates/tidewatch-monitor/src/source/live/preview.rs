//! What `tidewatch check` shows of a rule's expressions, calendar, schedule and expected keys.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tidewatch::EventTime;
use tidewatch::observe::{count_in_words, duration_in_words};
use tidewatch_formats::text::quote;
use tidewatch_formats::{FieldId, Row, Value};

use crate::watch::{Selection, Timing, Watch, now};

const SHOWN_VALUES: usize = 4;
const SHOWN_DEADLINES: usize = 3;

/// How often each of a rule's expressions has given each value.
#[derive(Default)]
pub(super) struct ExpressionValues(BTreeMap<FieldId, BTreeMap<String, usize>>);

impl ExpressionValues {
    pub(super) fn observe(&mut self, row: Row, selection: &Selection) {
        for field in selection.expressions() {
            let is_shown = selection.may_show(field) || selection.conditions().any(|(_, it, _)| it == field);
            let value = match row.get(field) {
                Value::Text("") | Value::Missing => "null".to_owned(),
                Value::Text(text) if matches!(text, "true" | "false") && is_shown => text.to_owned(),
                Value::Text(text) if selection.may_show(field) => quote(text),
                Value::Invalid(reason) => format!("no value ({reason})"),
                _ => "a value".to_owned(),
            };
            *self.0.entry(field).or_default().entry(value).or_default() += 1;
        }
    }

    /// A sentence for each expression, with its most frequent values first.
    pub(super) fn describe(self, selection: &Selection) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|(field, values)| {
            let (field, mut values) = (&selection.fields[field], Vec::from_iter(values));
            values.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            let mut shown = Vec::from_iter(
                values.iter().take(SHOWN_VALUES).map(|(value, count)| format!("{value} for {count}")),
            );
            let others: usize = values.iter().skip(SHOWN_VALUES).map(|it| it.1).sum();
            shown.extend((others > 0).then(|| format!("others for {others}")));
            format!("{} {} gives {}", field.option, quote(&field.name), shown.join(", "))
        })
    }
}

/// Sentences on the next few deadlines of a calendar or a schedule, and on the list of expected keys.
pub(super) fn upcoming(Watch { rule, config, .. }: &Watch) -> Vec<String> {
    let Timing { calendar, schedule, zone, .. } = &config.timing;
    let local = |time: EventTime| match Timestamp::from_millisecond(time.unix_millis()).ok().zip(zone.clone())
    {
        Some((time, zone)) => time.to_zoned_datetime(zone).strftime("%a %F %T %Z").to_string(),
        None => "no date".to_owned(),
    };
    let (limit, mut sentences, mut from) = (rule.rule.within(), Vec::new(), now());
    if let Some(mut schedule) = schedule.clone() {
        for _ in 0..SHOWN_DEADLINES {
            from = schedule.next_after(from);
            let deadline = calendar.add(from, limit.unwrap_or_default());
            sentences.push(format!(
                "a record is scheduled for {}, and due by {}",
                local(from),
                local(deadline)
            ));
        }
    } else if !calendar.counts_all_time() {
        let limit = limit.unwrap_or(Duration::from_hours(8));
        for _ in 0..SHOWN_DEADLINES {
            let deadline = calendar.add(from, limit);
            sentences.push(format!(
                "{} of counted time from {} end at {}",
                in_hours(limit),
                local(from),
                local(deadline)
            ));
            from = deadline;
        }
    }
    if let Some(list) = config.expected.as_ref().map(|keys| keys.current()) {
        let (keys, with_limit) = (
            count_in_words(list.rows.len() as u64, "key"),
            list.rows.iter().filter(|row| row.1.is_some()).count(),
        );
        sentences.push(format!("--expect lists {keys}, {with_limit} of them with a --due"));
    }
    sentences
}

/// A day of working hours is ambiguous, so none is spelled.
fn in_hours(limit: Duration) -> String {
    if limit < Duration::from_hours(24) {
        duration_in_words(limit)
    } else {
        format!("{}h", limit.as_secs_f64() / 3600.0)
    }
}
