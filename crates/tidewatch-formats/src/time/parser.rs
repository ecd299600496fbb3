//! Turns a field's text into an instant.

use std::time::Duration;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use tidewatch::{Cause, EventTime};

use super::calendar::{self, ParsedDate};
use super::date_order::{DateOrder, UnorderedDate};
use super::number::{self, Number};
use super::year::{self, MonthDay, YearWindow};
use super::{Timestamp, parse_duration};
use crate::error::{Error, ErrorKind, Result};

const DAY: Duration = Duration::from_secs(86_400);

/// A deadline that reads as a Unix time before this is really a duration with no unit, such as `30`.
const YEAR_1973: EventTime = EventTime::from_unix_millis(100_000_000_000);

/// How often a local time occurs, given daylight saving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalTime {
    /// It occurs once, or was written with an offset.
    Unambiguous,
    /// It occurs twice, as the clocks go back. It is ordered by the earlier instant, and a limit counts from the later.
    Fold,
    /// It is skipped, as the clocks go forward. It is read with the offset from before the change.
    Gap,
}

/// An instant, with what its text said about daylight saving and whole days.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParsedTime {
    /// The instant. For a local time that occurs twice, the earlier one.
    pub time: EventTime,
    /// Whether daylight saving made the text ambiguous.
    pub local: LocalTime,
    /// For a local time that occurs twice, the seconds until it occurs again.
    repeats_after_s: u32,
    spelling: Spelling,
}

/// How a time was written, which decides whether it may stand for a whole day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Spelling {
    BareDate(Date),
    /// With 00:00 as its time of day.
    Midnight,
    /// A Unix time, or another time of day in UTC. Either may be a local midnight that was converted.
    Utc,
    TimeOfDay,
}

impl ParsedTime {
    /// An instant that is known exactly, as a Unix time is.
    #[inline]
    pub fn exact(time: EventTime) -> Self {
        Self { time, local: LocalTime::Unambiguous, repeats_after_s: 0, spelling: Spelling::Utc }
    }

    /// Whether the text had no time of day.
    #[inline]
    pub fn is_bare_date(self) -> bool {
        matches!(self.spelling, Spelling::BareDate(_))
    }

    /// The later reading of a local time that occurs twice. For any other, its only one.
    #[inline]
    fn later(self) -> EventTime {
        EventTime::from_unix_millis(self.time.unix_millis() + i64::from(self.repeats_after_s) * 1000)
    }
}

/// A record's own deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// An instant, which is not before the record's time.
    At(ParsedTime),
    /// A limit, which [counts from](TimeParser::limit_counts_from) the record's time.
    After(Duration),
}

/// Why text could not be read as a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeError {
    /// It has no known spelling.
    Unreadable,
    /// It is in scientific notation, with too few digits.
    Rounded,
    /// It is a deadline that is a small bare number.
    NeedsUnit,
    /// It is a deadline that is neither a time nor a duration.
    NoDeadline,
    /// It needs [`TimeParser::date_order`].
    AmbiguousOrder(UnorderedDate),
    /// It needs [`TimeParser::year_window`], or is a 29 February that the window lacks.
    NoYear(MonthDay),
}

impl TimeError {
    /// The end of a message that starts with the text and its field.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Unreadable | Self::AmbiguousOrder(_) => {
                "is not a time (--time-format reads unusual spellings)"
            }
            Self::NoYear(_) => "has no year, or is a 29 February that its year lacks: check --year",
            Self::Rounded => {
                "is in scientific notation, which has probably lost digits: export that column as text"
            }
            Self::NoDeadline => "is not a time, a date or a duration such as 1h30m",
            Self::NeedsUnit => "is a number with no unit, not a deadline",
        }
    }
}

/// Whether a time field is empty, or holds one of the usual spellings of null.
#[inline]
pub fn is_null(text: &str) -> bool {
    const NULLS: [&str; 17] = [
        "", "NULL", "\\N", "NA", "NaT", "?", "N/A", "NaN", "None", "nil", "<NA>", "(null)", "<null>", "-",
        "--", "–", "—",
    ];
    match text.as_bytes().first() {
        Some(b'1'..=b'9') => false,
        _ if text.len() > "<null>".len() => text.starts_with("0000-00-00"),
        _ => NULLS.iter().any(|it| it.eq_ignore_ascii_case(text)),
    }
}

/// Whether the text is 0, or the zero time of Unix, Go or .NET. Systems write that for a time that is not yet set.
#[inline]
pub fn is_zero(text: &str) -> bool {
    let rest = text.strip_prefix("1970-01-01").or(text.strip_prefix("0001-01-01")).unwrap_or(text);
    rest.bytes().all(|byte| b"0.,:+ TZUC".contains(&byte)) && text.contains('0')
}

/// Whether a time stands for none, as 1900-01-01 does, or 1970-01-01 in some zone. That is any time more than ten years
/// before its record's `start` or, with no start, before 1901.
#[inline]
pub fn is_placeholder(time: EventTime, start: Option<EventTime>) -> bool {
    const YEAR_1901: EventTime = EventTime::from_unix_millis(-2_177_452_800_000);
    const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 86_400);
    start.map_or(time < YEAR_1901, |start| time + TEN_YEARS < start)
}

/// Reads times in one time zone, with an optional format of the user's.
#[derive(Clone)]
pub struct TimeParser {
    zone: TimeZone,
    format: Option<String>,
    /// The order of dates such as `01/03/2026`, once it is known.
    pub date_order: Option<DateOrder>,
    /// The first instant of the year that the user gave for times that have none.
    pub year_start: Option<EventTime>,
    /// Gives a year to the current input's times that have none.
    pub year_window: Option<YearWindow>,
    /// Whether a deadline at midnight means the end of the day that it begins.
    pub due_holds_days: bool,
}

impl TimeParser {
    /// `zone` is an IANA name or an offset, by default UTC. `format` is a `strftime` format with a date.
    pub fn new(zone: Option<&str>, format: Option<&str>) -> Result<Self> {
        if let Some(format) = format
            && let Err(mistake) = check_format(format)
        {
            let problem = format!("is not a usable strftime format such as '%d/%m/%Y %H:%M:%S': {mistake}");
            return Err(Error::invalid_option("--time-format", format, problem));
        }
        let zone = zone.map_or(Ok(TimeZone::UTC), |name| {
            let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name);
            let problem = "is not a name such as Europe/Paris or an offset such as +08:00";
            zone.map_err(|_| Error::invalid_option("--time-zone", name, problem))
        })?;
        Ok(Self {
            zone,
            format: format.map(str::to_owned),
            date_order: format.and_then(DateOrder::of_format),
            year_start: None,
            year_window: None,
            due_holds_days: false,
        })
    }

    /// Sets [`Self::year_start`] from a year.
    pub fn with_year(self, year: Option<u16>) -> Result<Self> {
        let year_start = year.map(|year| match year {
            1970..=9998 => Ok(year::start_of(jiff::civil::date(year as i16, 1, 1))),
            _ => Err(ErrorKind::InvalidOption
                .error(format!("--year {year} is not a year of four digits, from 1970"))),
        });
        Ok(Self { year_start: year_start.transpose()?, ..self })
    }

    /// The zone of times that have no offset.
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// Whether the user gave a format.
    pub fn has_format(&self) -> bool {
        self.format.is_some()
    }

    /// A fast path that needs no UTF-8 check: what [`Self::read`] would give, if the bytes are a Unix time.
    #[inline(always)]
    pub(super) fn read_unix(&self, bytes: &[u8]) -> Option<EventTime> {
        match number::read(bytes) {
            Some(Number::UnixMillis(millis)) if self.format.is_none() => {
                Some(EventTime::from_unix_millis(millis))
            }
            _ => None,
        }
    }

    /// Reads trimmed text. The user's format is tried first. The usual spellings still work beside it, because
    /// one file often has several: a due date with no time, or a midnight that a spreadsheet left out.
    #[inline(always)]
    pub fn read(&self, text: &str) -> Result<ParsedTime, TimeError> {
        self.read_unix(text.as_bytes())
            .map_or_else(|| self.read_any(text), |time| Ok(ParsedTime::exact(time)))
    }

    #[inline(never)]
    fn read_any(&self, text: &str) -> Result<ParsedTime, TimeError> {
        if let Some(read) = self.format.as_ref().and_then(|format| self.read_formatted(format, text)) {
            return read;
        }
        match number::read(text.as_bytes()) {
            // Under a format of digits alone, a number that fails it is a bad value and not a Unix time.
            Some(_) if self.format.as_ref().is_some_and(|format| is_all_digits(format)) => {
                Err(TimeError::Unreadable)
            }
            Some(Number::UnixMillis(millis)) => Ok(ParsedTime::exact(EventTime::from_unix_millis(millis))),
            Some(Number::Compact(date, time)) => Ok(self.resolve(date, time.map(since_midnight), None)),
            None => self.read_calendar(text),
        }
    }

    /// Reads a timestamp as its ISO text would be read.
    pub fn read_timestamp(&self, Timestamp { millis, is_utc }: Timestamp) -> ParsedTime {
        let since_1970 = SignedDuration::from_millis(millis);
        let date = Date::constant(1970, 1, 1).saturating_add(since_1970);
        let clock = SignedDuration::from_millis(millis % DAY.as_millis() as i64);
        self.resolve(date, Some(clock), is_utc.then_some(0))
    }

    /// Reads a deadline: an instant, a duration from `start`, or a date, which means its last millisecond. `read` is what
    /// [`Self::read`] makes of the text.
    pub fn as_due(
        &self,
        read: Result<ParsedTime, TimeError>,
        text: &str,
        start: ParsedTime,
    ) -> Result<Due, TimeError> {
        let lacks_unit =
            |time| time < YEAR_1973 && start.time >= YEAR_1973 && number::read(text.as_bytes()).is_some();
        let parsed = match read {
            Ok(parsed) if lacks_unit(parsed.time) => return Err(TimeError::NeedsUnit),
            Ok(parsed) => (self.due_holds_days || parsed.is_bare_date())
                .then(|| self.end_of_day(parsed))
                .flatten()
                .map_or(ParsedTime { time: parsed.later(), ..parsed }, ParsedTime::exact),
            Err(_) => return parse_duration(text).map(Due::After).map_err(|_| TimeError::NoDeadline),
        };
        Ok(Due::At(ParsedTime { time: parsed.time.max(start.time), ..parsed }))
    }

    /// The instant to which `limit` is added. It differs from `start` only where the clocks change: a time that occurs
    /// twice counts from its later reading, and from a bare date, the limit's whole days are calendar days.
    #[inline]
    pub fn limit_counts_from(&self, start: ParsedTime, limit: Duration) -> EventTime {
        match start.spelling {
            Spelling::BareDate(date) => self.whole_days_count_from(date, limit).unwrap_or(start.time),
            _ => start.later(),
        }
    }

    fn whole_days_count_from(&self, date: Date, limit: Duration) -> Option<EventTime> {
        let days = Duration::from_secs(limit.as_secs() / DAY.as_secs() * DAY.as_secs());
        Some(self.resolve(date.checked_add(days).ok()?, None, None).time - days)
    }

    /// If `parsed` is a date or a midnight, the last millisecond of the day that it begins.
    pub fn end_of_day(&self, parsed: ParsedTime) -> Option<EventTime> {
        let millis = parsed.time.unix_millis();
        let local_day = match parsed.spelling {
            Spelling::TimeOfDay => return None,
            Spelling::BareDate(date) => Some(date),
            Spelling::Midnight | Spelling::Utc => jiff::Timestamp::from_millisecond(millis)
                .ok()
                .map(|time| self.zone.to_datetime(time).date())
                .filter(|&date| self.resolve(date, None, None).time == parsed.time),
        };
        let next_day = match local_day {
            Some(date) => self.resolve(date, Some(SignedDuration::from_hours(24)), None).time,
            // It is midnight in the offset that it was written with, where a day has 24 hours.
            None if parsed.spelling == Spelling::Midnight || millis % DAY.as_millis() as i64 == 0 => {
                parsed.time + DAY
            }
            None => return None,
        };
        Some(next_day.just_before())
    }

    fn with_inferred_year(&self, day: MonthDay) -> Result<Date, TimeError> {
        self.year_window.and_then(|window| window.date_of(day)).ok_or(TimeError::NoYear(day))
    }

    fn read_calendar(&self, text: &str) -> Result<ParsedTime, TimeError> {
        let Some(calendar) = calendar::read(text) else {
            let scientific = text.contains(['e', 'E']) && text.replace(',', ".").parse::<f64>().is_ok();
            return match number::without_exponent(text) {
                Some(plain) => self.read_any(&plain),
                None => Err(if scientific { TimeError::Rounded } else { TimeError::Unreadable }),
            };
        };
        let date = match calendar.date {
            ParsedDate::Known(date) => date,
            ParsedDate::Unordered(date) => date
                .read_as(self.date_order.ok_or(TimeError::AmbiguousOrder(date))?)
                .ok_or(TimeError::Unreadable)?,
            ParsedDate::WithoutYear(day) => self.with_inferred_year(day)?,
        };
        Ok(self.resolve(date, calendar.clock, calendar.offset_seconds))
    }

    /// `None` if the text doesn't have that format.
    fn read_formatted(&self, format: &str, text: &str) -> Option<Result<ParsedTime, TimeError>> {
        let parsed = strtime::parse(format, text).ok()?;
        if let Some(timestamp) = parsed.timestamp() {
            return Some(Ok(ParsedTime::exact(EventTime::from_unix_millis(timestamp.as_millisecond()))));
        }
        let date = match (parsed.year(), parsed.month().zip(parsed.day())) {
            (None, Some((month, day))) => self.with_inferred_year(MonthDay::new(month, day)?),
            // `%Y` would take the 26 of `1/3/26` for the first century.
            _ => Ok(parsed.to_date().ok().filter(|date| date.year() >= 1000)?),
        };
        let clock = parsed.hour().map(|_| parsed.to_time().map(since_midnight)).transpose().ok()?;
        let offset = parsed.offset().map(Offset::seconds);
        let named_zone = parsed.iana_time_zone().map(TimeZone::get).transpose().ok()?;
        Some(date.map(|date| resolve(named_zone.as_ref().unwrap_or(&self.zone), date, clock, offset)))
    }

    fn resolve(&self, date: Date, clock: Option<SignedDuration>, offset_seconds: Option<i32>) -> ParsedTime {
        resolve(&self.zone, date, clock, offset_seconds)
    }
}

fn check_format(format: &str) -> Result<(), Cause> {
    // Formatting is the one way to check a format without a value to read.
    strtime::format(format, &jiff::Timestamp::UNIX_EPOCH.in_tz("Europe/Paris")?)?;
    let has = |specifiers: &[&str]| specifiers.iter().any(|it| format.contains(it));
    let has_date = has(&["%Y", "%y", "%s", "%F", "%D", "%G"])
        || has(&["%m", "%-m", "%b", "%B", "%h"]) && has(&["%d", "%-d", "%e"]);
    if has(&["%Z"]) {
        Err("abbreviations such as EST are ambiguous: write the letters, and give --time-zone".into())
    } else if !has(&["%"]) {
        Err("it has no % in it".into())
    } else if !has_date {
        Err("it has no date".into())
    } else {
        Ok(())
    }
}

/// Works in civil time, because jiff's timestamps end just short of 9999-12-31, a common way to say "never".
fn resolve(
    zone: &TimeZone,
    date: Date,
    clock: Option<SignedDuration>,
    offset_seconds: Option<i32>,
) -> ParsedTime {
    let (midnight, since_midnight) = (DateTime::from(date), clock.unwrap_or_default());
    let spelling = match clock {
        None => Spelling::BareDate(date),
        Some(clock) if clock.is_zero() => Spelling::Midnight,
        // 24:00 is explicitly the end of a day, so it never stands for the next one.
        Some(clock) if offset_seconds == Some(0) && clock < SignedDuration::from_hours(24) => Spelling::Utc,
        Some(_) => Spelling::TimeOfDay,
    };
    let (offset_seconds, local, repeats_after_s) = match offset_seconds {
        Some(seconds) => (seconds, LocalTime::Unambiguous, 0),
        None => match zone.to_ambiguous_timestamp(midnight.saturating_add(since_midnight)).offset() {
            AmbiguousOffset::Unambiguous { offset } => (offset.seconds(), LocalTime::Unambiguous, 0),
            AmbiguousOffset::Fold { before, after } => {
                (before.seconds(), LocalTime::Fold, before.seconds().abs_diff(after.seconds()))
            }
            AmbiguousOffset::Gap { before, .. } => (before.seconds(), LocalTime::Gap, 0),
        },
    };
    let midnight_ms = year::start_of(date).unix_millis() - i64::from(offset_seconds) * 1000;
    let time = EventTime::from_unix_millis(midnight_ms + since_midnight.as_millis() as i64);
    ParsedTime { time, local, repeats_after_s, spelling }
}

fn since_midnight(time: Time) -> SignedDuration {
    time.duration_since(Time::midnight())
}

fn is_all_digits(format: &str) -> bool {
    let is_numeric = |pair: &[u8]| matches!(pair, [b'%', letter] if b"YymdHMSj".contains(letter));
    format.as_bytes().chunks(2).all(is_numeric)
}

#[cfg(test)]
#[path = "parser_tests.rs"]
mod tests;
