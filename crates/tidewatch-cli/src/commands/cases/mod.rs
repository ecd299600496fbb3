//! `tidewatch cases`: lists the cases that are open, paused, silent or overdue now.

mod rows;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use tidewatch::checkpoint::SavedState;
use tidewatch_monitor::{CaseFilter, CaseList, CasePage, CaseQuery, Error, RuleCases};

use self::rows::{Format, RowWriter};
use super::job_args::{JobArgs, JobPlace};
use super::ui_client;
use crate::exit::{Exit, io_error};

/// The first page is small so that it comes at once. Each page costs a pass over all the keys, so later ones are large.
const FIRST_PAGE: usize = 10_000;
const LARGEST_PAGE: usize = 500_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    filter: CaseFilter,
    /// List at most this many [default: 50 in a table, and otherwise all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// How the cases are written [default: a table on a terminal, and otherwise jsonl]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
}

enum Job {
    Folder { list: Box<CaseList>, is_stopped: bool },
    Served(String),
}

impl Job {
    fn in_folder(folder: PathBuf) -> Result<Self, Error> {
        // A folder in S3 has no lock that would tell.
        let is_stopped = folder.is_dir() && !SavedState::is_in_use(&folder);
        Ok(Self::Folder { list: CaseList::open(&folder)?.into(), is_stopped })
    }

    fn page(&self, query: &CaseQuery) -> Result<CasePage, Error> {
        match self {
            Self::Folder { list, .. } => list.page(query),
            Self::Served(address) => {
                let query = CaseQuery { limit: query.limit.min(CaseQuery::LARGEST_SERVED), ..query.clone() };
                ui_client::get(address, "cases", &query.parameters())
            }
        }
    }
}

pub fn run(Args { job, filter, limit, format }: Args) -> Result<Exit, Error> {
    let job = match job.place()? {
        JobPlace::State(folder) => Job::in_folder(folder)?,
        JobPlace::Page(address) => Job::Served(address),
    };
    let format = format.unwrap_or(if io::stdout().is_terminal() { Format::Table } else { Format::Jsonl });
    let mut left = limit.unwrap_or(if format == Format::Table { CaseQuery::USUAL_LIMIT } else { usize::MAX });
    let mut query = CaseQuery { filter, after: None, limit: left.min(FIRST_PAGE) };
    let mut page = job.page(&query)?;
    let mut writer = RowWriter::new(format, &page.rules);
    loop {
        writer.write(&page.cases).map_err(io_error)?;
        left = left.saturating_sub(page.cases.len());
        if left == 0 || page.next.is_none() {
            break;
        }
        (query.after, query.limit) = (page.next.take(), left.min(LARGEST_PAGE));
        page = job.page(&query)?;
    }
    Ok(Exit { lines: closing_lines(&job, &page, &query.filter), status: 0 })
}

fn closing_lines(job: &Job, page: &CasePage, filter: &CaseFilter) -> Vec<String> {
    let mut lines = Vec::from_iter(page.rules.iter().map(counts));
    if page.next.is_some() {
        lines.push("More cases follow. Give a higher --limit to see them.".to_owned());
    }
    if filter.status.is_empty() && !filter.overdue && page.rules.iter().any(|rule| rule.timed_out > 0) {
        lines.push("Add --overdue to list the cases that have timed out.".to_owned());
    }
    let taken = page.taken.as_deref().map(rows::time).map(|time| format!(", taken at {time} UTC"));
    let phase = match job {
        _ if page.finished => " The job has finished, so the cases that were still open are in its output.",
        Job::Folder { is_stopped: true, .. } => {
            " The job is not running, so some of these may have ended since."
        }
        _ => "",
    };
    lines.push(format!("Read from checkpoint {}{}.{phase}", page.checkpoint, taken.unwrap_or_default()));
    lines
}

/// Such as `unpaid: 3 open, 12 timed out.`
fn counts(RuleCases { rule, open, paused, silent, timed_out, overdue, .. }: &RuleCases) -> String {
    let held_back = overdue.saturating_sub(silent + timed_out);
    let past = if held_back > 0 {
        format!(" ({held_back} past the deadline, and not decided yet)")
    } else {
        String::new()
    };
    let others = [(paused, "paused"), (silent, "silent"), (timed_out, "timed out")].into_iter();
    let others =
        String::from_iter(others.filter(|it| *it.0 > 0).map(|(count, name)| format!(", {count} {name}")));
    format!("{}: {open} open{past}{others}.", rule.as_deref().unwrap_or("In all"))
}
