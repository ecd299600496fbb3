//! Which time counts towards a limit, and when a schedule is next due.
//!
//! A [`Calendar`] counts all time, or only that of some weekly `hours` outside of `holidays`. `periods` has those as instants
//! in the rule's time zone. A [`Schedule`] is a cron pattern in that zone.
//!
//! May import: nothing.

mod holidays;
mod hours;
mod periods;
mod schedule;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use tidewatch::EventTime;

pub(crate) use self::holidays::Holidays;
pub use self::hours::WeeklyHours;
use self::periods::WorkingPeriods;
pub use self::schedule::CronPattern;
pub(crate) use self::schedule::Schedule;

/// Measures counted time. The default counts all of it.
#[derive(Clone, Default)]
pub(crate) struct Calendar(Option<Arc<WorkingPeriods>>);

impl Calendar {
    /// With no `hours`, each day but the holidays counts whole.
    pub(crate) fn new(hours: Option<&WeeklyHours>, holidays: Option<Holidays>, zone: &TimeZone) -> Self {
        Self((hours.is_some() || holidays.is_some()).then(|| {
            let hours = hours.cloned().unwrap_or_else(WeeklyHours::always);
            Arc::new(WorkingPeriods::new(hours, holidays.unwrap_or_default(), zone.clone()))
        }))
    }

    #[inline]
    pub(crate) fn counts_all_time(&self) -> bool {
        self.0.is_none()
    }

    /// The earliest instant at which `length` has been counted since `from`.
    #[inline]
    pub(crate) fn add(&self, from: EventTime, length: Duration) -> EventTime {
        self.0.as_ref().map_or(from + length, |periods| periods.add(from, length))
    }

    /// The counted time from one instant to another. It is zero if `to` is not later.
    #[inline]
    pub(crate) fn between(&self, from: EventTime, to: EventTime) -> Duration {
        self.0.as_ref().map_or(to.since(from), |periods| periods.between(from, to))
    }
}
