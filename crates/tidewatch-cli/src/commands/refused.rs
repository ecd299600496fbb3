//! `tidewatch refused`: lists the lines that a webhook has refused, or has the job resend or discard them.

use std::path::PathBuf;

use serde_json::json;
use serde_json::value::RawValue;
use tidewatch::EventTime;
use tidewatch::checkpoint::{RefusedRecord, RefusedRecords};
use tidewatch::observe::count_in_words;
use tidewatch_monitor::{Error, UtcText};

use super::print_json;
use crate::exit::{Exit, io_error};

#[derive(clap::Args)]
pub struct Args {
    /// The job's --state
    state: PathBuf,
    /// Only the lines of this key; may be given several times
    #[arg(long)]
    key: Vec<String>,
    /// Only the line with this id; may be given several times
    #[arg(long)]
    id: Vec<String>,
    /// Have the job send them again: at once if it is running, and otherwise when it next starts
    #[arg(long)]
    resend: bool,
    /// Have the job forget them, in the same way
    #[arg(long, conflicts_with = "resend")]
    discard: bool,
}

/// A refused record as it is listed.
#[derive(serde::Serialize)]
struct RefusedLine<'a> {
    id: &'a str,
    output: &'a str,
    key: Option<&'a str>,
    refused_at: String,
    answer: &'a str,
    line: Box<RawValue>,
}

pub fn run(args: Args) -> Result<Exit, Error> {
    let mut refused = RefusedRecords::open(&args.state)?;
    let is_among = |wanted: &[String], value: Option<&String>| {
        wanted.is_empty() || value.is_some_and(|value| wanted.contains(value))
    };
    refused.records.retain(|it| is_among(&args.key, it.key.as_ref()) && is_among(&args.id, Some(&it.id)));
    let lines = count_in_words(refused.records.len() as u64, "line");
    let when = "within seconds if it is running, and otherwise when it next starts";
    let message = match () {
        () if refused.records.is_empty() => "No such line is set aside.".to_owned(),
        () if args.resend => {
            refused.resend().map(|()| format!("The job will send {lines} again: {when}."))?
        }
        () if args.discard => refused.discard().map(|()| format!("The job will forget {lines}: {when}."))?,
        () => {
            refused.records.iter().try_for_each(list)?;
            format!("Set aside: {lines}. Add --resend to have the job send them again, or --discard.")
        }
    };
    Ok(Exit::line(message, 0))
}

fn list(record: &RefusedRecord) -> Result<(), Error> {
    // A library's sink may have records that are not JSON.
    let line = RawValue::from_string(record.text.clone())
        .or_else(|_| serde_json::value::to_raw_value(&json!(record.text)))
        .map_err(io_error)?;
    print_json(&RefusedLine {
        id: &record.id,
        output: &record.sink,
        key: record.key.as_deref(),
        refused_at: UtcText::of(EventTime::from_unix_millis(record.at.unix_millis())).to_string(),
        answer: &record.answer,
        line,
    })
}
