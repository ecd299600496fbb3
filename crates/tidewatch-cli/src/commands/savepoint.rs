//! `tidewatch savepoint`: copies a checkpoint out of a job's state.

use std::path::PathBuf;

use tidewatch_monitor::Error;

use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The job's --state
    state: PathBuf,
    /// A new or empty folder
    to: PathBuf,
    /// The number of the checkpoint [default: the latest]
    #[arg(long, value_name = "N")]
    checkpoint: Option<u64>,
}

pub fn run(args: Args) -> Result<Exit, Error> {
    let number = tidewatch::checkpoint::savepoint(&args.state, &args.to, args.checkpoint)?;
    Ok(Exit::line(format!("Copied checkpoint {number} to {}.", args.to.display()), 0))
}
