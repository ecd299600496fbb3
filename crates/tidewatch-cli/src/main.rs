//! The `tidewatch` command.
//!
//! A subcommand, under `commands/`, turns its flags or a job file into a plan: a spec from `tidewatch-monitor`, where the
//! options are declared, and the job's outputs. `runner` runs the plan, and `exit` turns the result into closing lines and
//! an exit status.

// Each module imports only those in the groups above its own.
mod exit;
mod terminal;

mod output;
mod ui;

mod runner;

mod job_file;

mod commands;

use std::process::ExitCode;

use clap::FromArgMatches;
use tracing::Level;

use crate::commands::Cli;
use crate::exit::Exit;
use crate::terminal::logs;

/// Records are allocated on one worker and freed on another, which the system allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    hide_caught_panics();
    let matches = commands::matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    logs::init(cli.log_format, cli.verbose);
    let (level, exit) = match cli.command.run(&matches) {
        Ok(exit) => (Level::INFO, exit),
        Err(error) => (Level::ERROR, Exit::of_error(&error)),
    };
    exit.lines.iter().for_each(|line| logs::log(level, line));
    ExitCode::from(exit.status)
}

/// A damaged workbook or Parquet file can make its library panic. That panic is reported as an error of the input, so
/// it is not printed too.
fn hide_caught_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !tidewatch_formats::is_catching_panic() {
            print(panic);
        }
    }));
}
