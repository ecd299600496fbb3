//! The options of `deadline` and `silence`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use tidewatch_monitor::{Condition, Outcome, parse_duration};

use super::help::{DEADLINE_EXAMPLES, SILENCE_EXAMPLES};
use super::{ResourceArgs, StateArgs};
use crate::output::Format;

#[derive(Subcommand)]
pub enum RuleArgs {
    /// Find cases that started and did not end in time
    #[command(after_help = DEADLINE_EXAMPLES, arg_required_else_help = true)]
    Deadline(Box<DeadlineArgs>),
    /// Find keys that stopped sending
    #[command(after_help = SILENCE_EXAMPLES, arg_required_else_help = true)]
    Silence(Box<SilenceArgs>),
}

#[derive(Args)]
#[command(next_help_heading = "The rule")]
pub struct DeadlineArgs {
    /// What identifies a case [default in Kafka: the message's key]
    #[arg(long, value_name = "FIELD")]
    pub key: Option<String>,
    /// When each record happened [default, live: the message's timestamp, or else its arrival]
    #[arg(long, value_name = "FIELD")]
    pub time: Option<String>,
    /// The records that open a case
    #[arg(long, value_name = "CONDITION")]
    pub start: Option<Condition>,
    /// The records that complete it
    #[arg(long, value_name = "CONDITION")]
    pub end: Option<Condition>,
    /// The records that call it off
    #[arg(long, value_name = "CONDITION")]
    pub cancel: Option<Condition>,
    /// The limit
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub within: Option<Duration>,
    /// A start's own time; without --start, every record that has one is a start
    #[arg(long, value_name = "FIELD")]
    pub start_time: Option<String>,
    /// The same for an end
    #[arg(long, value_name = "FIELD")]
    pub end_time: Option<String>,
    /// The same for a cancel
    #[arg(long, value_name = "FIELD")]
    pub cancel_time: Option<String>,
    /// A start's own deadline: a time, a duration, or a date, meaning its end; if empty, --within serves
    #[arg(long, value_name = "FIELD")]
    pub due: Option<String>,
    /// How long a closed case is known [default: to the end of the input; live, 7d or twice --within]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub remember: Option<Duration>,
    /// Let a start after a closed case open a new one, for keys such as users or machines
    #[arg(long)]
    pub repeat: bool,
    /// Write one row for each case, as it stands when the input ends, with its elapsed time
    #[arg(long, help_heading = "Output")]
    pub per_case: bool,
    /// Write only these outcomes [default: all but input_stalled and input_resumed]
    #[arg(long, value_name = "OUTCOME,...", value_delimiter = ',', help_heading = "Output")]
    #[arg(value_parser = one_of(Outcome::OF_DEADLINE))]
    pub only: Option<Vec<Outcome>>,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
#[command(next_help_heading = "The rule")]
pub struct SilenceArgs {
    /// What identifies a sender [default: all records are one series]
    #[arg(long, value_name = "FIELD")]
    pub key: Option<String>,
    /// When each record happened [default, live: the message's timestamp, or else its arrival]
    #[arg(long, value_name = "FIELD")]
    pub time: Option<String>,
    /// The longest gap that is not reported
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub within: Option<Duration>,
    /// The records that count as a sign of life [default: all]
    #[arg(long = "where", value_name = "CONDITION")]
    pub condition: Option<Condition>,
    /// How long a silent key is known [default: until it recovers]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub remember: Option<Duration>,
    /// Write only these outcomes [default: all but input_stalled and input_resumed]
    #[arg(long, value_name = "OUTCOME,...", value_delimiter = ',', help_heading = "Output")]
    #[arg(value_parser = one_of(Outcome::OF_SILENCE))]
    pub only: Option<Vec<Outcome>>,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct CommonArgs {
    /// Files, folders, - for standard input, or kafka://HOST:PORT/TOPIC. CSV, TSV, JSON, Excel or Parquet; plain, gzip or zstd
    #[arg(required = true, value_name = "INPUT", help_heading = None)]
    pub inputs: Vec<PathBuf>,
    /// The instant up to which the input is complete, or `now`; Kafka is then read only to its current end
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    /// Read a text log: the named groups are the fields, and other lines are skipped
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub pattern: Option<String>,
    /// The zone of times with no offset, such as Europe/Paris or +08:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub time_zone: Option<String>,
    /// How times are spelled, such as '%d/%m/%Y %H:%M' [default: the usual spellings]
    #[arg(long, value_name = "FORMAT")]
    pub time_format: Option<String>,
    /// The year in which times that have none begin, such as syslog's [default: from the file's date]
    #[arg(long, value_name = "YEAR")]
    pub year: Option<u16>,
    /// The encoding of text that is not Unicode, such as windows-1252 or gbk
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// A workbook's sheet; give it again for more [default: the one that has the fields]
    #[arg(long, value_name = "NAME")]
    pub sheet: Vec<String>,
    /// Read files from their start and on as they grow, or standard input as it comes
    #[arg(long, help_heading = "Live input")]
    pub follow: bool,
    /// How far out of order records may be [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Live input")]
    pub max_delay: Option<Duration>,
    /// How long time waits after the input was unreachable, so that producers can send again [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Live input")]
    pub grace: Option<Duration>,
    /// How long deadlines wait for a partition or a file whose producer has stalled or runs behind [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Live input")]
    pub max_stall: Option<Duration>,
    /// Let only each partition's own records move its time; nothing then times out on a quiet input
    #[arg(long, help_heading = "Live input")]
    pub no_quiet: bool,
    /// Where a first run starts in Kafka: earliest, latest or a time [default: latest]
    #[arg(long, value_name = "WHERE", help_heading = "Live input")]
    pub from: Option<String>,
    /// The consumer group that shows the job's lag [default: tidewatch-…]
    #[arg(long, value_name = "NAME", help_heading = "Live input")]
    pub group: Option<String>,
    /// A properties file with the Kafka client's settings, such as TLS and SASL
    #[arg(long, value_name = "FILE", help_heading = "Live input")]
    pub kafka_config: Option<PathBuf>,
    /// The record's fields that go with an outcome [default: all]
    #[arg(long, value_name = "FIELD,...", value_delimiter = ',', help_heading = "Output")]
    pub keep: Option<Vec<String>>,
    /// A file, kafka://HOST:PORT/TOPIC, postgres://USER@HOST/DATABASE or a webhook's URL [default: standard output, as a table on a terminal]
    #[arg(long, value_name = "TARGET", help_heading = "Output")]
    pub output: Option<PathBuf>,
    /// How a file or standard output is written [default: csv for a file named *.csv, and otherwise json]
    #[arg(long, value_name = "FORMAT", help_heading = "Output")]
    pub format: Option<Format>,
    /// Replace the --output file if it isn't empty
    #[arg(long, requires = "output", help_heading = "Output")]
    pub overwrite: bool,
    /// The PostgreSQL table, which is made if it is missing [default: tidewatch_outcomes]
    #[arg(long, value_name = "NAME", requires = "output", help_heading = "Output")]
    pub table: Option<String>,
    /// How long one request may take [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "output", help_heading = "Output")]
    pub webhook_timeout: Option<Duration>,
    #[command(flatten)]
    pub resources: ResourceArgs,
    #[command(flatten)]
    pub state: StateArgs,
}

fn one_of(outcomes: &'static [Outcome]) -> impl TypedValueParser<Value = Outcome> {
    PossibleValuesParser::new(outcomes.iter().map(|outcome| outcome.name())).try_map(|name| {
        outcomes.iter().copied().find(|outcome| outcome.name() == name).ok_or("unknown outcome")
    })
}
