//! The options of the two rules.

use std::str::FromStr;
use std::time::Duration;

use clap::Args;
use serde::Deserialize;
use tidewatch_formats::time::parse_duration;

use super::{Condition, value};
use crate::outcome::Outcome;

/// The flags of `tidewatch deadline`, or a `[deadline.NAME]` table.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[command(next_help_heading = "The rule", next_display_order = 10)]
#[serde(deny_unknown_fields)]
pub struct DeadlineRule {
    /// The records that open a case
    #[arg(long, value_name = "CONDITION")]
    #[serde(deserialize_with = "value::trigger")]
    pub start: Option<Trigger>,
    /// The records that complete it
    #[arg(long, value_name = "CONDITION")]
    #[serde(deserialize_with = "value::trigger")]
    pub end: Option<Trigger>,
    /// The records that call it off
    #[arg(long, value_name = "CONDITION")]
    #[serde(default, deserialize_with = "value::trigger")]
    pub cancel: Option<Trigger>,
    /// What identifies a case [default in Kafka: the message's key]
    #[arg(long, value_name = "FIELD", display_order = 0)]
    pub key: Option<String>,
    /// The limit
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[serde(default, deserialize_with = "value::duration")]
    pub within: Option<Duration>,
    /// A start's own time; without --start, every record that has one is a start
    #[arg(long, value_name = "FIELD")]
    #[serde(skip)]
    pub start_time: Option<String>,
    /// The same for an end
    #[arg(long, value_name = "FIELD")]
    #[serde(skip)]
    pub end_time: Option<String>,
    /// The same for a cancel
    #[arg(long, value_name = "FIELD")]
    #[serde(skip)]
    pub cancel_time: Option<String>,
    /// A start's own deadline: a time, a duration, or a date, meaning its end; if empty, --within serves
    #[arg(long, value_name = "FIELD")]
    pub due: Option<String>,
    /// How long a closed case is known [default: to the end of the input; live, 7d or twice --within]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[serde(default, deserialize_with = "value::duration")]
    pub remember: Option<Duration>,
    /// Let a start after a closed case open a new one, for keys such as users or machines
    #[arg(long)]
    #[serde(default)]
    pub repeat: bool,
    /// Write one row for each case, as it stands when the input ends, with its elapsed time
    #[arg(long, help_heading = "Output")]
    #[serde(default)]
    pub per_case: bool,
}

impl DeadlineRule {
    /// The start, the end and the cancel, in that order. Each has its time field, whether that was given as
    /// `--start-time` or as `start.time`.
    pub(crate) fn triggers(&self) -> [Trigger; 3] {
        [(&self.start, &self.start_time), (&self.end, &self.end_time), (&self.cancel, &self.cancel_time)].map(
            |(trigger, time)| {
                let trigger = trigger.clone().unwrap_or_default();
                Trigger { time: trigger.time.or(time.clone()), ..trigger }
            },
        )
    }
}

/// The flags of `tidewatch silence`, or a `[silence.NAME]` table.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[command(next_help_heading = "The rule", next_display_order = 10)]
#[serde(deny_unknown_fields)]
pub struct SilenceRule {
    /// The source to watch. The default is every source.
    #[arg(skip)]
    pub source: Option<String>,
    /// The records that count as a sign of life [default: all]
    #[arg(long = "where", value_name = "CONDITION")]
    #[serde(default, rename = "where", deserialize_with = "value::condition")]
    pub condition: Option<Condition>,
    /// What identifies a sender [default: all records are one series]
    #[arg(long, value_name = "FIELD", display_order = 0)]
    pub key: Option<String>,
    /// The longest gap that is not reported
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, display_order = 2)]
    #[serde(deserialize_with = "value::duration")]
    pub within: Option<Duration>,
    /// How long a silent key is known [default: until it recovers]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[serde(default, deserialize_with = "value::duration")]
    pub remember: Option<Duration>,
}

/// Selects the records that are one kind of event, such as a start. An empty trigger selects none.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    /// The source that has these records. The default is every source.
    pub source: Option<String>,
    /// The test that they pass. The default is that their `time` field is not empty or, without one, no test.
    #[serde(default, rename = "where", deserialize_with = "value::condition")]
    pub condition: Option<Condition>,
    /// The event's own time field, in place of the source's.
    pub time: Option<String>,
}

impl Trigger {
    pub(crate) fn is_given(&self) -> bool {
        self.source.is_some() || self.condition.is_some() || self.time.is_some()
    }

    pub(crate) fn applies_to(&self, source: &str) -> bool {
        self.is_given() && self.source.as_ref().is_none_or(|name| name == source)
    }
}

/// A bare condition, such as `type=pay`, applies to every source.
impl FromStr for Trigger {
    type Err = String;

    fn from_str(condition: &str) -> Result<Self, String> {
        Ok(Self { condition: Some(condition.parse()?), ..Self::default() })
    }
}

/// One of a job's rules, with its name and its output filter.
#[derive(Clone, Debug)]
pub struct RuleOptions {
    /// The name that its output lines and checkpoints carry. Empty for a command's.
    pub name: String,
    /// The rule's own options.
    pub rule: Rule,
    /// The outcomes to write. The default is all but those about the input.
    pub only: Option<Vec<Outcome>>,
}

impl RuleOptions {
    /// Whether lines of this outcome are written.
    pub fn writes(&self, outcome: Outcome) -> bool {
        self.rule.outcomes().contains(&outcome) && outcome.passes(self.only.as_deref())
    }
}

impl From<Rule> for RuleOptions {
    fn from(rule: Rule) -> Self {
        Self { name: String::new(), rule, only: None }
    }
}

/// The options of either rule.
#[derive(Clone, Debug)]
pub enum Rule {
    /// Cases that start, and must end in time.
    Deadline(Box<DeadlineRule>),
    /// Keys that must keep sending.
    Silence(Box<SilenceRule>),
}

impl Rule {
    /// The name of its subcommand, and of its tables in a job file.
    pub fn name(&self) -> &'static str {
        if matches!(self, Self::Deadline(_)) { "deadline" } else { "silence" }
    }

    /// The outcomes that the rule can give.
    pub fn outcomes(&self) -> &'static [Outcome] {
        match self {
            Self::Deadline(rule) if rule.per_case => Outcome::OF_CASES,
            Self::Deadline(_) => Outcome::OF_DEADLINE,
            Self::Silence(_) => Outcome::OF_SILENCE,
        }
    }

    /// Whether any of its lines can have `after_cancel`.
    pub fn has_cancel(&self) -> bool {
        matches!(self, Self::Deadline(rule) if rule.triggers()[2].is_given())
    }

    /// Whether no option says what the input's fields mean, so that the command may propose a rule.
    pub fn is_blank(&self) -> bool {
        match self {
            _ if self.key().is_some() => false,
            Self::Deadline(it) => {
                !it.triggers().iter().any(Trigger::is_given) && it.due.is_none() && !it.repeat
            }
            Self::Silence(rule) => rule.condition.is_none(),
        }
    }

    /// The rule's limit.
    pub fn within(&self) -> Option<Duration> {
        match self {
            Self::Deadline(rule) => rule.within,
            Self::Silence(rule) => rule.within,
        }
    }

    /// The sources that the rule names, each with the path of the setting that names it, such as `start.source`.
    pub fn named_sources(&self) -> Vec<(Vec<&'static str>, String)> {
        match self {
            Self::Deadline(rule) => (["start", "end", "cancel"].into_iter().zip(rule.triggers()))
                .filter_map(|(setting, trigger)| Some((vec![setting, "source"], trigger.source?)))
                .collect(),
            Self::Silence(rule) => Vec::from_iter(rule.source.clone().map(|name| (vec!["source"], name))),
        }
    }

    /// The field that holds the key, in place of each source's.
    pub(crate) fn key(&self) -> Option<&String> {
        match self {
            Self::Deadline(rule) => rule.key.as_ref(),
            Self::Silence(rule) => rule.key.as_ref(),
        }
    }

    /// Whether a stalled partition holds back the rule's watermark. Not for `silence`, which looks for just such stops.
    pub(crate) fn waits_for_stalls(&self) -> bool {
        matches!(self, Self::Deadline(_))
    }

    pub(crate) fn is_per_case(&self) -> bool {
        matches!(self, Self::Deadline(rule) if rule.per_case)
    }

    pub(crate) fn reads(&self, source: &str) -> bool {
        match self {
            Self::Deadline(rule) => rule.triggers().iter().any(|trigger| trigger.applies_to(source)),
            Self::Silence(rule) => rule.source.as_ref().is_none_or(|name| name == source),
        }
    }
}
