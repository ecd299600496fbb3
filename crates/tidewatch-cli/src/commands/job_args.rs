//! The three ways to name a job, for the subcommands that look at one.

use std::path::PathBuf;

use tidewatch_monitor::Error;

use crate::job_file::state_folder_of;

#[derive(clap::Args)]
#[group(id = "job", required = true, multiple = false)]
pub struct JobArgs {
    /// A job file, whose state is read
    file: Option<PathBuf>,
    /// The job's state folder or s3:// address, whether it is running or not
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// The address of a running job's page. A token is taken from TIDEWATCH_UI_TOKEN
    #[arg(long, value_name = "ADDRESS")]
    ui: Option<String>,
}

pub enum JobPlace {
    State(PathBuf),
    Page(String),
}

impl JobArgs {
    pub fn place(self) -> Result<JobPlace, Error> {
        let state = self.file.map(state_folder_of).transpose()?.or(self.state);
        Ok(state.map_or_else(|| JobPlace::Page(self.ui.unwrap_or_default()), JobPlace::State))
    }
}
