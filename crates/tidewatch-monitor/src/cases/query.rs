//! Which cases are asked for: as flags, and as the parameters of the page's `/api/cases`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use tidewatch::EventTime;
use tidewatch_formats::time::parse_duration;

use crate::error::{Error, Result};
use crate::rule::CaseStatus;

/// A case is listed if it passes all of these.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct CaseFilter {
    /// Only the cases of this rule of a job file
    #[arg(long, value_name = "NAME")]
    pub rule: Option<String>,
    /// Only those with one of these statuses [default: open,paused,silent]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub status: Vec<CaseStatus>,
    /// Only those whose deadline has passed: silent, timed out, or still open after the job's --max-delay and 5s more
    #[arg(long)]
    pub overdue: bool,
    /// Only those that are due within this long from now, such as 10m, or were due earlier
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub due_within: Option<Duration>,
    /// Only those with this text in their key or their record, in capitals or not
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub search: Option<String>,
}

impl CaseFilter {
    #[inline]
    pub(super) fn takes(&self, status: CaseStatus, is_overdue: bool) -> bool {
        let by_default = self.overdue || status != CaseStatus::TimedOut;
        (is_overdue || !self.overdue)
            && if self.status.is_empty() { by_default } else { self.status.contains(&status) }
    }
}

/// Asks for one page of cases.
#[derive(Clone, Debug, PartialEq)]
pub struct CaseQuery {
    /// Which cases.
    pub filter: CaseFilter,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// The most cases on the page.
    pub limit: usize,
}

impl CaseQuery {
    /// How many cases a page has, unless the query says.
    pub const USUAL_LIMIT: usize = 50;
    /// The most cases that a job puts in one answer, which it builds in its own memory.
    pub const LARGEST_SERVED: usize = 20_000;

    /// Reads the parameters of a request. An empty one counts as missing.
    ///
    /// # Errors
    /// If one is unknown or wrong.
    pub fn from_parameters(parameters: &[(String, String)]) -> Result<Self> {
        let mut query = Self { filter: CaseFilter::default(), after: None, limit: Self::USUAL_LIMIT };
        for (name, value) in parameters.iter().filter(|(_, value)| !value.is_empty()) {
            let (filter, wrong) =
                (&mut query.filter, |advice: &str| Error::Usage(format!("{name} {advice}")));
            match name.as_str() {
                "rule" => filter.rule = Some(value.clone()),
                "status" => {
                    let statuses = value.split(',').map(|it| CaseStatus::from_str(it, false));
                    let statuses = statuses.collect::<Result<_, _>>();
                    filter.status =
                        statuses.map_err(|_| wrong("is a list of open, paused, silent and timed_out"))?;
                }
                "overdue" => filter.overdue = value.parse().map_err(|_| wrong("is true or false"))?,
                "due_within" => {
                    filter.due_within =
                        Some(parse_duration(value).map_err(|_| wrong("is a duration, such as 10m"))?);
                }
                "search" => filter.search = Some(value.clone()),
                "after" => query.after = Some(value.clone()),
                "limit" => {
                    let limit = value.parse().ok().filter(|limit| *limit <= Self::LARGEST_SERVED);
                    query.limit =
                        limit.ok_or_else(|| wrong(&format!("is a number up to {}", Self::LARGEST_SERVED)))?;
                }
                _ => return Err(wrong("is not a parameter of the list of cases")),
            }
        }
        Ok(query)
    }

    /// The parameters of a request for it.
    pub fn parameters(&self) -> [(&'static str, String); 7] {
        let CaseFilter { rule, status, overdue, due_within, search } = self.filter.clone();
        [
            ("rule", rule.unwrap_or_default()),
            ("status", Vec::from_iter(status.into_iter().map(CaseStatus::name)).join(",")),
            ("overdue", overdue.to_string()),
            ("due_within", due_within.map(|it| format!("{}ms", it.as_millis())).unwrap_or_default()),
            ("search", search.unwrap_or_default()),
            ("after", self.after.clone().unwrap_or_default()),
            ("limit", self.limit.to_string()),
        ]
    }
}

/// A case's place in the list. It holds in later checkpoints too, so paging neither repeats nor skips a case that has not changed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cursor {
    pub(super) deadline: EventTime,
    pub(super) rule: usize,
    pub(super) hash: u64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.deadline.unix_millis(), self.rule, self.hash)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let [deadline, rule, hash] = Vec::from_iter(text.split('.')).try_into().ok()?;
            let deadline = EventTime::from_unix_millis(deadline.parse().ok()?);
            Some(Self { deadline, rule: rule.parse().ok()?, hash: hash.parse().ok()? })
        };
        parse().ok_or_else(|| Error::usage("after is the `next` of an earlier answer"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_comes_back_from_its_parameters() {
        let filter = CaseFilter {
            rule: Some("unpaid".into()),
            status: vec![CaseStatus::TimedOut, CaseStatus::Open],
            overdue: true,
            due_within: Some(Duration::from_millis(90_500)),
            search: Some("a&b=c".into()),
        };
        for (filter, after) in [(filter, Some("1.0.2".to_owned())), (CaseFilter::default(), None)] {
            let query = CaseQuery { filter, after, limit: 7 };
            let parameters = query.parameters().map(|(name, value)| (name.to_owned(), value));
            assert_eq!(CaseQuery::from_parameters(&parameters).unwrap(), query);
        }
    }
}
