//! How lines are encoded in a file or a stream.

use std::io::{self, Write};

use tidewatch::Result;
use tidewatch_monitor::Line;

use super::csv::CsvEncoder;

/// An output's format, with the job's columns if that is CSV.
#[derive(Clone)]
pub enum Encoder {
    Json,
    Csv(CsvEncoder),
}

impl Encoder {
    /// The header row, without its line break, if the format has one.
    pub fn header(&self, has_id: bool) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Json => Ok(None),
            Self::Csv(csv) => csv.header(has_id).map(Some),
        }
    }

    /// Appends a line, without its line break.
    #[inline]
    pub fn write(&self, line: &Line, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Json => line.write_json(out),
            Self::Csv(csv) => csv.write(line, out)?,
        }
        Ok(())
    }

    /// Splits staged output into lines, each with its line break. A CSV cell may hold more line breaks, inside its
    /// quotes.
    pub fn split<'a>(&self, lines: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let (has_quoting, mut is_quoted) = (matches!(self, Self::Csv(_)), false);
        lines.split_inclusive(move |&byte| {
            is_quoted ^= has_quoting && byte == b'"';
            byte == b'\n' && !is_quoted
        })
    }

    /// Appends one of the lines from [`split`](Self::split), with an `id` as its last member or column.
    pub fn write_with_id(&self, line: &[u8], id: std::fmt::Arguments, out: &mut Vec<u8>) -> io::Result<()> {
        let (end, open, close): (&[u8], _, _) = match self {
            Self::Json => (b"}\n", r#","id":""#, r#""}"#),
            Self::Csv(_) => (b"\n", ",", ""),
        };
        out.extend_from_slice(line.strip_suffix(end).unwrap_or(line));
        writeln!(out, "{open}{id}{close}")
    }
}
