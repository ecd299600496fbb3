//! A rule's calendar and schedule, in its time zone.

use jiff::tz::TimeZone;
use tidewatch_formats::time::TimeParser;

use crate::calendar::{Calendar, Holidays, Schedule};
use crate::error::{Error, Result};
use crate::spec::{JobSpec, RuleOptions};

/// What turns a rule's limit into a deadline.
#[derive(Clone, Default)]
pub(crate) struct Timing {
    pub(crate) calendar: Calendar,
    pub(crate) schedule: Option<Schedule>,
    /// The zone of the calendar and the schedule, if there is either.
    pub(crate) zone: Option<TimeZone>,
    /// Whether a limit in days is refused, as it is with `--hours`.
    pub(crate) refuses_days: bool,
    /// Tells one list of holidays from another.
    pub(crate) holidays: Option<String>,
}

impl Timing {
    pub(super) fn of(options: &RuleOptions, spec: &JobSpec) -> Result<Self> {
        let (rule, pattern) =
            (&options.rule, options.rule.as_silence().and_then(|rule| rule.schedule.as_ref()));
        if rule.hours().is_none() && rule.holidays().is_none() && pattern.is_none() {
            return Ok(Self::default());
        }
        let read = |path: &std::path::PathBuf| {
            Holidays::read(path).map_err(|why| Error::Usage(format!("--holidays {}: {why}", path.display())))
        };
        let (zone, holidays) = (zone(options, spec)?, rule.holidays().map(read).transpose()?);
        Ok(Self {
            holidays: holidays.as_ref().map(Holidays::fingerprint),
            calendar: Calendar::new(rule.hours(), holidays, &zone),
            schedule: pattern.map(|pattern| Schedule::new(pattern, &zone)),
            refuses_days: rule.hours().is_some(),
            zone: Some(zone),
        })
    }
}

/// The rule's own zone, or else the one that its sources name.
fn zone(RuleOptions { rule, .. }: &RuleOptions, spec: &JobSpec) -> Result<TimeZone> {
    let sources = spec.sources.iter().filter(|source| rule.reads(&source.name));
    let mut names = sources.filter_map(|source| source.time_zone.as_ref());
    let name = rule.time_zone().or(names.next());
    if rule.time_zone().is_none() && names.any(|other| Some(other) != name) {
        return Err(Error::usage("its sources have different zones, so give the rule its own --time-zone"));
    }
    Ok(TimeParser::new(name.map(String::as_str), None)?.zone().clone())
}
