//! The options of the deadline rule.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde::Deserialize;
use tidewatch_formats::time::parse_duration;

use super::{Limit, Trigger, value};
use crate::calendar::WeeklyHours;
use crate::event::Kind;

/// The flags of `tidewatch deadline`, or a `[deadline.NAME]` table.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[command(next_help_heading = "The rule", next_display_order = 10)]
#[serde(deny_unknown_fields)]
pub struct DeadlineRule {
    /// The records that open a case
    #[arg(long, value_name = "CONDITION")]
    #[serde(deserialize_with = "value::triggers")]
    pub start: Vec<Trigger>,
    /// The records that complete it
    #[arg(long, value_name = "CONDITION")]
    #[serde(deserialize_with = "value::triggers")]
    pub end: Vec<Trigger>,
    /// The records that call it off
    #[arg(long, value_name = "CONDITION")]
    #[serde(default, deserialize_with = "value::triggers")]
    pub cancel: Vec<Trigger>,
    /// What identifies a case [default in Kafka: the message's key]
    #[arg(long, value_name = "FIELD,...", display_order = 0)]
    #[serde(default, deserialize_with = "value::key")]
    pub key: Option<String>,
    /// The limit
    #[arg(long, value_name = "DURATION")]
    #[serde(default, deserialize_with = "value::limit")]
    pub within: Option<Limit>,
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
    /// A start's amount: its ends add up, and each is `partial` until they reach it
    #[arg(long, value_name = "FIELD")]
    pub amount: Option<String>,
    /// An end's amount [default: the field of --amount]
    #[arg(long, value_name = "FIELD")]
    pub end_amount: Option<String>,
    /// Count only these hours, in --time-zone, such as 'Mon-Fri 09:00-17:00, Sat 09:00-12:00'
    #[arg(long, value_name = "HOURS", help_heading = "A case's clock")]
    #[serde(default, deserialize_with = "value::parsed_text")]
    pub hours: Option<WeeklyHours>,
    /// A date on each line: a day off or, with hours after it, a day with those hours
    #[arg(long, value_name = "FILE", help_heading = "A case's clock")]
    pub holidays: Option<PathBuf>,
    /// The zone of the hours, in place of its sources'.
    #[arg(skip)]
    pub time_zone: Option<String>,
    /// The records that stop a case's clock
    #[arg(long, value_name = "CONDITION", help_heading = "A case's clock")]
    #[serde(default, deserialize_with = "value::triggers")]
    pub pause: Vec<Trigger>,
    /// The records that start it again
    #[arg(long, value_name = "CONDITION", help_heading = "A case's clock")]
    #[serde(default, deserialize_with = "value::triggers")]
    pub resume: Vec<Trigger>,
    /// The records that give a case a later deadline, as if it started then; they reopen one that has timed out
    #[arg(long, value_name = "CONDITION", help_heading = "A case's clock")]
    #[serde(default, deserialize_with = "value::triggers")]
    pub extend: Vec<Trigger>,
    /// Write `due_soon` when this much time is left
    #[arg(long, value_name = "DURATION,...", value_delimiter = ',', help_heading = "A case's clock")]
    #[serde(default, deserialize_with = "value::limits")]
    pub warn: Vec<Limit>,
    /// Write one row for each case, as it stands when the input ends, with its elapsed time
    #[arg(long, help_heading = "Output")]
    #[serde(default)]
    pub per_case: bool,
}

/// The triggers of one kind of event, and the options that give them.
pub(crate) struct Triggers {
    pub(crate) kind: Kind,
    pub(crate) option: &'static str,
    pub(crate) time_option: &'static str,
    pub(crate) list: Vec<Trigger>,
}

impl DeadlineRule {
    /// Each kind's triggers, in the order in which a record's events apply. Each has its time field, whether that was given as
    /// `--start-time` or as `start.time`.
    pub(crate) fn triggers(&self) -> impl Iterator<Item = Triggers> {
        let given = [
            (Kind::Start, ["--start", "--start-time"], &self.start, &self.start_time),
            (Kind::Extend, ["--extend", "--extend-time"], &self.extend, &None),
            (Kind::Pause, ["--pause", "--pause-time"], &self.pause, &None),
            (Kind::Resume, ["--resume", "--resume-time"], &self.resume, &None),
            (Kind::End, ["--end", "--end-time"], &self.end, &self.end_time),
            (Kind::Cancel, ["--cancel", "--cancel-time"], &self.cancel, &self.cancel_time),
        ];
        given.into_iter().map(|(kind, [option, time_option], triggers, time)| {
            let triggers = triggers.iter().cloned().chain(triggers.is_empty().then(Trigger::default));
            let timed = triggers.map(|it| Trigger { time: it.time.or(time.clone()), ..it });
            Triggers { kind, option, time_option, list: timed.filter(Trigger::is_given).collect() }
        })
    }

    pub(crate) fn has(&self, kind: Kind) -> bool {
        self.triggers().any(|it| it.kind == kind && !it.list.is_empty())
    }

    /// Whether the source has events of a kind that `is_wanted` accepts.
    pub(crate) fn has_in(&self, source: &str, is_wanted: impl Fn(Kind) -> bool) -> bool {
        self.triggers()
            .any(|it| is_wanted(it.kind) && it.list.iter().any(|trigger| trigger.applies_to(source)))
    }
}
