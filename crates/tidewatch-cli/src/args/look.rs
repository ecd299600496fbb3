//! The options of the commands that only look.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use tidewatch_monitor::parse_duration;

use super::RuleArgs;

#[derive(Args)]
#[command(group = ArgGroup::new("job").required(true))]
pub struct ExplainArgs {
    /// The key. For a library job's tuple or struct, its JSON as `inspect` shows it
    #[arg(allow_negative_numbers = true)]
    pub key: String,
    /// The job's state folder or s3:// address, whether it is running or not
    #[arg(long, value_name = "DIR", group = "job")]
    pub state: Option<PathBuf>,
    /// The address of a running job's page. A token is taken from TIDEWATCH_UI_TOKEN
    #[arg(long, value_name = "ADDRESS", group = "job")]
    pub ui: Option<String>,
    /// Write the answer as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct InspectArgs {
    /// A job's state folder or s3:// address, or a savepoint
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// The number of the checkpoint [default: the latest]
    #[arg(long, value_name = "N")]
    pub checkpoint: Option<u64>,
    /// How many of the largest keys to list
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub top: usize,
    /// Write the summary as JSON
    #[arg(long, group = "form")]
    pub json: bool,
    /// Write every key and held record as JSON Lines
    #[arg(long, group = "form")]
    pub dump: bool,
    /// Dump only this operator's
    #[arg(long, value_name = "ID", requires = "dump")]
    pub operator: Option<String>,
    /// Check every checksum. The status is 1 if a file is damaged or missing
    #[arg(long, group = "form")]
    pub verify: bool,
}

#[derive(Args)]
pub struct EstimateArgs {
    #[command(subcommand)]
    pub rule: RuleArgs,
    /// Records of all kinds: a number a second, or such as 300/m, 5000/h or 2000000/d [default: the sample's own]
    #[arg(long, global = true, value_parser = rate, help_heading = "The estimate")]
    pub rate: Option<f64>,
    /// Write the estimate as JSON
    #[arg(long, global = true, help_heading = "The estimate")]
    pub json: bool,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let (records, unit) = text.split_once('/').unwrap_or((text, "s"));
    let period = parse_duration(&format!("1{}", unit.trim())).ok();
    let rate = records
        .trim()
        .parse::<f64>()
        .ok()
        .zip(period)
        .map(|(records, period)| records / period.as_secs_f64());
    rate.filter(|rate| *rate > 0.0 && *rate <= 1e12).ok_or("write a number above 0, such as 90000 or 5000/h")
}
