//! The command line.

mod help;
mod look;
mod refused;
mod rule;
mod state;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use help::{COMPLETIONS_EXAMPLES, ESTIMATE_EXAMPLE, EXAMPLES, JOB_EXAMPLE};
pub use look::{EstimateArgs, ExplainArgs, InspectArgs};
pub use refused::RefusedArgs;
pub use rule::{CommonArgs, DeadlineArgs, RuleArgs, SilenceArgs};
pub use state::{ResourceArgs, StateArgs, size};

use crate::terminal::logs;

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
    /// List the lines that a webhook has refused, or have the job send them again
    #[command(arg_required_else_help = true)]
    Refused(RefusedArgs),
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
    /// Write the script by which a shell completes commands and options
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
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
