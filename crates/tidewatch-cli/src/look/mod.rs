//! The commands that look at a job and change nothing.

pub mod check;
pub mod estimate;
pub mod explain;
pub mod inspect;
pub mod propose;

use std::io::{self, Write};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tidewatch_monitor::Error;

use crate::ending::job_error;
use crate::terminal::human;

/// To standard output. JSON stays JSON, since control characters are spelled as it spells them.
fn print(text: &str) -> Result<(), Error> {
    text.lines().try_for_each(|line| writeln!(io::stdout(), "{}", human::printable(line))).map_err(job_error)
}

pub fn print_json(value: &impl serde::Serialize) -> Result<(), Error> {
    print(&serde_json::to_string(value).map_err(|error| job_error(error.into()))?)
}

/// A running job removes old files, which can be read on only if they are all open. Failing that, most still can.
fn allow_many_open_files() {
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: limit.maximum.map(|most| most.min(10_000)).max(limit.current), ..limit },
    );
}
