//! Classifies a parsed record: which events it holds, or why it is skipped or rejected.

use tidewatch::EventTime;
use tidewatch_formats::time::{self, TimeReader, YearWindow};
use tidewatch_formats::{FieldId, Parsed, Row, Value};

use super::Disposition;
use super::event_fields::{EventFields, Times, is_empty_time};
use crate::event::{Basis, Kind, Payload};
use crate::watch::{EventSelector, ExtractConfig, Predicate};

/// One result of classifying a record. A row with a start time and an end time gives two.
pub(crate) enum Finding {
    Event {
        kind: Kind,
        basis: Basis,
        time: EventTime,
        /// A start's or an extend's deadline. For a sign of life, the instant from which the limit counts. Otherwise `time`.
        deadline: EventTime,
        payload: Option<Box<Payload>>,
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

/// A set of kinds of event. Above its lowest byte, it also has the [items](EventSelector::item) of lists of conditions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Kinds(u64);

impl Kinds {
    #[inline]
    pub(crate) fn of(kind: Kind) -> Self {
        Self(1 << kind as u8)
    }

    #[inline]
    fn of_selector(selector: &EventSelector) -> Self {
        Self(Self::of(selector.kind).0 | selector.item.map_or(0, |item| 1 << (8 + item)))
    }

    /// Whether a record has met this very selector's condition.
    pub(crate) fn has_met(self, selector: &EventSelector) -> bool {
        let wanted = Self::of_selector(selector).0;
        self.0 & wanted == wanted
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
    /// If an end or a cancel was rejected although the key is valid: its time, if that is plausible.
    pub(super) rejected_end: Option<Option<EventTime>>,
}

/// Applies a rule's selection to one thread's records.
pub(super) struct Classifier {
    pub(super) config: ExtractConfig,
    times: Times,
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
                return Some(
                    EventFields { config: &self.config, times: &mut self.times, row }.classify(found),
                );
            }
            Parsed::Blank => return None,
            Parsed::OtherLine => (Finding::Skipped { time: None }, Disposition::Skipped),
            Parsed::Unreadable(reason) => {
                (Finding::Rejected { reason: reason.to_owned(), time: None }, Disposition::Rejected)
            }
        };
        found(None, finding);
        Some(Verdict { key: None, matched: Kinds::default(), disposition, rejected_end: None })
    }
}

impl<'a> EventFields<'a, '_> {
    #[inline(always)]
    fn classify(mut self, mut found: impl FnMut(Option<&'a str>, Finding)) -> Verdict<'a> {
        let selection = self.config.selection();
        let key = selection.key_of(self.row);
        let mut verdict =
            Verdict { key, matched: Kinds::default(), disposition: Disposition::Skipped, rejected_end: None };
        // If the record has given a start: its time, and the field of that.
        let mut start = None;
        let mut last_matched = None;
        for selector in &selection.events {
            let (kind, is_met) = (selector.kind, self.matches(selector));
            if is_met == Ok(false) {
                continue;
            }
            verdict.matched.add(Kinds::of_selector(selector));
            // A record that meets two conditions of one list is one event.
            if selector.item.is_some()
                && last_matched.replace((kind, selector.time)) == Some((kind, selector.time))
            {
                continue;
            }
            let other = match (key, is_met) {
                (Some(text), Ok(_)) => match self.event(selector, text, start) {
                    Ok(None) => continue,
                    Ok(Some((time, deadline, payload))) => {
                        // Under `--repeat`, a record may end one case and start the next. An end that shares the
                        // start's time field closes the previous case. One with its own belongs to this row's case.
                        let is_also_start = selection.repeats
                            && kind.is_closing()
                            && start.is_some_and(|(_, field)| field == selector.time);
                        let basis = if is_also_start { Basis::AlsoStart } else { Basis::Record };
                        start = if kind == Kind::Start { Some((time, selector.time)) } else { start };
                        verdict.disposition = verdict.disposition.and(Disposition::Used);
                        found(key, Finding::Event { kind, basis, time, deadline, payload });
                        continue;
                    }
                    Err(other) => other,
                },
                (_, is_met) => self.unusable(selector, is_met.err()),
            };
            let Finding::Rejected { time, .. } = other else {
                verdict.disposition = verdict.disposition.and(Disposition::AfterUntil);
                found(key, other);
                continue;
            };
            if key.is_some() && kind.is_closing() {
                verdict.rejected_end = Some(time.filter(|&time| !self.config.is_in_the_future(time)));
            }
            // A fault of the record as a whole is reported once.
            if verdict.disposition != Disposition::Rejected || key.is_some() && is_met.is_ok() {
                found(key, other);
            }
            verdict.disposition = Disposition::Rejected;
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

    /// An error says why the condition's expression has no value.
    #[inline(always)]
    fn matches(&self, selector: &EventSelector) -> Result<bool, &'a str> {
        Ok(match &selector.predicate {
            Predicate::Always => true,
            Predicate::HasTime => !is_empty_time(self.row.get(selector.time), selector.kind),
            Predicate::Condition(field, condition) => match self.row.get(*field) {
                Value::Text(value) => condition.accepts(value),
                Value::Missing => condition.equals(""),
                Value::Nested | Value::Timestamp(_) => false,
                Value::Invalid(reason) => return Err(reason),
            },
        })
    }

    /// The event's time, deadline and payload, or the finding that the record gives instead. `None` for a placeholder.
    #[inline(always)]
    fn event(
        &mut self,
        selector: &EventSelector,
        key: &str,
        start: Option<(EventTime, FieldId)>,
    ) -> Result<Option<EventParts>, Finding> {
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
        } else if is_placeholder_end(selector, time, start) {
            return Ok(None);
        }
        let (deadline, amount) = match kind {
            Kind::Start | Kind::Extend => (
                self.deadline(stamp).map_err(rejected)?,
                selection.start_amount.filter(|_| kind == Kind::Start),
            ),
            Kind::End => (time, selection.end_amount),
            Kind::Cancel | Kind::Pause | Kind::Resume => (time, None),
            Kind::SignOfLife => {
                let (counts_from, limit) = self.gap(stamp, key).map_err(rejected)?;
                return Ok(Some((time, counts_from, limit.map(Box::new))));
            }
        };
        let Some(amount) = amount else { return Ok(Some((time, deadline, None))) };
        Ok(Some((time, deadline, Some(Box::new(self.amount(amount).map_err(rejected)?)))))
    }

    /// The finding for a record that has no key, or whose condition is `invalid` for that reason.
    #[cold]
    fn unusable(&mut self, selector: &EventSelector, invalid: Option<&str>) -> Finding {
        let time = self.stamp(selector.time, selector.kind).ok().map(|parsed| parsed.time);
        if time.is_some_and(|time| self.config.is_after_until(time)) {
            return Finding::AfterUntil;
        }
        let reason = invalid.map(|reason| self.invalid(selector.deciding_field(), reason));
        Finding::Rejected {
            reason: reason.unwrap_or_else(|| self.config.selection().why_no_key(self.row)),
            time,
        }
    }
}

type EventParts = (EventTime, EventTime, Option<Box<Payload>>);

/// Whether an end's time is a filler for "not yet", such as 1900-01-01, in a table with a row for each case.
#[inline(always)]
fn is_placeholder_end(
    selector: &EventSelector,
    time: EventTime,
    start: Option<(EventTime, FieldId)>,
) -> bool {
    matches!(selector.predicate, Predicate::HasTime)
        && selector.kind.follows_a_start()
        && time::is_placeholder(time, start.map(|(start, _)| start))
}
