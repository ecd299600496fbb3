//! One rule that has been tried on the sample.

use std::time::Duration;

use tidewatch::observe::{count_in_words, duration_in_words};
use tidewatch_formats::text::quote;
use tidewatch_formats::time::DateOrder;

use super::fields::Key;
use crate::infer::column::Column;
use crate::infer::columns::ColumnSample;
use crate::outcome::DurationBucket;
use crate::watch::{MAX_CLOCK_SKEW, now};

const USUAL_LIMIT: Duration = Duration::from_mins(30);

/// A rule that was tried on the sample, and how it did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Candidate {
    /// Each option's name and, unless it is a flag, its value.
    pub options: Vec<(&'static str, Option<String>)>,
    /// The value for `--within`.
    pub within: Duration,
    /// Whether `--due` gives every sampled case its deadline, so that `--within` decides nothing.
    pub has_own_deadlines: bool,
    /// What the rule watches, and its result on the sample, as a sentence with no full stop.
    pub result: String,
    /// Sentences on what the user should know before running it.
    pub notes: Vec<String>,
    /// The other fields or types of event that could end its cases.
    pub other_ends: Vec<String>,
    pub(in crate::infer) score: f64,
    /// Why it may be wrong even if it is the best.
    pub(super) doubt: Option<String>,
    /// The names of the fields that its options use.
    fields: Vec<String>,
    /// The time fields whose words, such as `Unknown`, it skips.
    skips_words_in: Vec<String>,
    /// What ends a case. Empty for `silence`.
    pub(super) end: String,
    /// A time field that follows its end, and the number of its completed cases that have no time there.
    pub(super) later_step: Option<(String, usize)>,
    key: String,
    /// How many cases or gaps it measured, and their total length. Two rules that agree in these are one rule, spelled twice.
    measured: (usize, Duration),
    /// The order of day and month, if that is a guess.
    guessed_order: Option<DateOrder>,
}

impl Candidate {
    pub(super) fn new(key: Option<&Key>, durations: &[Duration]) -> Self {
        let total = durations.iter().fold(Duration::ZERO, |total, it| total.saturating_add(*it));
        let mut candidate = Self { measured: (durations.len(), total), ..Self::default() };
        if let Some(key) = key {
            candidate.key = key.name();
            candidate.options.push(("--key", Some(key.name())));
            candidate.fields.extend(key.columns.iter().map(|it| it.name.clone()));
        }
        candidate
    }

    /// A rule for `deadline`, whose limit nine in ten of the completed cases met.
    pub(super) fn of_cases(key: &Key, [start, end]: [&str; 2], cases: usize, took: &[Duration]) -> Self {
        let (cases, ended) = (count_in_words(cases as u64, "case"), took.len());
        let result = format!(
            "From {} to {} for each {}: {ended} of {cases} ended",
            quote(start),
            quote(end),
            quote(&key.name())
        );
        let within = round_up(percentile(took.iter().copied().filter(|it| !it.is_zero()).collect(), 90));
        Self { result, within, end: end.to_owned(), ..Self::new(Some(key), took) }
    }

    pub(super) fn add_field(&mut self, option: &'static str, column: &Column) {
        self.add(option, column, column.name.clone());
    }

    /// Adds a table's time for one kind of event. If a word such as `Unknown` stands for no time, a condition skips that.
    pub(super) fn add_event_time(&mut self, [condition, option]: [&'static str; 2], column: &Column) {
        if column.bad_times().any(is_word) && !column.name.contains(['=', '~', '+', '(']) {
            self.add(condition, column, format!("{}~[0-9]", column.name));
            self.skips_words_in.push(column.name.clone());
        }
        self.add_field(option, column);
    }

    pub(super) fn add(&mut self, option: &'static str, column: &Column, value: String) {
        self.options.push((option, Some(value)));
        self.fields.push(column.name.clone());
    }

    /// Keeps the first doubt that applies.
    pub(super) fn doubt_if(&mut self, applies: bool, doubt: impl FnOnce() -> String) {
        if applies && self.doubt.is_none() {
            self.doubt = Some(doubt());
        }
    }

    pub(in crate::infer) fn uses(&self, column: &Column) -> bool {
        self.fields.contains(&column.name)
    }

    pub(in crate::infer) fn is_sound(&self) -> bool {
        self.doubt.is_none()
    }

    pub(in crate::infer) fn rank(&self) -> f64 {
        if self.is_sound() { self.score } else { self.score / 2.0 }
    }

    /// Raises the score until the rank is at least this.
    pub(super) fn raise_to(&mut self, rank: f64) {
        self.score = self.score.max(if self.is_sound() { rank } else { rank * 2.0 });
    }

    pub(in crate::infer) fn set_date_order(&mut self, order: DateOrder, is_guess: bool) {
        // The usual spellings still work beside a format, and take their order from it.
        let (format, first) = match order {
            DateOrder::Dmy => ("%d/%m/%Y", "day"),
            DateOrder::Mdy => ("%m/%d/%Y", "month"),
            DateOrder::Ymd => ("%y/%m/%d", "year"),
        };
        self.options.push(("--time-format", Some(format.to_owned())));
        if is_guess {
            self.guessed_order = Some(order);
            self.result += &format!(", if dates have the {first} first");
            self.score *= if self.is_sound() { 1.0 } else { 0.5 };
            self.doubt = Some("no date shows the order of day, month and year".to_owned());
        }
    }

    /// Warns if the limit, which comes from the completed cases, would pass before most of the cancels come.
    pub(super) fn note_late_cancels(&mut self, cancelled_after: &[Duration]) {
        let late = cancelled_after.iter().filter(|&&it| it > self.within).count();
        if late * 2 > cancelled_after.len() {
            self.notes.push(format!(
                "With a limit of {}, {late} of {} would time out first, and the cancel would be `unmatched`. \
                 To wait for the cancels, give a limit of {}.",
                duration_in_words(self.within),
                count_in_words(cancelled_after.len() as u64, "cancelled case"),
                duration_in_words(round_up(cancelled_after.iter().copied().max()))
            ));
        }
    }

    pub(super) fn note_bad_times(&mut self, sample: &ColumnSample) {
        for column in &sample.columns {
            let is_skipped = |value: &str| is_word(value) && self.skips_words_in.contains(&column.name);
            if self.uses(column)
                && let Some(value) = column.bad_times().find(|it| !is_skipped(it))
            {
                self.notes.push(format!(
                    "{} has values that are no times, such as {}. Their records will be rejected.",
                    quote(&column.name),
                    quote(value)
                ));
            }
        }
        let is_due = |it: &Column| self.options.contains(&("--due", Some(it.name.clone())));
        let is_ahead =
            |it: &&Column| self.uses(it) && !is_due(it) && it.share_after(now() + MAX_CLOCK_SKEW) > 0.0;
        if let Some(column) = sample.columns.iter().find(is_ahead) {
            self.notes.push(format!(
                "Some times in {} are in the future, and will be rejected. If they are local times, give --time-zone.",
                quote(&column.name)
            ));
        }
    }

    /// Whether showing both would give the user no real choice.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let ((count, total), (other_count, other_total)) = (self.measured, other.measured);
        let slack = if self.key == other.key { total / 100 } else { Duration::ZERO };
        self.guessed_order == other.guessed_order
            && (count == other_count && total.abs_diff(other_total) <= slack
                || (&self.key, &self.end) == (&other.key, &other.end))
    }

    pub(super) fn difference_from(&self, other: &Self) -> &'static str {
        match () {
            () if self.end != other.end => "more than one event could be the end of a case",
            () if self.end.is_empty() => "more than one field could be the sender",
            () => "more than one field could be the key",
        }
    }
}

fn is_word(text: &str) -> bool {
    !text.contains(|it: char| it.is_ascii_digit())
}

pub(super) fn percentile(mut durations: Vec<Duration>, percent: usize) -> Option<Duration> {
    let place = durations.len().checked_sub(1)? * percent / 100;
    Some(*durations.select_nth_unstable(place).1)
}

/// The next value that people would choose as a limit.
pub(super) fn round_up(duration: Option<Duration>) -> Duration {
    let whole_days = |it: Duration| Duration::from_secs(it.as_secs().next_multiple_of(86_400));
    duration.map_or(USUAL_LIMIT, |it| DurationBucket::covering(it).length().unwrap_or_else(|| whole_days(it)))
}
