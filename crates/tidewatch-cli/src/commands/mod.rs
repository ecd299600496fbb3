//! The subcommands. Each has a file with its arguments and its `run` function; `deadline` and `silence` share `monitor.rs`.
//! The options that describe a job are not declared here but in `tidewatch-monitor`'s `spec/`, since job files have them too.
//!
//! May import: `exit`, `terminal`, `output`, `ui`, `runner`, `job_file`.

mod cases;
mod check;
mod demo;
mod estimate;
mod explain;
mod help;
mod inspect;
mod job_args;
mod misplaced;
mod monitor;
mod propose;
mod refused;
mod run;
mod savepoint;
mod slots;
mod ui_client;

use std::io::{self, Write};

use clap::{ArgMatches, CommandFactory, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tidewatch_monitor::Error;

use crate::exit::{Exit, io_error};
use crate::terminal::{human, logs};

/// Notices what did not happen in time.
#[derive(Parser)]
#[command(name = "tidewatch", version, after_help = help::EXAMPLES, max_term_width = 120)]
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
pub enum Command {
    #[command(flatten)]
    Monitor(monitor::Monitor),
    /// Run the rules, sources and outputs of a job file
    #[command(after_help = help::JOB_EXAMPLE, arg_required_else_help = true)]
    Run(Box<run::Args>),
    /// Test a job file and its connections, and show how a few records would be read
    #[command(after_help = help::JOB_EXAMPLE, arg_required_else_help = true)]
    Check(check::Args),
    /// Copy a checkpoint of a stopped or running job, to keep or to start from
    Savepoint(savepoint::Args),
    /// List the lines that a webhook has refused, or have the job send them again
    #[command(arg_required_else_help = true)]
    Refused(refused::Args),
    /// List a PostgreSQL database's replication slots and what they hold back, or drop one
    #[command(arg_required_else_help = true)]
    Slots(slots::Args),
    /// List the cases that are open, paused, silent or overdue now
    #[command(arg_required_else_help = true)]
    Cases(cases::Args),
    /// Say what a job has for one key, and why that has not fired
    #[command(arg_required_else_help = true)]
    Explain(explain::Args),
    /// Show what a stopped or running job's state holds, and which keys are large or probably leak
    #[command(arg_required_else_help = true)]
    Inspect(inspect::Args),
    /// Work out the keys, memory and disk of a live job from a sample of its records
    #[command(after_help = help::ESTIMATE_EXAMPLE, arg_required_else_help = true)]
    Estimate(estimate::Args),
    /// Run a simulated shop with its web page, and stall a partition to see the diagnosis
    Demo(demo::Args),
    /// Write the script by which a shell completes commands and options
    #[command(after_help = help::COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// `matches` is the whole command line, from which this was parsed.
    pub fn run(self, matches: &ArgMatches) -> Result<Exit, Error> {
        raise_open_file_limit();
        match self {
            Self::Monitor(args) => monitor::run(args),
            Self::Run(args) => run::run(&args, matches.subcommand().map_or(matches, |(_, own)| own)),
            Self::Check(args) => check::run(args),
            Self::Savepoint(args) => savepoint::run(args),
            Self::Refused(args) => refused::run(args),
            Self::Slots(args) => slots::run(args),
            Self::Cases(args) => cases::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Inspect(args) => inspect::run(args),
            Self::Estimate(args) => estimate::run(args),
            Self::Demo(args) => demo::run(args),
            Self::Completions { shell } => {
                // The generator panics if it can't write, so it is given a buffer.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut parser(), "tidewatch", &mut script);
                io::stdout().write_all(&script).map_err(io_error).map(|()| Exit::default())
            }
        }
    }
}

/// Parses the command line, or ends the process with its help or its error.
pub fn matches() -> ArgMatches {
    parser().try_get_matches().unwrap_or_else(|error| misplaced::explain(error, &parser()).exit())
}

/// The parser of the command line. Clap orders the headings of `--help`, and completions, as the arguments were added, so
/// this adds them again by `display_order`.
fn parser() -> clap::Command {
    fn sorted(command: clap::Command) -> clap::Command {
        let mut args = Vec::from_iter(command.get_arguments().cloned());
        args.sort_by_key(clap::Arg::get_display_order);
        args.iter()
            .fold(command, |command, arg| command.mut_arg(arg.get_id(), |arg| arg))
            .mut_subcommands(sorted)
    }
    sorted(Cli::command())
}

/// Writes lines to standard output, with control characters escaped. JSON stays valid, since the escapes are JSON's.
fn print(text: &str) -> Result<(), Error> {
    text.lines().try_for_each(|line| writeln!(io::stdout(), "{}", human::printable(line))).map_err(io_error)
}

fn print_json(value: &impl serde::Serialize) -> Result<(), Error> {
    print(&serde_json::to_string(value).map_err(io_error)?)
}

/// The usual limit of 1,024 is too few for an HTTP input's connections, and for a reader of a running job's checkpoint,
/// which opens all its files at once. If it can't be raised, both make do with less.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let current = limit.maximum.map(|most| most.min(10_000)).max(limit.current);
    _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}
