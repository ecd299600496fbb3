//! Writes cases to standard output as a table, JSON Lines or CSV.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, Write};

use tidewatch::EventTime;
use tidewatch_monitor::{CaseRow, RuleCases};

use crate::output::push_cell;
use crate::terminal::columns::Columns;
use crate::terminal::human;

const HEADINGS: [&str; 6] = ["RULE", "KEY", "STATUS", "DEADLINE (UTC)", "DUE", "RECORD"];
const CSV_HEADER: &str = "rule,key,status,deadline,overdue,start,last_seen,event\n";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    #[value(alias = "json")]
    Jsonl,
    Csv,
}

pub struct RowWriter {
    format: Format,
    /// Each rule's event time.
    now: BTreeMap<Option<String>, EventTime>,
    columns: Columns,
    /// A table has no column for the rule if that has no name.
    first_column: usize,
    has_begun: bool,
}

impl RowWriter {
    pub fn new(format: Format, rules: &[RuleCases]) -> Self {
        let now =
            rules.iter().filter_map(|it| Some((it.rule.clone(), it.now.as_ref()?.parse().ok()?))).collect();
        let first_column = usize::from(rules.iter().all(|it| it.rule.is_none()));
        Self { format, now, columns: Columns::new(&HEADINGS[first_column..]), first_column, has_begun: false }
    }

    pub fn write(&mut self, rows: &[CaseRow]) -> io::Result<()> {
        let is_terminal = io::stdout().is_terminal();
        let (mut out, mut line) = (BufWriter::with_capacity(1 << 16, io::stdout().lock()), Vec::new());
        if self.format == Format::Table {
            let cells = Vec::from_iter(rows.iter().map(|row| self.cells(row)));
            return out.write_all(self.columns.lay_out(&cells).as_bytes()).and_then(|()| out.flush());
        }
        if self.format == Format::Csv && !std::mem::replace(&mut self.has_begun, true) {
            out.write_all(CSV_HEADER.as_bytes())?;
        }
        for row in rows {
            line.clear();
            match self.format {
                Format::Csv => push_csv(&mut line, row),
                _ => serde_json::to_writer(&mut line, row)?,
            }
            if is_terminal {
                line = human::printable(&String::from_utf8_lossy(&line)).into_bytes();
            }
            line.push(b'\n');
            out.write_all(&line)?;
        }
        out.flush()
    }

    fn cells(&self, row: &CaseRow) -> Vec<String> {
        let deadline = row.deadline.as_ref().and_then(|text| text.parse::<EventTime>().ok());
        let due = deadline.zip(self.now.get(&row.rule)).map(|(deadline, &now)| match deadline > now {
            true => format!("in {}", roughly(now, deadline)),
            false => format!("{} ago", roughly(deadline, now)),
        });
        let cells = [
            row.rule.as_deref().unwrap_or_default(),
            &row.key,
            row.status.name(),
            &row.deadline.as_deref().map(time).unwrap_or_default(),
            &due.unwrap_or_default(),
            row.event.as_ref().map_or("", |event| event.get()),
        ];
        cells[self.first_column..].iter().map(|cell| human::printable(cell)).collect()
    }
}

/// A time of the JSON as people read it.
pub fn time(text: &str) -> String {
    text.parse().map_or_else(|_| text.to_owned(), human::time)
}

fn roughly(from: EventTime, to: EventTime) -> String {
    human::duration(std::time::Duration::from_secs(to.since(from).as_secs()))
}

fn push_csv(out: &mut Vec<u8>, row: &CaseRow) {
    let CaseRow { rule, key, status, deadline, overdue, start, last_seen, event } = row;
    let [rule, deadline, start, last_seen] =
        [rule, deadline, start, last_seen].map(|it| it.as_deref().unwrap_or_default());
    let (overdue, event) =
        (if *overdue { "true" } else { "false" }, event.as_ref().map_or("", |it| it.get()));
    for cell in [rule, key, status.name(), deadline, overdue, start, last_seen, event] {
        push_cell(out, cell);
        out.push(b',');
    }
    out.pop();
}
