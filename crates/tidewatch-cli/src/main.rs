//! The `tidewatch` command.

// Each module imports only those in the groups above its own.
mod ending;
mod terminal;

mod output;
mod page;

mod run;

mod args;

mod command;
mod job_file;

mod demo;
mod look;

mod refused;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tidewatch_monitor::Error;
use tracing::Level;

use crate::args::{Cli, Command, EstimateArgs};
use crate::ending::Ending;
use crate::job_file::JobFile;
use crate::terminal::logs;

/// Records are allocated on one worker and freed on another, which the system allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    hide_caught_panics();
    let cli = Cli::parse();
    logs::set_up(cli.log_format, cli.verbose);
    let ended = act(cli.command).map(|ending| (Level::INFO, ending));
    let (level, (lines, status)) = ended.unwrap_or_else(|error| (Level::ERROR, ending::explain(&error)));
    lines.iter().for_each(|line| logs::say(level, line));
    ExitCode::from(status)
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

fn act(command: Command) -> Result<Ending, Error> {
    match command {
        Command::Monitor(args) => match command::without_rule(&args) {
            Some((source, monitoring, has_limit)) => look::propose::run(&source, monitoring, has_limit),
            None => run::monitor(command::work(args)?),
        },
        Command::Run(args) => {
            let file = JobFile::read(&args.file)?;
            run::monitor(file.work(&args)?).map_err(|error| file.locate(error))
        }
        Command::Check(args) => look::check::job_file(&JobFile::read(&args.file)?),
        Command::Explain(args) => look::explain::run(args),
        Command::Inspect(args) => look::inspect::run(args),
        Command::Estimate(EstimateArgs { rule, rate, json }) => {
            look::estimate::run(command::work(rule)?.options, rate, json)
        }
        Command::Refused(args) => refused::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Completions { shell } => {
            // The generator panics if it can't write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tidewatch", &mut script);
            io::stdout().write_all(&script).map_err(ending::job_error).map(|()| (Vec::new(), 0))
        }
        Command::Savepoint(args) => {
            let number = tidewatch::checkpoint::savepoint(&args.state, &args.to, args.checkpoint)?;
            Ok((vec![format!("Copied checkpoint {number} to {}.", args.to.display())], 0))
        }
    }
}
