//! Proposes a rule: makes candidates, tries each on the sample, and judges it by its result.
//!
//! `table` makes the candidates for a row for each case, `event_log` those for a row for each event, and `senders` those
//! for `silence`. Each drops what fails its trial, gives the rest a score up to about 1, and notes any doubt. A rule is
//! proposed alone only if it has no doubt, and no rule with other results scores nearly as well.

mod candidate;
mod event_log;
mod event_types;
mod fields;
mod senders;
mod table;

use tidewatch::observe::count_in_words;
use tidewatch_formats::text::quote;
use tidewatch_formats::time::{TimeParser, compact_date_hint};

pub use self::candidate::Candidate;
use self::fields::Fields;
use super::column::{Column, Shape};
use super::columns::ColumnSample;
use super::names::{self, Role};
use crate::error::ONE_RECORD;

const MOST_CHOICES: usize = 3;
/// A candidate with this share of the best one's rank keeps that from being proposed alone.
const RIVAL: f64 = 0.72;
/// One with this share is still worth showing among the choices.
const CHOICE: f64 = 0.2;
const ID_IN_MESSAGE: &str = " If the id is inside a message, take it out with --pattern and ask again. For lines such as \
    `2026-03-01T10:00:00Z,START id: a7`, that is --pattern '^(?P<at>[^,]+),(?P<event>\\w+) id: (?P<id>\\S+)'.";

/// Which monitor the options are for.
#[derive(Clone, Copy, Debug)]
pub enum RuleKind {
    /// `tidewatch deadline`.
    Deadline,
    /// `tidewatch silence`.
    Silence,
}

/// What can be said of the rule for an input.
#[derive(Debug)]
pub enum Proposal {
    /// One rule is clearly right.
    Clear(Box<Candidate>),
    /// Several rules fit, or none fits well.
    Unsure {
        /// Why no rule is clearly right.
        why: String,
        /// Up to three rules, the best first.
        choices: Vec<Candidate>,
    },
    /// No rule fits, for this reason.
    Nothing(String),
}

pub(super) fn candidates(sample: &ColumnSample, rule_kind: RuleKind) -> Vec<Candidate> {
    let fields = Fields::of(sample);
    let mut candidates = match rule_kind {
        _ if sample.rows < 2 => Vec::new(),
        RuleKind::Deadline => {
            event_log::candidates(&fields).into_iter().chain(table::candidates(&fields)).collect()
        }
        RuleKind::Silence => senders::candidates(&fields),
    };
    candidates.iter_mut().for_each(|it| it.note_bad_times(sample));
    candidates
}

impl Proposal {
    pub(super) fn among(mut candidates: Vec<Candidate>, sample: &ColumnSample, rule_kind: RuleKind) -> Self {
        candidates.sort_by(|a, b| b.rank().total_cmp(&a.rank()));
        let best = candidates.first().map_or(0.0, Candidate::rank);
        let mut choices = Vec::<Candidate>::new();
        for candidate in candidates.into_iter().take_while(|it| it.rank() >= best * CHOICE) {
            if choices.len() < MOST_CHOICES && !choices.iter().any(|it| it.is_like(&candidate)) {
                choices.push(candidate);
            }
        }
        let is_rounded = |it: &Column| {
            it.shape == Shape::Rounded
                && !it.holds_times()
                && (it.words.has(names::ID) || it.words.has(names::TIME))
        };
        if !choices.first().is_some_and(Candidate::is_sound) && sample.columns.iter().any(is_rounded) {
            let why = "a spreadsheet has rounded its keys or times to the likes of 1.77236E+12. Export those columns as text";
            return Self::Nothing(why.to_owned());
        }
        let why = match &choices[..] {
            [] => return Self::Nothing(what_lacks(sample, rule_kind)),
            [Candidate { doubt: Some(doubt), .. }, ..] => doubt.clone(),

            [Candidate { later_step: Some((step, lacking)), end, .. }, ..] => format!(
                "{} comes after {}, and is empty in {} with that end",
                quote(step),
                quote(end),
                count_in_words(*lacking as u64, "case")
            ),
            [first, second, ..] if second.rank() >= best * RIVAL => first.difference_from(second).to_owned(),
            _ => return Self::Clear(Box::new(choices.swap_remove(0))),
        };
        Self::Unsure { why, choices }
    }
}

/// What is wrong with a field that has the name of a time.
fn unread_time(column: &Column) -> Option<String> {
    let is_named = column.words.has(names::TIME) || column.words.role() == Role::CLEAR_START;
    let (example, _) =
        column.values.iter().find(|it| is_named && it.0.contains(|it: char| it.is_ascii_digit()))?;
    let parser = TimeParser::new(None, None).ok()?;
    let as_unix = |(text, _): &(String, usize)| Some(parser.read(text).ok()?.time.unix_millis());
    let hint =
        column.values.iter().map(as_unix).collect::<Option<Vec<_>>>().and_then(|it| compact_date_hint(&it));
    let advice = hint.unwrap_or_else(|| "give its spelling with --time-format".to_owned());
    Some(format!(
        "no field holds times. {} has values such as {}: {advice}",
        quote(&column.name),
        quote(example)
    ))
}

/// Why the sample gives no candidate.
fn what_lacks(sample: &ColumnSample, rule_kind: RuleKind) -> String {
    let fields = Fields::of(sample);
    match rule_kind {
        _ if sample.rows == 1 => ONE_RECORD.to_owned(),
        _ if !sample.columns.iter().any(Column::holds_times)
            && let Some(why) = sample.columns.iter().find_map(unread_time) =>
        {
            why
        }
        _ if !sample.columns.iter().any(Column::holds_times) => {
            "no field holds times. --time-format reads unusual spellings, and --pattern reads a text log. \
             Name the field with --time to learn what is wrong with it"
                .to_owned()
        }
        _ if fields.times.is_empty() => {
            "its times are in the future, and such records are rejected".to_owned()
        }
        RuleKind::Silence => "its time doesn't move from one record to the next".to_owned(),
        RuleKind::Deadline => {
            let other = fields.times.iter().find(|it| it.words.role() == Role::Other);
            let changes = other
                .map(|it| format!(" A time such as {} doesn't say that a case has ended.", quote(&it.name)))
                .unwrap_or_default();
            let has_messages =
                fields.labels.iter().any(|it| it.shape == Shape::Prose || it.words.has(names::LOG_MESSAGE));
            let inside = if has_messages { ID_IN_MESSAGE } else { "" };
            format!(
                "no field was found that identifies a case and has a start and an end among its events, \
                 and no time field is an end that follows a start.{changes}{inside} \
                 If the records should keep coming, try `tidewatch silence`"
            )
        }
    }
}
