//! The options of `refused`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct RefusedArgs {
    /// The job's --state
    pub state: PathBuf,
    /// Only the lines of this key; may be given several times
    #[arg(long)]
    pub key: Vec<String>,
    /// Only the line with this id; may be given several times
    #[arg(long)]
    pub id: Vec<String>,
    /// Have the job send them again: at once if it is running, and otherwise when it next starts
    #[arg(long)]
    pub resend: bool,
    /// Have the job forget them, in the same way
    #[arg(long, conflicts_with = "resend")]
    pub discard: bool,
}
