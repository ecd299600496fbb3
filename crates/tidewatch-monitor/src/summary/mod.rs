//! What a run counted, for the command's closing lines: each input's records, the outcomes, and how long cases took.
//!
//! The counts come from checkpointed counters and positions, so they cover the earlier runs of a resumed job too.
//!
//! May import: `outcome`, `decode`, `prescan`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tidewatch::Counts;

use crate::decode::RecordCounts;
use crate::outcome::{DurationBucket, Outcome};
use crate::prescan::ClockStop;

/// What a run counted, along with the earlier runs that it went on from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Whether the run was stopped before it was done. The counts are then those so far.
    pub stopped: bool,
    /// Whether it resumed an earlier run.
    pub was_resumed: bool,
    /// Each input, in the order given.
    pub inputs: Vec<InputSummary>,
    /// How many lines of each outcome were decided, leaving out those of `after_cancel`.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// How many ends came for a case that had been cancelled. Their lines are `completed_late`, but no deadline was missed.
    pub after_cancel: u64,
    /// How many pauses, resumes and extends changed nothing.
    pub no_effect: u64,
    /// How many closed cases and silent keys were forgotten before their time, because memory could hold no more.
    pub forgotten_early: u64,
    /// For each deadline rule that has had a completion or a timeout.
    pub completions: Vec<Completions>,
    /// Options such as `--cancel` that picked no record. If that is a typing mistake, the timeouts are false.
    pub matched_nothing: Vec<String>,
    /// Where the clock stopped for each rule over finite inputs, with the rule's name in a job file.
    pub clock_stops: Vec<(Option<Arc<str>>, ClockStop)>,
}

impl Summary {
    /// An outcome that never came gets no entry.
    pub(crate) fn add(&mut self, outcome: Outcome, count: u64) {
        if count > 0 {
            *self.outcomes.entry(outcome).or_default() += count;
        }
    }
}

/// What one input held.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InputSummary {
    /// Its name.
    pub name: Arc<str>,
    /// In a job file, the rule that these counts are for.
    pub rule: Option<Arc<str>>,
    /// Lines of text above its header, such as a title, which were left out.
    pub lines_above_header: usize,
    /// Whether a row was taken for its header by its looks alone, because the options name no field in it.
    pub guessed_header: bool,
    /// Sentences on how it was read, such as which of a workbook's sheets.
    pub notes: Vec<String>,
    /// What became of its records.
    pub counts: RecordCounts,
}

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
