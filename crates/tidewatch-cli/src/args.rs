//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand};
use tidewatch::Peers;
use tidewatch::connector::Secret;
use tidewatch_monitor::{Condition, Error, Outcome, State, parse_duration};

use crate::logs;

macro_rules! terms {
    () => {
        "
A FIELD is a header name, a column number from 1, or a dotted path into JSON.
In Kafka, @key and @topic are fields too.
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
    tidewatch silence readings.jsonl --key sensor --time at --within 5m

  Unpaid orders as they fall due, from one Kafka topic to another:
    tidewatch deadline kafka://localhost:9092/orders --key order_id --start type=create --end type=pay \\
      --within 30m --only timed_out --output kafka://localhost:9092/unpaid";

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

const ESTIMATE_EXAMPLE: &str = "Give the job's own command, with a sample as its input:
    tidewatch estimate deadline sample.jsonl --key order_id --time at --start type=create --end type=pay \\
      --within 30m --remember 1h --rate 90000";

const JOB_EXAMPLE: &str = concat!("An example:\n\n", include_str!("job_file/example.toml"));

/// Notices what did not happen in time.
#[derive(Parser)]
#[command(name = "tidewatch", version, after_help = EXAMPLES, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// How notices and errors are written to standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", help_heading = "Logs")]
    pub log_format: logs::Format,
    /// Log each start and each checkpoint too
    #[arg(long, global = true, help_heading = "Logs")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum RuleArgs {
    /// Find cases that started and did not end in time
    #[command(after_help = DEADLINE_EXAMPLES, arg_required_else_help = true)]
    Deadline(Box<DeadlineArgs>),
    /// Find keys that stopped sending
    #[command(after_help = SILENCE_EXAMPLES, arg_required_else_help = true)]
    Silence(Box<SilenceArgs>),
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Monitor(RuleArgs),
    /// Run the rules, sources and outputs of a job file
    #[command(after_help = JOB_EXAMPLE, arg_required_else_help = true)]
    Run(RunArgs),
    /// Test a job file and its connections, and show how a few records would be read
    #[command(after_help = JOB_EXAMPLE, arg_required_else_help = true)]
    Check(CheckArgs),
    /// Copy a checkpoint of a stopped or running job, to keep or to start from
    Savepoint(SavepointArgs),
    /// Say what a job has for one key, and why that has not fired
    #[command(arg_required_else_help = true)]
    Explain(ExplainArgs),
    /// Show what a stopped or running job's state holds, and which keys are large or probably leak
    #[command(arg_required_else_help = true)]
    Inspect(InspectArgs),
    /// Work out the keys, memory and disk of a live job from a sample of its records
    #[command(after_help = ESTIMATE_EXAMPLE, arg_required_else_help = true)]
    Estimate(EstimateArgs),
    /// Run a simulated shop with its web page, and stall a partition to see the diagnosis
    Demo(DemoArgs),
}

#[derive(Args)]
#[command(group = ArgGroup::new("job").required(true))]
pub struct ExplainArgs {
    /// The key. For a library job's tuple or struct, its JSON as `inspect` shows it
    #[arg(allow_negative_numbers = true)]
    pub key: String,
    /// The job's state folder or s3:// address, whether it is running or not
    #[arg(long, value_name = "DIR", group = "job")]
    pub state: Option<PathBuf>,
    /// The address of a running job's page. A token is taken from TIDEWATCH_UI_TOKEN
    #[arg(long, value_name = "ADDRESS", group = "job")]
    pub ui: Option<String>,
    /// Write the answer as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct InspectArgs {
    /// A job's state folder or s3:// address, or a savepoint
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// The number of the checkpoint [default: the latest]
    #[arg(long, value_name = "N")]
    pub checkpoint: Option<u64>,
    /// How many of the largest keys to list
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub top: usize,
    /// Write the summary as JSON
    #[arg(long, group = "form")]
    pub json: bool,
    /// Write every key and held record as JSON Lines
    #[arg(long, group = "form")]
    pub dump: bool,
    /// Dump only this operator's
    #[arg(long, value_name = "ID", requires = "dump")]
    pub operator: Option<String>,
    /// Check every checksum. The status is 1 if a file is damaged or missing
    #[arg(long, group = "form")]
    pub verify: bool,
}

#[derive(Args)]
pub struct EstimateArgs {
    #[command(subcommand)]
    pub rule: RuleArgs,
    /// Records of all kinds: a number a second, or such as 300/m, 5000/h or 2000000/d [default: the sample's own]
    #[arg(long, global = true, value_parser = rate, help_heading = "The estimate")]
    pub rate: Option<f64>,
    /// Write the estimate as JSON
    #[arg(long, global = true, help_heading = "The estimate")]
    pub json: bool,
}

#[derive(Args)]
pub struct DemoArgs {
    /// Where the page is served [default: a free port on this machine]
    #[arg(long, value_name = "ADDRESS", default_value = "0", hide_default_value = true)]
    pub ui: String,
    /// Don't open a browser
    #[arg(long)]
    pub no_browser: bool,
}

#[derive(Args, Default)]
pub struct RunArgs {
    /// The job file, in TOML
    pub file: PathBuf,
    /// Replace output files that aren't empty
    #[arg(long)]
    pub overwrite: bool,
    /// Drop the state of rules, sources and outputs that the file no longer has
    #[arg(long, help_heading = "Checkpoints")]
    pub drop_unclaimed: bool,
    #[command(flatten)]
    pub resources: ResourceArgs,
    #[command(flatten)]
    pub state: StateArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// The job file, in TOML
    pub file: PathBuf,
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
    /// Write only these outcomes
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
    pub within: Duration,
    /// The records that count as a sign of life [default: all]
    #[arg(long = "where", value_name = "CONDITION")]
    pub condition: Option<Condition>,
    /// How long a silent key is known [default: until it recovers]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub remember: Option<Duration>,
    /// Write only these outcomes
    #[arg(long, value_name = "OUTCOME,...", value_delimiter = ',', help_heading = "Output")]
    #[arg(value_parser = one_of(Outcome::OF_SILENCE))]
    pub only: Option<Vec<Outcome>>,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct CommonArgs {
    /// Files, folders, - for standard input, or kafka://HOST:PORT/TOPIC. CSV, TSV, JSON Lines or a JSON array; plain, gzip or zstd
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
    /// The encoding of text that is not Unicode, such as windows-1252 or gbk
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// Read files from their start and on as they grow, or standard input as it comes
    #[arg(long, help_heading = "Live input")]
    pub follow: bool,
    /// How far out of order records may be [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Live input")]
    pub max_delay: Option<Duration>,
    /// How long time waits after the input was unreachable, so that producers can send again [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Live input")]
    pub grace: Option<Duration>,
    /// Let only records move time, for producers that may stall; nothing then times out on a quiet input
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

#[derive(Args, Default)]
pub struct ResourceArgs {
    /// Worker threads [default: the cores]
    #[arg(long, value_name = "N", help_heading = None)]
    pub workers: Option<usize>,
    /// The memory budget, such as 500M or 4G, past which state goes to disk [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = None)]
    pub memory: Option<usize>,
    /// Serve the web page and /metrics at PORT on this machine, or at HOST:PORT with a token in TIDEWATCH_UI_TOKEN
    #[arg(long, value_name = "ADDRESS", help_heading = None)]
    pub ui: Option<String>,
}

#[derive(Args, Clone, Default)]
pub struct StateArgs {
    /// Keep checkpoints in this folder or at s3://BUCKET/FOLDER; the same command then resumes after a stop or a crash [default: none, but a live job always gets one]
    #[arg(long, value_name = "DIR", help_heading = "Checkpoints")]
    pub state: Option<PathBuf>,
    /// How often to take one [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Checkpoints")]
    pub checkpoint_every: Option<Duration>,
    /// Start from this savepoint, if --state has no checkpoint yet
    #[arg(long, value_name = "DIR", help_heading = "Checkpoints")]
    pub from_savepoint: Option<PathBuf>,
    /// Append to an --output that has gone further than the savepoint, so that lines repeat
    #[arg(long, requires = "from_savepoint", help_heading = "Checkpoints")]
    pub allow_repeats: bool,
    /// Resume although Kafka has deleted messages that were not yet read; timeouts may then be false
    #[arg(long, help_heading = "Checkpoints")]
    pub skip_lost: bool,
    /// Run as one of these processes, which share --state and the secret in TIDEWATCH_CLUSTER_SECRET
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', help_heading = "Cluster")]
    pub peers: Option<Vec<String>>,
    /// This process's place among the peers, from 0
    #[arg(long, value_name = "I", help_heading = "Cluster")]
    pub index: Option<usize>,
    /// For `check`, which is no process of the cluster.
    #[arg(skip)]
    pub is_only_checked: bool,
}

impl StateArgs {
    pub fn settle(
        self,
        default_folder: impl FnOnce() -> Result<Option<PathBuf>, Error>,
        output_kind: Option<&'static str>,
    ) -> Result<Option<State>, Error> {
        let (is_default, peers) = (self.state.is_none(), self.cluster()?);
        let Some(folder) = self.state.map_or_else(default_folder, |folder| Ok(Some(folder)))? else {
            return match self.checkpoint_every.is_some() || self.from_savepoint.is_some() {
                true => Err(Error::Usage("--checkpoint-every and --from-savepoint need --state".to_owned())),
                false => Ok(None),
            };
        };
        let (every, savepoint) =
            (self.checkpoint_every.unwrap_or(Duration::from_secs(1)), self.from_savepoint);
        Ok(Some(State {
            folder,
            is_default,
            peers,
            every,
            savepoint,
            may_repeat: self.allow_repeats,
            may_drop: false,
            output_kind,
        }))
    }

    pub fn cluster(&self) -> Result<Option<Peers>, Error> {
        let mistake = match (&self.peers, self.index.or(self.is_only_checked.then_some(0))) {
            (None, _) if self.index.is_none() => return Ok(None),
            (None, _) => "--index needs --peers",
            (Some(_), None) => "--peers needs --index: this process's place among them, from 0",
            _ if self.state.is_none() => {
                "--peers needs --state: a folder that all the processes share, or s3://BUCKET/FOLDER"
            }
            (Some(addresses), Some(index)) => {
                let peers = match self.is_only_checked {
                    true => {
                        Peers::with_secret(addresses, index, &Secret::new("nothing is encrypted with this"))
                    }
                    false => Peers::new(addresses, index),
                };
                return peers.map(Some).map_err(|error| Error::Usage(error.to_string()));
            }
        };
        Err(Error::Usage(mistake.to_owned()))
    }
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
    bytes.ok_or("write a size with its unit, such as 500M or 4G")
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let (records, unit) = text.split_once('/').unwrap_or((text, "s"));
    let period = parse_duration(&format!("1{}", unit.trim())).ok();
    let rate = records
        .trim()
        .parse::<f64>()
        .ok()
        .zip(period)
        .map(|(records, period)| records / period.as_secs_f64());
    rate.filter(|rate| *rate > 0.0 && *rate <= 1e12).ok_or("write a number above 0, such as 90000 or 5000/h")
}

fn one_of(outcomes: &'static [Outcome]) -> impl TypedValueParser<Value = Outcome> {
    PossibleValuesParser::new(outcomes.iter().map(|outcome| outcome.name())).try_map(|name| {
        outcomes.iter().copied().find(|outcome| outcome.name() == name).ok_or("unknown outcome")
    })
}
