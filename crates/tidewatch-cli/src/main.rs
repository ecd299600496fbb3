//! The `tidewatch` command.

mod args;
mod human;
mod only;
mod output_file;
mod progress_bar;
mod summary;
mod table;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use clap::Parser;
use indicatif::ProgressBar;
use tidewatch::connector::LineSink;
use tidewatch_monitor::{Error, Line, Monitor, Outcome, Progress, Summary};

use crate::args::{Cli, Request};
use crate::only::Only;
use crate::output_file::OutputFile;
use crate::table::Table;

/// Records are allocated on one worker and freed on another, which the system allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;
const DONE_WITH_REJECTS: u8 = 3;

fn main() -> ExitCode {
    let (request, began, progress) = (Request::from(Cli::parse()), Instant::now(), Arc::default());
    let (lines, status) = match progress_bar::show_during(&progress, |bar| run(request, &progress, bar)) {
        Ok(summary) => {
            let status =
                if summary.outcomes.contains_key(&Outcome::Rejected) { DONE_WITH_REJECTS } else { 0 };
            (summary::lines(&summary, began.elapsed()), status)
        }
        // Whoever reads the output has all that they want.
        Err(Error::Job(error)) if is_closed_pipe(&error) => (Vec::new(), 0),
        Err(Error::Job(error)) => (vec![format!("error: {}", explain(&error))], FAILED),
        Err(Error::Usage(message)) => {
            (format!("error: {message}").lines().map(str::to_owned).collect(), WRONG_USAGE)
        }
        Err(error) => (vec![format!("error: {error}")], FAILED),
    };
    for line in lines {
        // With standard error closed there is nobody left to tell.
        _ = writeln!(io::stderr(), "{}", human::printable(&line));
    }
    ExitCode::from(status)
}

fn run(request: Request, progress: &Arc<Progress>, bar: &ProgressBar) -> Result<Summary, Error> {
    let monitor = Monitor::new(request.options)?;
    let file = request.output.map(|path| OutputFile::check(path, request.overwrite, &monitor)).transpose()?;
    let surveyed = monitor.survey(progress)?;
    let (outcomes, bar) = (request.only, bar.clone());
    if file.is_none() && io::stdout().is_terminal() {
        let table = Table::new(bar.clone());
        let summary = surveyed.run(Only { inner: table.clone(), outcomes, bar });
        table.finish().map_err(|error| Error::Job(tidewatch::Cause::from(error).into()))?;
        return summary;
    }
    let inner = match file {
        Some(file) => {
            file.prepare()?;
            LineSink::append_to(&file.path, as_json).map_err(|error| file.failure(&error))?
        }
        None => LineSink::stdout(as_json),
    };
    surveyed.run(Only { inner, outcomes, bar })
}

fn as_json(line: &Line, out: &mut Vec<u8>) -> tidewatch::Result<()> {
    line.write_json(out);
    Ok(())
}

fn is_closed_pipe(error: &tidewatch::Error) -> bool {
    error.cause().downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// The job's operators mean nothing to someone who only ran a command.
fn explain(error: &tidewatch::Error) -> String {
    match error.cause() {
        cause if cause.is::<Error>() => cause.to_string(),
        cause if cause.is::<io::Error>() => format!("the output could not be written: {cause}"),
        _ => error.to_string(),
    }
}
