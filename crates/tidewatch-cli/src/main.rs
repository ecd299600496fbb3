//! The `tidewatch` command.

// Each module imports only those in the groups above its own.
mod ending;
mod human;
mod progress_bar;

mod output;
mod summary;

mod run;

mod args;

mod command;
mod job_file;

mod check;

use std::process::ExitCode;

use clap::Parser;
use indicatif::ProgressBar;
use tidewatch_monitor::Error;

use crate::args::{Cli, Command};
use crate::ending::Ending;
use crate::job_file::JobFile;
use crate::output::StandardError;

/// Records are allocated on one worker and freed on another, which the system allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let (lines, status) = act(Cli::parse().command).unwrap_or_else(|error| ending::explain(&error));
    lines.iter().for_each(|line| StandardError(ProgressBar::hidden()).say(line));
    ExitCode::from(status)
}

fn act(command: Command) -> Result<Ending, Error> {
    match command {
        Command::Deadline(args) => run::monitor(command::deadline(*args)?),
        Command::Silence(args) => run::monitor(command::silence(*args)?),
        Command::Run(args) => {
            let file = JobFile::read(&args.file)?;
            run::monitor(file.work(&args)?).map_err(|error| file.locate(error))
        }
        Command::Check(args) => check::job_file(&JobFile::read(&args.file)?),
        Command::Savepoint(args) => {
            let number = tidewatch::checkpoint::savepoint(&args.state, &args.to, args.checkpoint)?;
            Ok((vec![format!("Copied checkpoint {number} to {}.", args.to.display())], 0))
        }
    }
}
