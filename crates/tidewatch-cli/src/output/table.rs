//! Outcomes as a table, for a terminal.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use console::{Color, style};
use indicatif::ProgressBar;
use tidewatch::connector::{Sink, SinkWriter};
use tidewatch::{Epoch, EventTime, Result, Worker};
use tidewatch_monitor::{Line, Outcome};

use crate::terminal::columns::Columns;
use crate::terminal::human;

/// Rows are held back until there are this many, so that the columns can fit them.
const PAGE_ROWS: usize = 500;
const HEADINGS: [&str; 5] = ["OUTCOME", "KEY", "TIME (UTC)", "DETAIL", "RECORD"];

/// A sink that prints aligned rows. Clones share one table. Call [`finish`](Self::finish) to print the last rows.
#[derive(Clone)]
pub struct TerminalTable(Arc<Mutex<Page>>);

/// The rows that are not printed yet, and the column widths so far.
struct Page {
    rows: Vec<Vec<String>>,
    columns: Columns,
    bar: ProgressBar,
}

impl TerminalTable {
    pub fn new(bar: ProgressBar) -> Self {
        Self(Arc::new(Mutex::new(Page { rows: Vec::new(), columns: Columns::new(&HEADINGS), bar })))
    }

    pub fn finish(&self) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).print()
    }
}

impl Sink<Line> for TerminalTable {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<Line> for TerminalTable {
    /// Prints the held rows, since a checkpoint may follow and they would not be replayed after it.
    fn end_epoch(&mut self, _: Epoch) -> Result<()> {
        Ok(self.finish()?)
    }

    fn write(&mut self, _: EventTime, line: Line) -> Result<()> {
        let mut row = Vec::from(cells(&line).map(|cell| human::printable(&cell)));
        if let Some(colour) = colour(line.outcome()) {
            row[0] = style(&row[0]).fg(colour).to_string();
        }
        let mut page = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        page.rows.push(row);
        if page.rows.len() >= PAGE_ROWS {
            page.print()?;
        }
        Ok(())
    }
}

impl Page {
    fn print(&mut self) -> io::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let text = self.columns.lay_out(&std::mem::take(&mut self.rows));
        self.bar.suspend(|| io::stdout().write_all(text.as_bytes()))
    }
}

fn colour(outcome: Outcome) -> Option<Color> {
    match outcome {
        Outcome::TimedOut
        | Outcome::Silent
        | Outcome::StillSilent
        | Outcome::Rejected
        | Outcome::InputStalled => Some(Color::Red),
        Outcome::CompletedLate
        | Outcome::Undecided
        | Outcome::Duplicate
        | Outcome::Unmatched
        | Outcome::DueSoon => Some(Color::Yellow),
        Outcome::Completed | Outcome::Recovered | Outcome::InputResumed => Some(Color::Green),
        Outcome::Cancelled | Outcome::Open | Outcome::Partial | Outcome::Reopened => None,
    }
}

fn cells(line: &Line) -> [String; 5] {
    let name = line.outcome().name().to_owned();
    match line {
        Line::Decision(it) => {
            let record = it.record().unwrap_or_default().to_owned();
            [name, it.key.to_string(), human::time(it.time), detail(line), record]
        }
        Line::Rejection(it) => [
            name,
            it.key.clone().unwrap_or_default(),
            it.time.map(human::time).unwrap_or_default(),
            detail(line),
            it.raw.clone().unwrap_or_default(),
        ],
    }
}

/// What a line means, in a few words such as `nothing for 5m`.
pub(super) fn detail(line: &Line) -> String {
    let decision = match line {
        Line::Decision(decision) => decision,
        Line::Rejection(it) => return format!("{}: {}", it.position, it.reason),
    };
    let since =
        |earlier: Option<EventTime>| human::duration(decision.time.since(earlier.unwrap_or(decision.time)));
    let (details, counted) =
        (decision.details(), human::duration(decision.since_start().unwrap_or_default()));
    let left = human::duration(details.left.unwrap_or_default());
    let balance =
        details.received.zip(details.amount).map(|(received, amount)| format!("{received} of {amount}"));
    let what = match decision.outcome {
        Outcome::Partial if decision.after_cancel => "after a cancel".to_owned(),
        Outcome::Partial => return balance.unwrap_or_default(),
        Outcome::DueSoon => format!("{left} left"),
        Outcome::Open if details.paused => format!("paused, with {left} left"),
        Outcome::Reopened => format!("now due {}", human::time(decision.deadline().unwrap_or(decision.time))),
        _ if details.never_seen => "never seen".to_owned(),
        Outcome::Completed | Outcome::Cancelled => format!("after {counted}"),
        Outcome::TimedOut if balance.is_some() => format!("not complete within {counted}"),
        Outcome::TimedOut => format!("no end within {counted}"),
        Outcome::Undecided => "an end or a cancel was rejected or lost".to_owned(),
        Outcome::CompletedLate if decision.after_cancel => "after a cancel".to_owned(),
        Outcome::CompletedLate if decision.in_time => "stamped in time, but came late".to_owned(),
        Outcome::CompletedLate => format!("{} late", human::duration(decision.overdue().unwrap_or_default())),
        Outcome::Duplicate => format!("{} after the start", since(decision.start())),
        Outcome::Unmatched if decision.start().is_some() => "already closed".to_owned(),
        Outcome::Unmatched => "no start".to_owned(),
        Outcome::Silent | Outcome::StillSilent if decision.last_seen().is_none() => {
            "nothing from the start".to_owned()
        }
        Outcome::Recovered if decision.last_seen().is_none() => "the first sign of life".to_owned(),
        Outcome::Silent | Outcome::StillSilent | Outcome::InputStalled => {
            format!("nothing for {}", since(decision.last_seen()))
        }
        Outcome::Recovered | Outcome::InputResumed => {
            format!("after a gap of {}", since(decision.last_seen()))
        }
        Outcome::Open | Outcome::Rejected => "not due yet".to_owned(),
    };
    balance.map_or_else(|| what.clone(), |balance| format!("{what}: {balance}"))
}
