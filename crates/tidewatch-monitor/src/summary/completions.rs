//! How long a rule's cases took.

use std::sync::Arc;
use std::time::Duration;

use tidewatch::Counts;

use crate::outcome::{DurationBucket, Outcome};

/// How a deadline rule's cases did against the limit. Cancelled and open cases say nothing of it, and are left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Completions {
    /// The rule's name, in a job file.
    pub rule: Option<Arc<str>>,
    /// How many were completed in time.
    pub in_time: u64,
    /// How many timed out, whether or not their end came later.
    pub timed_out: u64,
    /// A histogram of the time from start to end: each bucket's upper bound and its number of cases. The last has no
    /// bound.
    pub took: Vec<(Option<Duration>, u64)>,
}

impl Completions {
    pub(crate) fn of(rule: Option<Arc<str>>, counts: &Counts) -> Option<Self> {
        let count = |name: &str| counts.counters.get(name).copied().unwrap_or(0);
        let [in_time, timed_out] = [Outcome::Completed, Outcome::TimedOut].map(|it| count(it.name()));
        let took = DurationBucket::all().map(|step| (step.length(), count(step.counter()))).collect();
        (in_time + timed_out > 0).then_some(Self { rule, in_time, timed_out, took })
    }
}
