//! `tidewatch explain`: why a key's timers have not fired.

use std::path::PathBuf;

use tidewatch::observe;
use tidewatch_monitor::{Error, RuleGlossary};

use super::ui_client;
use crate::exit::Exit;
use crate::job_file::state_folder_of;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("job").required(true))]
pub struct Args {
    /// The key. For a library job's tuple or struct, its JSON as `inspect` shows it
    #[arg(allow_negative_numbers = true)]
    key: String,
    /// A job file, whose state is read
    #[arg(group = "job")]
    file: Option<PathBuf>,
    /// The job's state folder or s3:// address, whether it is running or not
    #[arg(long, value_name = "DIR", group = "job")]
    state: Option<PathBuf>,
    /// The address of a running job's page. A token is taken from TIDEWATCH_UI_TOKEN
    #[arg(long, value_name = "ADDRESS", group = "job")]
    ui: Option<String>,
    /// Write the answer as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { key, file, state, ui, json }: Args) -> Result<Exit, Error> {
    let explanation = match (file.map(state_folder_of).transpose()?.or(state), ui) {
        (Some(folder), _) => observe::explain(folder, &key, &RuleGlossary)?,
        (_, address) => ui_client::get(&address.unwrap_or_default(), "explain", &[("key", key)])?,
    };
    if json { super::print_json(&explanation) } else { super::print(&explanation.to_string()) }?;
    Ok(Exit::default())
}
