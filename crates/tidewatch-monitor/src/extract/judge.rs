//! What a record means: which events it holds, or why it is skipped or rejected.

use std::sync::Arc;
use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::text::quote;
use tidewatch_formats::time::{self, LocalTime, ParsedTime, TimeParser};
use tidewatch_formats::{FieldId, Value, Values};

use super::key;
use crate::event::{Basis, Kind};
use crate::selection::{EventSelector, Formats, Selection, Test};

pub(crate) const FUTURE_ALLOWED: Duration = Duration::from_secs(60 * 60);

/// Everything that decides what a record means.
#[derive(Clone)]
pub(crate) struct Meaning {
    pub(crate) formats: Arc<Formats>,
    pub(crate) times: TimeParser,
    pub(crate) until: Option<EventTime>,
    /// For a finite input it is read once, so that both passes judge a record alike.
    pub(crate) wall_clock: EventTime,
    /// Of the live record at hand.
    pub(crate) own_time: EventTime,
}

pub(crate) enum Finding {
    Event {
        kind: Kind,
        time: EventTime,
        /// A start's. For a sign of life, the instant from which the limit counts. For other kinds, `time`.
        deadline: EventTime,
    },
    Rejected {
        reason: String,
        time: Option<EventTime>,
    },
    AfterUntil,
    /// It matches no condition. Its time, if it has a usable one, still moves the clock.
    Skipped {
        time: Option<EventTime>,
    },
}

#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) list: Vec<Finding>,
    /// The kinds whose condition the record met, whatever then became of it.
    pub(crate) matched: Vec<Kind>,
    pub(crate) odd_local_times: Vec<LocalTime>,
    pub(crate) rejected_end: Option<RejectedEnd>,
    /// Under `--repeat`: the record's end and cancel, if it is a start too.
    also_start: Vec<Kind>,
}

/// A rejected end or cancel whose key can be read.
pub(crate) struct RejectedEnd {
    pub(crate) key: String,
    /// `None` if it has no time that can be believed.
    pub(crate) time: Option<EventTime>,
}

impl Findings {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.list.clear();
        self.matched.clear();
        self.odd_local_times.clear();
        self.also_start.clear();
        self.rejected_end = None;
    }

    /// Of the record's event of this kind.
    #[inline]
    pub(crate) fn basis(&self, kind: Kind) -> Basis {
        if self.also_start.contains(&kind) { Basis::AlsoStart } else { Basis::Record }
    }
}

/// Adds what a parsed record holds to `findings`, and returns its key.
#[inline]
pub(super) fn judge<'a>(
    meaning: &'a Meaning,
    values: Values<'a>,
    findings: &mut Findings,
) -> Option<&'a str> {
    let selection = &meaning.formats.selection;
    let key = match selection.key.map(|field| values.get(field)) {
        None => Some(""),
        Some(Value::Text(key)) if !key.is_empty() && key::flaw(key).is_none() => Some(key),
        Some(_) => None,
    };
    Judge { meaning, selection, values, findings }.record(key);
    key
}

struct Judge<'a, 'f> {
    meaning: &'a Meaning,
    selection: &'a Selection,
    values: Values<'a>,
    findings: &'f mut Findings,
}

impl<'a> Judge<'a, '_> {
    #[inline]
    fn record(&mut self, key: Option<&str>) {
        for selector in &self.selection.events {
            if self.is(selector) {
                self.findings.matched.push(selector.kind);
                if let Some(key) = key {
                    let finding = self.event(selector).unwrap_or_else(|rejected| {
                        if matches!(selector.kind, Kind::End | Kind::Cancel) {
                            self.findings.rejected_end =
                                Some(RejectedEnd { key: key.to_owned(), time: None });
                        }
                        rejected
                    });
                    if !self.stands_for_none(selector, &finding) {
                        self.findings.list.push(finding);
                    }
                } else if !matches!(self.findings.list[..], [.., Finding::Rejected { .. }]) {
                    let finding = self.without_key(selector);
                    self.findings.list.push(finding);
                }
            }
        }
        if self.selection.repeats && self.findings.list.len() > 1 {
            self.put_closing_before_start();
        } else if self.findings.list.is_empty() {
            let time = self.selection.time.and_then(|field| self.text(field, Kind::Start).ok()?);
            let time = time.and_then(|text| self.meaning.times.read(text).ok()).map(|stamp| stamp.time);
            let time = self.selection.own_time.map_or(time, |_| Some(self.meaning.own_time));
            self.findings.list.push(match time.filter(|&time| !self.is_in_the_future(time)) {
                Some(time) if self.is_after_until(time) => Finding::AfterUntil,
                time => Finding::Skipped { time },
            });
        }
    }

    /// An end that has a time field of its own belongs to its row's case. One that shares the start's closes an earlier case.
    fn put_closing_before_start(&mut self) {
        let Findings { list, also_start, .. } = &mut *self.findings;
        let (Some(Finding::Event { kind: Kind::Start, .. }), Some(start)) =
            (list.first(), self.selection.events.first())
        else {
            return;
        };
        also_start
            .extend(self.selection.closing_events().filter(|it| it.time == start.time).map(|it| it.kind));
        list.sort_by_key(|it| !matches!(it, Finding::Event { kind, .. } if also_start.contains(kind)));
    }

    /// In a table with a row for each case, where a start is found before the row's other events.
    #[inline]
    fn stands_for_none(&self, selector: &EventSelector, finding: &Finding) -> bool {
        let (Test::HasTime, Finding::Event { kind: Kind::End | Kind::Cancel, time, .. }) =
            (&selector.test, finding)
        else {
            return false;
        };
        let start = match self.findings.list.first() {
            Some(Finding::Event { kind: Kind::Start, time, .. }) => Some(*time),
            _ => None,
        };
        time::is_placeholder(*time, start)
    }

    #[cold]
    fn without_key(&mut self, selector: &EventSelector) -> Finding {
        let (field, time) = (
            self.selection.key.unwrap_or_default(),
            self.stamp(selector.time, selector.kind).ok().map(|it| it.time),
        );
        let reason = match self.values.get(field) {
            _ if time.is_some_and(|time| self.is_after_until(time)) => return Finding::AfterUntil,
            Value::Nested => {
                format!("{} holds an object or an array: name a field inside it as the key", self.name(field))
            }
            Value::Text(key) if let Some(flaw) = key::flaw(key) => flaw.explain(key, &self.name(field)),
            _ if self.selection.fields[field].name == "@key" => {
                "the message has no key: name a field with --key".to_owned()
            }
            _ => format!("it has no key in {}", self.name(field)),
        };
        Finding::Rejected { reason, time }
    }

    fn is(&self, selector: &EventSelector) -> bool {
        match &selector.test {
            Test::Always => true,
            Test::HasTime => self.text(selector.time, selector.kind) != Ok(None),
            Test::Condition(field, condition) => match self.values.get(*field) {
                Value::Text(value) => condition.accepts(value),
                Value::Missing => condition.equals(""),
                Value::Nested => false,
            },
        }
    }

    fn event(&mut self, selector: &EventSelector) -> Result<Finding, Finding> {
        let kind = selector.kind;
        let stamp =
            self.stamp(selector.time, kind).map_err(|reason| Finding::Rejected { reason, time: None })?;
        let time = stamp.time;
        let rejected = |reason| Finding::Rejected { reason, time: Some(time) };
        if self.is_in_the_future(time) {
            return Err(rejected(format!(
                "its {} is over an hour past this machine's clock",
                self.name(selector.time)
            )));
        }
        if self.is_after_until(time) {
            return Ok(Finding::AfterUntil);
        }
        let deadline = match kind {
            Kind::Start => self.deadline(stamp).map_err(rejected)?,
            Kind::SignOfLife => {
                self.meaning.times.limit_counts_from(stamp, self.selection.within.unwrap_or_default())
            }
            _ => time,
        };
        Ok(Finding::Event { kind, time, deadline })
    }

    fn deadline(&mut self, stamp: ParsedTime) -> Result<EventTime, String> {
        let (start, times) = (stamp.time, &self.meaning.times);
        let by_limit = self.selection.within.map(|within| times.limit_counts_from(stamp, within) + within);
        let Some(field) = self.selection.due else { return Ok(by_limit.unwrap_or(start)) };
        // A small number is a duration that lacks its unit, which is reported.
        let is_placeholder = |text: &str| {
            text.parse::<f64>().is_err()
                && self.meaning.times.read(text).is_ok_and(|it| time::is_placeholder(it.time, Some(start)))
        };
        match self.text(field, Kind::End)?.filter(|text| !is_placeholder(text)) {
            Some(text) => self.resolve(field, text, times.read_deadline(text, stamp)).map(|it| it.time),
            None => by_limit.ok_or_else(|| {
                format!("it has no deadline in {}, and --within is not given", self.name(field))
            }),
        }
    }

    #[inline(always)]
    fn stamp(&mut self, field: FieldId, kind: Kind) -> Result<ParsedTime, String> {
        if self.selection.own_time == Some(field) {
            return Ok(ParsedTime::exact(self.meaning.own_time));
        }
        let text =
            self.text(field, kind)?.ok_or_else(|| format!("it has no time in {}", self.name(field)))?;
        self.resolve(field, text, self.meaning.times.read(text))
    }

    #[inline]
    fn resolve(
        &mut self,
        field: FieldId,
        text: &str,
        read: Result<ParsedTime, time::TimeError>,
    ) -> Result<ParsedTime, String> {
        let stamp = read.map_err(|error| {
            let value = if self.selection.may_show(field) { quote(text) } else { "the value".to_owned() };
            format!("{value} in {} {}", self.name(field), error.explain())
        })?;
        if stamp.local != LocalTime::Unambiguous {
            self.findings.odd_local_times.push(stamp.local);
        }
        Ok(stamp)
    }

    /// A time field's text; `None` if it is empty. Systems write 0 for an end that hasn't come.
    #[inline(always)]
    fn text(&self, field: FieldId, kind: Kind) -> Result<Option<&'a str>, String> {
        match self.values.get(field) {
            Value::Missing => Ok(None),
            Value::Nested => Err(format!("{} holds an object or an array, not a time", self.name(field))),
            Value::Text(text) => {
                let empty =
                    time::is_null(text) || matches!(kind, Kind::End | Kind::Cancel) && time::is_zero(text);
                Ok((!empty).then_some(text))
            }
        }
    }

    fn is_in_the_future(&self, time: EventTime) -> bool {
        time > self.meaning.wall_clock + FUTURE_ALLOWED
    }

    fn is_after_until(&self, time: EventTime) -> bool {
        self.meaning.until.is_some_and(|until| time > until)
    }

    #[cold]
    fn name(&self, field: FieldId) -> String {
        quote(&self.selection.fields[field].name)
    }
}
