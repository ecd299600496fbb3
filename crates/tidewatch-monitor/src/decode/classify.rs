//! Classifies a parsed record: which events it holds, or why it is skipped or rejected.

use tidewatch::EventTime;
use tidewatch_formats::text::quote;
use tidewatch_formats::time::{self, LocalTime, ParsedTime, TimeError};
use tidewatch_formats::{FieldId, Value, Values};

use super::key;
use crate::event::{Basis, Kind};
use crate::watch::{EventSelector, ExtractConfig, Predicate, Selection};

/// One result of classifying a record. A row with a start time and an end time gives two.
pub(crate) enum Finding {
    Event {
        kind: Kind,
        time: EventTime,
        /// A start's deadline. For a sign of life, the instant from which the limit counts. For other kinds, `time`.
        deadline: EventTime,
    },
    Rejected {
        reason: String,
        time: Option<EventTime>,
    },
    AfterUntil,
    /// The record matches no condition. Its time, if it has a usable one, still advances event time.
    Skipped {
        time: Option<EventTime>,
    },
}

impl Finding {
    /// The time by which the record advances event time, if it does.
    #[inline]
    pub(crate) fn time(&self) -> Option<EventTime> {
        match *self {
            Self::Event { time, .. } => Some(time),
            Self::Skipped { time } => time,
            Self::Rejected { .. } | Self::AfterUntil => None,
        }
    }
}

/// All that classifying one record gave. It is reused for the next record, to avoid allocations.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) list: Vec<Finding>,
    /// The kinds whose condition the record met, even if it was then rejected.
    pub(crate) matched: Vec<Kind>,
    /// Local times that a change of daylight saving repeats or skips, which the summary counts.
    pub(crate) dst_times: Vec<LocalTime>,
    pub(crate) rejected_end: Option<RejectedEnd>,
    /// Under `--repeat`: the kinds of the record's end and cancel, if the record is also a start.
    also_start: Vec<Kind>,
}

/// A rejected end or cancel whose key can be read. It makes that key's next timeout `undecided`.
pub(crate) struct RejectedEnd {
    pub(crate) key: String,
    /// `None` if the time is missing, unreadable or in the future.
    pub(crate) time: Option<EventTime>,
}

impl Findings {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.list.clear();
        self.matched.clear();
        self.dst_times.clear();
        self.also_start.clear();
        self.rejected_end = None;
    }

    #[inline]
    pub(crate) fn times(&self) -> impl Iterator<Item = EventTime> {
        self.list.iter().filter_map(Finding::time)
    }

    #[inline]
    pub(crate) fn basis(&self, kind: Kind) -> Basis {
        if self.also_start.contains(&kind) { Basis::AlsoStart } else { Basis::Record }
    }
}

/// Adds a parsed record's findings to `findings`, and returns its key if it has a valid one.
#[inline]
pub(super) fn classify<'a>(
    config: &'a ExtractConfig,
    values: Values<'a>,
    findings: &mut Findings,
) -> Option<&'a str> {
    let selection = config.selection();
    let key = match selection.key.map(|field| values.get(field)) {
        None => Some(""),
        Some(Value::Text(key)) if key::is_valid(key) => Some(key),
        Some(_) => None,
    };
    Classifier { config, selection, values, findings }.record(key);
    key
}

struct Classifier<'a, 'f> {
    config: &'a ExtractConfig,
    selection: &'a Selection,
    values: Values<'a>,
    findings: &'f mut Findings,
}

impl<'a> Classifier<'a, '_> {
    #[inline]
    fn record(&mut self, key: Option<&str>) {
        for selector in &self.selection.events {
            if self.matches(selector) {
                self.findings.matched.push(selector.kind);
                if let Some(key) = key {
                    let finding = self.event(selector).unwrap_or_else(|rejected| {
                        if selector.kind.is_closing() {
                            self.findings.rejected_end =
                                Some(RejectedEnd { key: key.to_owned(), time: None });
                        }
                        rejected
                    });
                    if !self.is_placeholder_end(selector, &finding) {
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
            let time = time.and_then(|text| self.config.times.read(text).ok()).map(|stamp| stamp.time);
            let time = self.selection.own_time.map_or(time, |_| Some(self.config.own_time));
            self.findings.list.push(match time.filter(|&time| !self.config.is_in_the_future(time)) {
                Some(time) if self.config.is_after_until(time) => Finding::AfterUntil,
                time => Finding::Skipped { time },
            });
        }
    }

    /// Under `--repeat`, a record may end one case and start the next. An end that shares the start's time field closes
    /// the previous case, so it goes first. An end with a time field of its own belongs to this row's case.
    fn put_closing_before_start(&mut self) {
        let Findings { list, also_start, .. } = &mut *self.findings;
        let Some(Finding::Event { kind: Kind::Start, .. }) = list.first() else { return };
        let Some(start) = self.selection.events.first() else { return };
        let shares_time = self.selection.closing_events().filter(|it| it.time == start.time);
        also_start.extend(shares_time.map(|it| it.kind));
        list.sort_by_key(|it| !matches!(it, Finding::Event { kind, .. } if also_start.contains(kind)));
    }

    /// Whether an end's time is a filler for "not yet", such as 1900-01-01, in a table with a row for each case.
    #[inline]
    fn is_placeholder_end(&self, selector: &EventSelector, finding: &Finding) -> bool {
        let Predicate::HasTime = selector.predicate else { return false };
        let Finding::Event { kind: Kind::End | Kind::Cancel, time, .. } = finding else { return false };
        let start = match self.findings.list.first() {
            Some(Finding::Event { kind: Kind::Start, time, .. }) => Some(*time),
            _ => None,
        };
        time::is_placeholder(*time, start)
    }

    #[cold]
    fn without_key(&mut self, selector: &EventSelector) -> Finding {
        let field = self.selection.key.unwrap_or_default();
        let time = self.stamp(selector.time, selector.kind).ok().map(|parsed| parsed.time);
        if time.is_some_and(|time| self.config.is_after_until(time)) {
            return Finding::AfterUntil;
        }
        let name = self.name(field);
        let reason = match self.values.get(field) {
            Value::Nested => format!("{name} holds an object or an array: name a field inside it as the key"),
            Value::Text(key) if let Some(defect) = key::defect(key) => defect.explain(key, &name),
            _ if self.selection.fields[field].name == "@key" => {
                "the message has no key: name a field with --key".to_owned()
            }
            _ => format!("it has no key in {name}"),
        };
        Finding::Rejected { reason, time }
    }

    fn matches(&self, selector: &EventSelector) -> bool {
        match &selector.predicate {
            Predicate::Always => true,
            Predicate::HasTime => self.text(selector.time, selector.kind) != Ok(None),
            Predicate::Condition(field, condition) => match self.values.get(*field) {
                Value::Text(value) => condition.accepts(value),
                Value::Missing => condition.equals(""),
                Value::Nested => false,
            },
        }
    }

    fn event(&mut self, selector: &EventSelector) -> Result<Finding, Finding> {
        let (kind, within) = (selector.kind, self.selection.within);
        let stamp =
            self.stamp(selector.time, kind).map_err(|reason| Finding::Rejected { reason, time: None })?;
        let time = stamp.time;
        let rejected = |reason| Finding::Rejected { reason, time: Some(time) };
        if self.config.is_in_the_future(time) {
            let field = self.name(selector.time);
            return Err(rejected(format!("its {field} is over an hour past this machine's clock")));
        }
        if self.config.is_after_until(time) {
            return Ok(Finding::AfterUntil);
        }
        let deadline = match kind {
            Kind::Start => self.deadline(stamp).map_err(rejected)?,
            Kind::SignOfLife => self.config.times.limit_counts_from(stamp, within.unwrap_or_default()),
            _ => time,
        };
        Ok(Finding::Event { kind, time, deadline })
    }

    fn deadline(&mut self, stamp: ParsedTime) -> Result<EventTime, String> {
        let (start, times) = (stamp.time, &self.config.times);
        let by_limit = self.selection.within.map(|within| times.limit_counts_from(stamp, within) + within);
        let Some(field) = self.selection.due else { return Ok(by_limit.unwrap_or(start)) };
        // A small number is a duration that lacks its unit, and must be rejected rather than ignored.
        let is_placeholder = |text: &str| {
            text.parse::<f64>().is_err()
                && self.config.times.read(text).is_ok_and(|it| time::is_placeholder(it.time, Some(start)))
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
            return Ok(ParsedTime::exact(self.config.own_time));
        }
        let text =
            self.text(field, kind)?.ok_or_else(|| format!("it has no time in {}", self.name(field)))?;
        self.resolve(field, text, self.config.times.read(text))
    }

    #[inline]
    fn resolve(
        &mut self,
        field: FieldId,
        text: &str,
        read: Result<ParsedTime, TimeError>,
    ) -> Result<ParsedTime, String> {
        let stamp = read.map_err(|error| {
            let value = if self.selection.may_show(field) { quote(text) } else { "the value".to_owned() };
            format!("{value} in {} {}", self.name(field), error.explain())
        })?;
        if stamp.local != LocalTime::Unambiguous {
            self.findings.dst_times.push(stamp.local);
        }
        Ok(stamp)
    }

    /// A time field's text, or `None` if it is empty. For an end, 0 is empty too: systems write that until the end has
    /// come.
    #[inline(always)]
    fn text(&self, field: FieldId, kind: Kind) -> Result<Option<&'a str>, String> {
        match self.values.get(field) {
            Value::Missing => Ok(None),
            Value::Nested => Err(format!("{} holds an object or an array, not a time", self.name(field))),
            Value::Text(text) => {
                let empty = time::is_null(text) || kind.is_closing() && time::is_zero(text);
                Ok((!empty).then_some(text))
            }
        }
    }

    #[cold]
    fn name(&self, field: FieldId) -> String {
        quote(&self.selection.fields[field].name)
    }
}
