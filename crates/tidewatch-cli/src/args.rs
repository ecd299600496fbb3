//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use tidewatch_monitor::{
    Condition, DeadlineRule, Options, Outcome, Rule, SilenceRule, State, Trigger, parse_duration,
};

use crate::target::Target;

macro_rules! terms {
    () => {
        "
A FIELD is a header name, a column number from 1, or a dotted path into JSON.
A CONDITION is FIELD=VALUE, FIELD=A|B or FIELD~REGEX.
A DURATION has a unit: 500ms, 30s, 30m, 1h30m, 1.5h, 7d.

Exit status: 0 done; 1 failed; 2 wrong usage, or options that don't fit the input;
3 done, but records were rejected; 130 stopped by a signal."
    };
}

const EXAMPLES: &str = "Examples:
  Orders that were not paid within 30 minutes:
    tidewatch deadline orders.csv --key order_id --time at --start type=create --end type=pay --within 30m

  Sensors that sent nothing for more than 5 minutes:
    tidewatch silence readings.jsonl --key sensor --time at --within 5m";

const DEADLINE_EXAMPLES: &str = concat!(
    r#"Examples:
  Orders that were not paid within 30 minutes:
    tidewatch deadline orders.csv --key order_id --time at --start type=create --end type=pay --within 30m

  A table with one row for each order, against its own promised date:
    tidewatch deadline export.csv --key id --start-time ordered --end-time delivered --due promised

  Jobs in a text log that ran for over a minute:
    tidewatch deadline app.log --pattern '^(?P<at>\S+ \S+) job (?P<job>\d+) (?P<what>\w+)' \
      --key job --time at --start what=started --end 'what=done|failed' --within 1m --only timed_out
"#,
    terms!()
);

const SILENCE_EXAMPLES: &str = concat!(
    "Examples:
  Sensors that sent nothing for more than 5 minutes:
    tidewatch silence readings.jsonl --key sensor --time at --within 5m

  Hours with no successful backup, up to this moment:
    tidewatch silence backups.csv --time finished --where status=ok --within 1h --until now
",
    terms!()
);

/// Notices what did not happen in time.
#[derive(Parser)]
#[command(name = "tidewatch", version, after_help = EXAMPLES, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find cases that started and did not end in time
    #[command(after_help = DEADLINE_EXAMPLES, arg_required_else_help = true)]
    Deadline(Box<DeadlineArgs>),
    /// Find keys that stopped sending
    #[command(after_help = SILENCE_EXAMPLES, arg_required_else_help = true)]
    Silence(Box<SilenceArgs>),
    /// Copy a checkpoint of a stopped or running job, to keep or to start from
    Savepoint(SavepointArgs),
}

#[derive(Args)]
pub struct SavepointArgs {
    /// The job's --state
    pub state: PathBuf,
    /// A new or empty folder
    pub to: PathBuf,
    /// The number of the checkpoint [default: the latest]
    #[arg(long, value_name = "N")]
    pub checkpoint: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "The rule")]
struct DeadlineArgs {
    /// What identifies a case
    #[arg(long, value_name = "FIELD")]
    key: String,
    /// When each record happened
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// The records that open a case
    #[arg(long, value_name = "CONDITION")]
    start: Option<Condition>,
    /// The records that complete it
    #[arg(long, value_name = "CONDITION")]
    end: Option<Condition>,
    /// The records that call it off
    #[arg(long, value_name = "CONDITION")]
    cancel: Option<Condition>,
    /// The limit
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    within: Option<Duration>,
    /// A start's own time; without --start, every record that has one is a start
    #[arg(long, value_name = "FIELD")]
    start_time: Option<String>,
    /// The same for an end
    #[arg(long, value_name = "FIELD")]
    end_time: Option<String>,
    /// The same for a cancel
    #[arg(long, value_name = "FIELD")]
    cancel_time: Option<String>,
    /// A start's own deadline: a time, a duration, or a date, meaning its end; if empty, --within serves
    #[arg(long, value_name = "FIELD")]
    due: Option<String>,
    /// How long a closed case is known [default: to the end of the input]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    remember: Option<Duration>,
    /// Let a start after a closed case open a new one, for keys such as users or machines
    #[arg(long)]
    repeat: bool,
    /// Write only these outcomes
    #[arg(long, value_name = "OUTCOME,...", value_delimiter = ',', help_heading = "Output")]
    #[arg(value_parser = one_of(Outcome::OF_DEADLINE))]
    only: Option<Vec<Outcome>>,
    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Args)]
#[command(next_help_heading = "The rule")]
struct SilenceArgs {
    /// What identifies a sender [default: all records are one series]
    #[arg(long, value_name = "FIELD")]
    key: Option<String>,
    /// When each record happened
    #[arg(long, value_name = "FIELD")]
    time: String,
    /// The longest gap that is not reported
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    within: Duration,
    /// The records that count as a sign of life [default: all]
    #[arg(long = "where", value_name = "CONDITION")]
    condition: Option<Condition>,
    /// How long a silent key is known [default: until it recovers]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    remember: Option<Duration>,
    /// Write only these outcomes
    #[arg(long, value_name = "OUTCOME,...", value_delimiter = ',', help_heading = "Output")]
    #[arg(value_parser = one_of(Outcome::OF_SILENCE))]
    only: Option<Vec<Outcome>>,
    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
struct CommonArgs {
    /// Files, folders, or - for standard input: CSV, TSV, JSON Lines or a JSON array; plain, gzip or zstd
    #[arg(required = true, value_name = "INPUT", help_heading = None)]
    inputs: Vec<PathBuf>,
    /// The instant up to which the input is complete, or `now` [default: its latest time]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Read a text log: the named groups are the fields, and other lines are skipped
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pattern: Option<String>,
    /// The zone of times with no offset, such as Europe/Paris or +08:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<String>,
    /// How times are spelled, such as '%d/%m/%Y %H:%M' [default: the usual spellings]
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The encoding of text that is not Unicode, such as windows-1252 or gbk
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The record's fields that go with an outcome [default: all]
    #[arg(long, value_name = "FIELD,...", value_delimiter = ',', help_heading = "Output")]
    keep: Option<Vec<String>>,
    /// Write JSON Lines to this file [default: standard output, as a table on a terminal]
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Replace the --output file if it isn't empty
    #[arg(long, requires = "output", help_heading = "Output")]
    overwrite: bool,
    /// Worker threads [default: the cores]
    #[arg(long, value_name = "N", help_heading = None)]
    workers: Option<usize>,
    /// The memory budget, such as 500M or 4G, past which state goes to disk [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = None)]
    memory: Option<usize>,
    /// Keep checkpoints in this folder; the same command then resumes after a stop or a crash
    #[arg(long, value_name = "DIR", help_heading = "Checkpoints")]
    state: Option<PathBuf>,
    /// How often to take one [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "state", help_heading = "Checkpoints")]
    checkpoint_every: Option<Duration>,
    /// Start from this savepoint, if --state has no checkpoint yet
    #[arg(long, value_name = "DIR", requires = "state", help_heading = "Checkpoints")]
    from_savepoint: Option<PathBuf>,
    /// Append to an --output that has gone further than the savepoint, so that lines repeat
    #[arg(long, requires = "from_savepoint", help_heading = "Checkpoints")]
    allow_repeats: bool,
}

fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
    bytes.ok_or("write a size with its unit, such as 500M or 4G")
}

fn one_of(outcomes: &'static [Outcome]) -> impl TypedValueParser<Value = Outcome> {
    PossibleValuesParser::new(outcomes.iter().map(|outcome| outcome.name())).try_map(|name| {
        outcomes.iter().copied().find(|outcome| outcome.name() == name).ok_or("unknown outcome")
    })
}

/// What the user asked for.
pub enum Request {
    Monitor(Box<Options>, Target),
    Savepoint(SavepointArgs),
}

impl From<Cli> for Request {
    fn from(cli: Cli) -> Self {
        let (rule, key, time, only, common) = match cli.command {
            Command::Savepoint(args) => return Self::Savepoint(args),
            Command::Deadline(args) => {
                let rule = DeadlineRule {
                    start: Trigger { condition: args.start, time: args.start_time },
                    end: Trigger { condition: args.end, time: args.end_time },
                    cancel: Trigger { condition: args.cancel, time: args.cancel_time },
                    within: args.within,
                    due: args.due,
                    remember: args.remember,
                    repeat: args.repeat,
                };
                (Rule::Deadline(Box::new(rule)), Some(args.key), args.time, args.only, args.common)
            }
            Command::Silence(args) => {
                let rule =
                    SilenceRule { condition: args.condition, within: args.within, remember: args.remember };
                (Rule::Silence(rule), args.key, Some(args.time), args.only, args.common)
            }
        };
        let target = Target::new(common.output, common.overwrite);
        let state = common.state.map(|folder| State {
            folder,
            every: common.checkpoint_every.unwrap_or(Duration::from_secs(1)),
            savepoint: common.from_savepoint,
            may_repeat: common.allow_repeats,
            output_kind: target.kind(),
        });
        let CommonArgs {
            inputs,
            until,
            pattern,
            time_zone,
            time_format,
            encoding,
            keep,
            workers,
            memory: memory_bytes,
            ..
        } = common;
        let options = Options {
            inputs,
            rule,
            key,
            time,
            until,
            pattern,
            time_zone,
            time_format,
            encoding,
            keep,
            workers,
            only,
            memory_bytes,
            state,
        };
        Self::Monitor(Box::new(options), target)
    }
}
