//! Cron schedules.

use std::fmt;
use std::str::FromStr;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tidewatch::EventTime;

/// A cron pattern of five fields, such as `30 2 * * *`.
#[derive(Clone, Debug)]
pub struct CronPattern {
    written: String,
    cron: Box<Cron>,
}

impl FromStr for CronPattern {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let cron =
            parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(written).map_err(|error| {
                let error = error.to_string();
                format!(
                    "{}. Write the minute, hour, day, month and weekday, such as '30 2 * * *'",
                    error.trim_end_matches('.')
                )
            })?;
        let pattern = Self { written: written.to_owned(), cron: Box::new(cron) };
        match Schedule::new(&pattern, &TimeZone::UTC).next_after(EventTime::from_unix_millis(0)) {
            EventTime::MAX => Err("no date fits this schedule".to_owned()),
            _ => Ok(pattern),
        }
    }
}

impl fmt::Display for CronPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// A cron pattern in a time zone.
#[derive(Clone)]
pub(crate) struct Schedule {
    cron: Box<Cron>,
    zone: TimeZone,
    /// The last question and its answer, which holds for every instant between the two.
    last: (EventTime, EventTime),
}

impl Schedule {
    pub(crate) fn new(pattern: &CronPattern, zone: &TimeZone) -> Self {
        Self { cron: pattern.cron.clone(), zone: zone.clone(), last: (EventTime::MAX, EventTime::MIN) }
    }

    /// The first instant of the schedule that is later than `time`, or [`EventTime::MAX`] if there is none.
    pub(crate) fn next_after(&mut self, time: EventTime) -> EventTime {
        if !(self.last.0..self.last.1).contains(&time) {
            let from = Timestamp::from_second(time.unix_millis().div_euclid(1000).max(0)).ok();
            let next = from.and_then(|from| {
                self.cron.find_next_occurrence(&from.to_zoned_datetime(self.zone.clone()), false).ok()
            });
            self.last = (
                time,
                next.map_or(EventTime::MAX, |it| {
                    EventTime::from_unix_millis(it.timestamp().as_millisecond())
                }),
            );
        }
        self.last.1
    }
}
