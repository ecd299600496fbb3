//! Classifies a parsed record: which events it holds, or why it is skipped or rejected.

use tidewatch::EventTime;
use tidewatch_formats::text::quote;
use tidewatch_formats::time::{self, LocalTime, ParsedTime, TimeError, TimeReader, YearWindow};
use tidewatch_formats::{FieldId, Parsed, Row, Value};

use super::{Disposition, key};
use crate::event::{Basis, Kind};
use crate::watch::{EventSelector, ExtractConfig, Predicate};

/// One result of classifying a record. A row with a start time and an end time gives two.
pub(crate) enum Finding {
    Event {
        kind: Kind,
        basis: Basis,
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

/// A set of kinds of event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Kinds(u8);

impl Kinds {
    #[inline]
    pub(crate) fn of(kind: Kind) -> Self {
        Self(1 << kind as u8)
    }

    #[inline]
    pub(crate) fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    #[inline]
    pub(crate) fn contains(self, kind: Kind) -> bool {
        self.0 & Self::of(kind).0 != 0
    }
}

/// What classifying says of a record as a whole.
#[derive(Clone, Copy)]
pub(super) struct Verdict<'a> {
    /// `None` if it has no valid one.
    pub(super) key: Option<&'a str>,
    /// The kinds whose condition the record met, even if it was then rejected.
    pub(super) matched: Kinds,
    pub(super) disposition: Disposition,
    /// Whether an end or a cancel was rejected although the key is valid.
    pub(super) has_rejected_end: bool,
}

/// Applies a rule's selection to one thread's records.
pub(super) struct Classifier {
    pub(super) config: ExtractConfig,
    times: Times,
}

/// Reads times, and counts those that a change of daylight saving repeats or skips.
struct Times {
    reader: TimeReader,
    repeated: u64,
    skipped: u64,
}

impl Classifier {
    pub(super) fn new(config: ExtractConfig) -> Self {
        Self {
            times: Times { reader: TimeReader::new(config.times.clone()), repeated: 0, skipped: 0 },
            config,
        }
    }

    pub(super) fn set_year_window(&mut self, window: Option<YearWindow>) {
        self.config.times.year_window = window;
        self.times.reader.set_year_window(window);
    }

    /// How many local times since the last call occur twice, and how many are skipped.
    pub(super) fn take_ambiguous_times(&mut self) -> (u64, u64) {
        (std::mem::take(&mut self.times.repeated), std::mem::take(&mut self.times.skipped))
    }

    /// Gives `found` the record's key with each of its findings, of which there is at least one. `None` for a blank line.
    #[inline(always)]
    pub(super) fn classify<'a>(
        &mut self,
        row: Row<'a>,
        mut found: impl FnMut(Option<&'a str>, Finding),
    ) -> Option<Verdict<'a>> {
        let (finding, disposition) = match row.parsed() {
            Parsed::Record => {
                return Some(Record { config: &self.config, times: &mut self.times, row }.classify(found));
            }
            Parsed::Blank => return None,
            Parsed::OtherLine => (Finding::Skipped { time: None }, Disposition::Skipped),
            Parsed::Unreadable(reason) => {
                (Finding::Rejected { reason: reason.to_owned(), time: None }, Disposition::Rejected)
            }
        };
        found(None, finding);
        Some(Verdict { key: None, matched: Kinds::default(), disposition, has_rejected_end: false })
    }
}

/// A valid record that is being classified.
struct Record<'a, 'c> {
    config: &'c ExtractConfig,
    times: &'c mut Times,
    row: Row<'a>,
}

impl<'a> Record<'a, '_> {
    #[inline(always)]
    fn classify(mut self, mut found: impl FnMut(Option<&'a str>, Finding)) -> Verdict<'a> {
        let selection = self.config.selection();
        let key = match selection.key {
            None => Some(""),
            Some(field) => match self.row.get(field) {
                Value::Text(key) if key::is_valid(key) => Some(key),
                _ => None,
            },
        };
        let mut verdict = Verdict {
            key,
            matched: Kinds::default(),
            disposition: Disposition::Skipped,
            has_rejected_end: false,
        };
        // If the record has given a start: its time, and the field of that.
        let mut start = None;
        for selector in &selection.events {
            if !self.matches(selector) {
                continue;
            }
            let kind = selector.kind;
            verdict.matched.add(Kinds::of(kind));
            let other = match key {
                Some(_) => match self.event(selector) {
                    Ok((time, _)) if is_placeholder_end(selector, time, start) => continue,
                    Ok((time, deadline)) => {
                        // Under `--repeat`, a record may end one case and start the next. An end that shares the
                        // start's time field closes the previous case. One with its own belongs to this row's case.
                        let is_also_start =
                            selection.repeats && start.is_some_and(|(_, field)| field == selector.time);
                        let basis = if is_also_start { Basis::AlsoStart } else { Basis::Record };
                        start = if kind == Kind::Start { Some((time, selector.time)) } else { start };
                        verdict.disposition = verdict.disposition.and(Disposition::Used);
                        found(key, Finding::Event { kind, basis, time, deadline });
                        continue;
                    }
                    Err(other) => other,
                },
                None if verdict.disposition == Disposition::Rejected => continue,
                None => self.without_key(selector),
            };
            let is_rejected = matches!(other, Finding::Rejected { .. });
            verdict.has_rejected_end |= is_rejected && key.is_some() && kind.is_closing();
            verdict.disposition = verdict.disposition.and(if is_rejected {
                Disposition::Rejected
            } else {
                Disposition::AfterUntil
            });
            found(key, other);
        }
        if verdict.disposition == Disposition::Skipped {
            match self.time_if_skipped().filter(|&time| !self.config.is_in_the_future(time)) {
                Some(time) if self.config.is_after_until(time) => {
                    verdict.disposition = Disposition::AfterUntil;
                    found(key, Finding::AfterUntil);
                }
                time => found(key, Finding::Skipped { time }),
            }
        }
        verdict
    }

    #[inline(always)]
    fn matches(&self, selector: &EventSelector) -> bool {
        match &selector.predicate {
            Predicate::Always => true,
            Predicate::HasTime => !is_empty_time(self.row.get(selector.time), selector.kind),
            Predicate::Condition(field, condition) => match self.row.get(*field) {
                Value::Text(value) => condition.accepts(value),
                Value::Missing => condition.equals(""),
                Value::Nested | Value::Timestamp(_) => false,
            },
        }
    }

    /// The event's time and deadline, or the finding that the record gives instead.
    #[inline(always)]
    fn event(&mut self, selector: &EventSelector) -> Result<(EventTime, EventTime), Finding> {
        let (config, kind) = (self.config, selector.kind);
        let stamp =
            self.stamp(selector.time, kind).map_err(|reason| Finding::Rejected { reason, time: None })?;
        let (time, selection) = (stamp.time, config.selection());
        let rejected = |reason| Finding::Rejected { reason, time: Some(time) };
        if config.is_in_the_future(time) {
            return Err(rejected(format!(
                "its {} is over an hour past this machine's clock",
                self.name(selector.time)
            )));
        } else if config.is_after_until(time) {
            return Err(Finding::AfterUntil);
        }
        let deadline = match kind {
            Kind::Start => {
                let by_limit =
                    selection.within.map(|within| config.times.limit_counts_from(stamp, within) + within);
                match selection.due {
                    Some(field) => self.due(field, stamp, by_limit).map_err(rejected)?,
                    None => by_limit.unwrap_or(time),
                }
            }
            Kind::SignOfLife => config.times.limit_counts_from(stamp, selection.within.unwrap_or_default()),
            Kind::End | Kind::Cancel => time,
        };
        Ok((time, deadline))
    }

    /// The deadline in `field` or, if that is empty, the one that `--within` gives.
    fn due(
        &mut self,
        field: FieldId,
        start: ParsedTime,
        by_limit: Option<EventTime>,
    ) -> Result<EventTime, String> {
        if let Some(text) = self.time_text(field, Kind::End)? {
            let read = self.times.reader.read(text);
            // A small number is a duration that lacks its unit, and must be rejected rather than ignored.
            let is_placeholder = read.is_ok_and(|it| time::is_placeholder(it.time, Some(start.time)))
                && text.parse::<f64>().is_err();
            if !is_placeholder {
                return self
                    .resolve(field, text, self.config.times.as_deadline(read, text, start))
                    .map(|it| it.time);
            }
        }
        by_limit
            .ok_or_else(|| format!("it has no deadline in {}, and --within is not given", self.name(field)))
    }

    #[inline(always)]
    fn time_if_skipped(&mut self) -> Option<EventTime> {
        let selection = self.config.selection();
        if selection.own_time.is_some() {
            return Some(self.config.own_time);
        }
        let reader = &mut self.times.reader;
        let stamp = match self.row.get(selection.time?) {
            Value::Text(text) if let Some(stamp) = reader.read_usual(text.as_bytes()) => stamp,
            Value::Text(text) if !time::is_null(text) => reader.read(text).ok()?,
            Value::Timestamp(stamp) => reader.read_timestamp(stamp),
            _ => return None,
        };
        Some(stamp.time)
    }

    #[cold]
    fn without_key(&mut self, selector: &EventSelector) -> Finding {
        let selection = self.config.selection();
        let field = selection.key.unwrap_or_default();
        let time = self.stamp(selector.time, selector.kind).ok().map(|parsed| parsed.time);
        if time.is_some_and(|time| self.config.is_after_until(time)) {
            return Finding::AfterUntil;
        }
        let name = self.name(field);
        let reason = match self.row.get(field) {
            Value::Nested => format!("{name} holds an object or an array: name a field inside it as the key"),
            Value::Text(key) if let Some(defect) = key::defect(key) => defect.explain(key, &name),
            _ if selection.fields[field].name == "@key" => {
                "the message has no key: name a field with --key".to_owned()
            }
            _ => format!("it has no key in {name}"),
        };
        Finding::Rejected { reason, time }
    }

    #[inline(always)]
    fn stamp(&mut self, field: FieldId, kind: Kind) -> Result<ParsedTime, String> {
        if self.config.selection().own_time == Some(field) {
            return Ok(ParsedTime::exact(self.config.own_time));
        }
        match self.row.get(field) {
            Value::Text(text) if let Some(stamp) = self.times.reader.read_usual(text.as_bytes()) => Ok(stamp),
            Value::Timestamp(stamp) => {
                let stamp = self.times.reader.read_timestamp(stamp);
                Ok(self.times.counted(stamp))
            }
            _ => self.unusual_stamp(field, kind),
        }
    }

    fn unusual_stamp(&mut self, field: FieldId, kind: Kind) -> Result<ParsedTime, String> {
        let text =
            self.time_text(field, kind)?.ok_or_else(|| format!("it has no time in {}", self.name(field)))?;
        let read = self.times.reader.read(text);
        self.resolve(field, text, read)
    }

    fn resolve(
        &mut self,
        field: FieldId,
        text: &str,
        read: Result<ParsedTime, TimeError>,
    ) -> Result<ParsedTime, String> {
        let stamp = read.map_err(|error| {
            let value =
                if self.config.selection().may_show(field) { quote(text) } else { "the value".to_owned() };
            format!("{value} in {} {}", self.name(field), error.explain())
        })?;
        Ok(self.times.counted(stamp))
    }

    /// A time field's text, or `None` if it is empty.
    fn time_text(&self, field: FieldId, kind: Kind) -> Result<Option<&'a str>, String> {
        match self.row.get(field) {
            Value::Nested => Err(format!("{} holds an object or an array, not a time", self.name(field))),
            value @ Value::Text(text) if !is_empty_time(value, kind) => Ok(Some(text)),
            _ => Ok(None),
        }
    }

    #[cold]
    fn name(&self, field: FieldId) -> String {
        quote(&self.config.selection().fields[field].name)
    }
}

impl Times {
    #[inline(always)]
    fn counted(&mut self, stamp: ParsedTime) -> ParsedTime {
        self.repeated += u64::from(stamp.local == LocalTime::Fold);
        self.skipped += u64::from(stamp.local == LocalTime::Gap);
        stamp
    }
}

/// For an end, 0 is empty too: systems write that until the end has come.
#[inline]
fn is_empty_time(value: Value, kind: Kind) -> bool {
    match value {
        Value::Missing => true,
        Value::Text(text) => time::is_null(text) || kind.is_closing() && time::is_zero(text),
        Value::Nested | Value::Timestamp(_) => false,
    }
}

/// Whether an end's time is a filler for "not yet", such as 1900-01-01, in a table with a row for each case.
#[inline(always)]
fn is_placeholder_end(
    selector: &EventSelector,
    time: EventTime,
    start: Option<(EventTime, FieldId)>,
) -> bool {
    matches!(selector.predicate, Predicate::HasTime)
        && selector.kind.is_closing()
        && time::is_placeholder(time, start.map(|(start, _)| start))
}
