//! `tidewatch explain`: why a key's timers have not fired.

use tidewatch::observe;
use tidewatch_monitor::{Error, RuleGlossary};

use super::job_args::{JobArgs, JobPlace};
use super::ui_client;
use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The key. For a library job's tuple or struct, its JSON as `inspect` shows it
    #[arg(allow_negative_numbers = true)]
    key: String,
    #[command(flatten)]
    job: JobArgs,
    /// Write the answer as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { key, job, json }: Args) -> Result<Exit, Error> {
    let explanation = match job.place()? {
        JobPlace::State(folder) => observe::explain(folder, &key, &RuleGlossary)?,
        JobPlace::Page(address) => ui_client::get(&address, "explain", &[("key", key)])?,
    };
    if json { super::print_json(&explanation) } else { super::print(&explanation.to_string()) }?;
    Ok(Exit::default())
}
