//! `tidewatch run`: runs a job file.

use std::path::PathBuf;

use tidewatch_monitor::Error;

use crate::exit::Exit;
use crate::job_file::{JobFile, RunFlags};
use crate::runner;

#[derive(clap::Args)]
pub struct Args {
    /// The job file, in TOML
    file: PathBuf,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(args: &Args, matches: &clap::ArgMatches) -> Result<Exit, Error> {
    let file = JobFile::read(&args.file)?;
    runner::run(file.plan(&args.flags, matches)?).map_err(|error| file.locate(error))
}
