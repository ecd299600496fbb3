//! Reads what an event has in a record: its time, its deadline and its amount. An error is the reason to reject it.

use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::text::quote;
use tidewatch_formats::time::{self, Due, LocalTime, ParsedTime, TimeReader};
use tidewatch_formats::{FieldId, Row, Value};

use crate::event::{Kind, Payload};
use crate::expression::parse_decimal;
use crate::spec::Limit;
use crate::watch::ExtractConfig;

/// Reads times, and counts those that a change of daylight saving repeats or skips.
pub(super) struct Times {
    pub(super) reader: TimeReader,
    pub(super) repeated: u64,
    pub(super) skipped: u64,
}

/// A valid record that is being classified.
pub(super) struct EventFields<'a, 'c> {
    pub(super) config: &'c ExtractConfig,
    pub(super) times: &'c mut Times,
    pub(super) row: Row<'a>,
}

impl<'a> EventFields<'a, '_> {
    /// The deadline that a start or an extend gives.
    #[inline(always)]
    pub(super) fn deadline(&mut self, start: ParsedTime) -> Result<EventTime, String> {
        let selection = self.config.selection();
        let limit = match selection.due {
            None => selection.within.unwrap_or_default(),
            Some(field) => match self.due(field, start)?.or(selection.within.map(Due::After)) {
                Some(Due::At(instant)) => return Ok(instant.time),
                Some(Due::After(limit)) => limit,
                None => return Err(self.no_limit(field)),
            },
        };
        Ok(self.config.timing.calendar.add(self.counts_from(start, limit), limit))
    }

    /// For a sign of life: the instant from which its limit counts, and that limit if it has its own.
    #[inline(always)]
    pub(super) fn gap(
        &mut self,
        stamp: ParsedTime,
        key: &str,
    ) -> Result<(EventTime, Option<Payload>), String> {
        let (config, within) = (self.config, self.config.selection().within);
        if let Some(field) = config.selection().due {
            let is_listed = || config.expected.as_ref().is_some_and(|it| it.current().get(key).is_some());
            match self.due(field, stamp)? {
                Some(Due::At(instant)) => return Ok((stamp.time, Some(Payload::NextBy(instant.time)))),
                Some(Due::After(limit)) => {
                    return Ok((self.counts_from(stamp, limit), Some(Payload::Limit(limit))));
                }
                None if within.is_some() || config.timing.schedule.is_some() || is_listed() => {}
                None => return Err(self.no_limit(field)),
            }
        }
        Ok((self.counts_from(stamp, within.unwrap_or_default()), None))
    }

    #[inline(never)]
    pub(super) fn amount(&self, field: FieldId) -> Result<Payload, String> {
        match self.text(field, "an amount")?.filter(|text| !text.is_empty()) {
            Some(text) => match parse_decimal(text) {
                Some(amount) => Ok(Payload::Amount { amount, record_hash: self.row.fingerprint() }),
                None => Err(self.about(field, text, "is not a number such as 1234.50")),
            },
            None => Err(format!("it has no amount in {}", self.name(field))),
        }
    }

    #[inline(always)]
    fn counts_from(&self, stamp: ParsedTime, limit: Duration) -> EventTime {
        // Only where all time counts are a limit's whole days the calendar's.
        let timing = &self.config.timing;
        let is_plain = timing.calendar.counts_all_time() && timing.schedule.is_none();
        self.config.times.limit_counts_from(stamp, if is_plain { limit } else { Duration::ZERO })
    }

    /// `None` if the field is empty.
    fn due(&mut self, field: FieldId, start: ParsedTime) -> Result<Option<Due>, String> {
        let Some(text) = self.time_text(field, Kind::End)? else { return Ok(None) };
        let read = self.times.reader.read(text);
        // A small number is a duration that lacks its unit, and must be rejected rather than ignored.
        if read.is_ok_and(|it| time::is_placeholder(it.time, Some(start.time)))
            && text.parse::<f64>().is_err()
        {
            return Ok(None);
        }
        match self.config.times.as_due(read, text, start) {
            Ok(Due::At(instant)) => Ok(Some(Due::At(self.times.counted(instant)))),
            Ok(_) if self.config.timing.refuses_days && time::is_in_days(text) => {
                Err(self.about(field, text, Limit::AMBIGUOUS_DAYS))
            }
            Ok(limit) => Ok(Some(limit)),
            Err(error) => Err(self.about(field, text, error.explain())),
        }
    }

    #[cold]
    fn no_limit(&self, due: FieldId) -> String {
        format!("it has no deadline in {}, and --within is not given", self.name(due))
    }

    #[inline(always)]
    pub(super) fn time_if_skipped(&mut self) -> Option<EventTime> {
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

    #[inline(always)]
    pub(super) fn stamp(&mut self, field: FieldId, kind: Kind) -> Result<ParsedTime, String> {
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
        let stamp = self.times.reader.read(text).map_err(|error| self.about(field, text, error.explain()))?;
        Ok(self.times.counted(stamp))
    }

    /// A time field's text, or `None` if it is empty.
    fn time_text(&self, field: FieldId, kind: Kind) -> Result<Option<&'a str>, String> {
        Ok(self.text(field, "a time")?.filter(|text| !is_empty_time(Value::Text(text), kind)))
    }

    /// The text of a field that should hold what is `wanted`.
    fn text(&self, field: FieldId, wanted: &str) -> Result<Option<&'a str>, String> {
        match self.row.get(field) {
            Value::Text(text) => Ok(Some(text)),
            Value::Nested => Err(format!("{} holds an object or an array, not {wanted}", self.name(field))),
            Value::Invalid(reason) => Err(self.invalid(field, reason)),
            Value::Missing | Value::Timestamp(_) => Ok(None),
        }
    }

    #[cold]
    pub(super) fn invalid(&self, field: FieldId, reason: &str) -> String {
        format!("in {}, {reason}", self.name(field))
    }

    #[cold]
    fn about(&self, field: FieldId, text: &str, problem: &str) -> String {
        let value =
            if self.config.selection().may_show(field) { quote(text) } else { "the value".to_owned() };
        format!("{value} in {} {problem}", self.name(field))
    }

    #[cold]
    pub(super) fn name(&self, field: FieldId) -> String {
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
pub(super) fn is_empty_time(value: Value, kind: Kind) -> bool {
    match value {
        Value::Missing => true,
        Value::Text(text) => time::is_null(text) || kind.follows_a_start() && time::is_zero(text),
        Value::Nested | Value::Timestamp(_) | Value::Invalid(_) => false,
    }
}
