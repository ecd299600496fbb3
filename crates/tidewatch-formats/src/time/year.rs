//! The year of a time that is written without one, as classic syslog's `Mar  1 09:00:01` is.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use tidewatch::EventTime;

const LEAP_YEAR: i16 = 2000;
const DAYS_IN_LEAP_YEAR: i16 = 366;
/// A local date may be a day ahead of UTC's, and the writer's clock may be fast.
const MAX_CLOCK_AHEAD: Duration = Duration::from_secs(2 * 86_400);
const HALF_A_YEAR: Duration = Duration::from_secs(183 * 86_400);

/// A date with no year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MonthDay(Date);

impl MonthDay {
    pub(super) fn new(month: i8, day: i8) -> Option<Self> {
        Date::new(LEAP_YEAR, month, day).ok().map(Self)
    }

    fn of(date: Date) -> Option<Self> {
        Self::new(date.month(), date.day())
    }

    fn in_year(self, year: i16) -> Option<Date> {
        Date::new(year, self.0.month(), self.0.day()).ok()
    }

    /// The days to the next occurrence of `later`, from 1 to 366.
    fn days_until(self, later: Self) -> i16 {
        (later.0.day_of_year() - self.0.day_of_year() - 1).rem_euclid(DAYS_IN_LEAP_YEAR) + 1
    }
}

/// The twelve months in which times with no year are placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum YearWindow {
    /// The window's first day is this instant's, in UTC.
    From(EventTime),
    /// The window's last day is this instant's, in UTC.
    Until(EventTime),
    /// For a followed file that is written to again after a long pause: only dates around its last change are new.
    Resumed {
        /// Ends the window for its old lines.
        until: EventTime,
        /// When it was last changed.
        modified: EventTime,
    },
}

impl YearWindow {
    /// The window for a log that was last written to at this time.
    pub fn written_at(time: EventTime) -> Self {
        Self::Until(time + MAX_CLOCK_AHEAD)
    }

    /// The window for a live log that began no earlier than `from`, and whose event time has `reached` some instant.
    pub fn around(from: EventTime, reached: Option<EventTime>) -> Self {
        Self::From(reached.map_or(from, |time| from.max(time - HALF_A_YEAR)))
    }

    /// The window for a followed file so old that the wall clock would give its lines the wrong year. Otherwise `None`.
    pub fn of_idle_file(modified: EventTime, now: EventTime) -> Option<Self> {
        (now.since(modified) > HALF_A_YEAR).then(|| Self::written_at(modified))
    }

    /// The window for a live record that was `written` then. Given a start, it moves with the input's event-time
    /// `clock`.
    #[inline]
    pub fn live(
        of_file: Option<Self>,
        year_start: Option<EventTime>,
        clock: Option<EventTime>,
        written: EventTime,
    ) -> Self {
        match (of_file, year_start) {
            (Some(Self::From(from)), _) | (_, Some(from)) => Self::around(from, clock),
            (Some(Self::Until(until)), None) => Self::Resumed { until, modified: written },
            _ => Self::written_at(written),
        }
    }

    /// Whether both give every day the same year.
    #[inline]
    pub(super) fn is_like(self, other: Self) -> bool {
        let day = |time: EventTime| time.unix_millis().div_euclid(86_400_000);
        match (self, other) {
            (Self::From(one), Self::From(other)) | (Self::Until(one), Self::Until(other)) => {
                day(one) == day(other)
            }
            _ => self == other,
        }
    }

    /// `None` for a 29 February that the window doesn't have.
    pub(super) fn date_of(self, day: MonthDay) -> Option<Date> {
        let edge = |time| utc_date(time).and_then(|date| Some((date.year(), MonthDay::of(date)?)));
        match self {
            Self::From(time) => {
                edge(time).and_then(|(year, first)| day.in_year(year + i16::from(day < first)))
            }
            Self::Until(time) => {
                edge(time).and_then(|(year, last)| day.in_year(year - i16::from(day > last)))
            }
            Self::Resumed { until, modified } => Self::written_at(modified)
                .date_of(day)
                .filter(|&date| modified.since(start_of(date)) <= MAX_CLOCK_AHEAD)
                .or_else(|| Self::Until(until).date_of(day)),
        }
    }
}

/// The days on which a finite input has times with no year. Their longest gap shows where the log begins and ends.
#[derive(Default)]
pub struct YearlessDays(BTreeSet<MonthDay>);

impl YearlessDays {
    /// Adds a day.
    pub fn observe(&mut self, day: MonthDay) {
        self.0.insert(day);
    }

    /// Adds what another thread has observed.
    pub fn merge(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    /// The window for a log that begins in the year of `year_start`. If it runs from December into January, that
    /// January is the next year's.
    pub fn beginning_in(&self, year_start: EventTime) -> YearWindow {
        let year = YearWindow::From(year_start);
        let first = MonthDay::new(12, 31).and_then(|last| self.bounds_by_longest_gap(last));
        first.and_then(|(_, first)| year.date_of(first)).map_or(year, |date| YearWindow::From(start_of(date)))
    }

    /// The window for a file that was last changed at `modified`. A copy's date may fall in the middle of the log's
    /// days, which must still stay together.
    pub fn ending_by(&self, modified: EventTime) -> YearWindow {
        let year = YearWindow::written_at(modified);
        let edge = utc_date(modified + MAX_CLOCK_AHEAD).and_then(MonthDay::of);
        let last = edge.and_then(|edge| self.bounds_by_longest_gap(edge));
        last.and_then(|(last, _)| year.date_of(last)).map_or(year, |date| YearWindow::Until(start_of(date)))
    }

    /// The log's last and first day, if the year has a far longer stretch with no record than the one that follows `cut`.
    fn bounds_by_longest_gap(&self, cut: MonthDay) -> Option<(MonthDay, MonthDay)> {
        let length = |&(from, to): &(MonthDay, MonthDay)| from.days_until(to);
        let gaps = || self.0.iter().copied().zip(self.0.iter().copied().cycle().skip(1));
        let at_cut = gaps().take_while(|&(from, _)| from <= cut).last().or_else(|| gaps().last())?;
        gaps().max_by_key(length).filter(|longest| length(longest) > (4 * length(&at_cut)).max(30))
    }
}

/// The first instant of a date in UTC.
pub(super) fn start_of(date: Date) -> EventTime {
    EventTime::from_unix_millis(date.duration_since(Date::constant(1970, 1, 1)).as_secs() * 1000)
}

fn utc_date(time: EventTime) -> Option<Date> {
    Timestamp::from_millisecond(time.unix_millis()).ok().map(|time| Offset::UTC.to_datetime(time).date())
}
