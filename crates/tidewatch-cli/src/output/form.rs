//! How lines are spelled in a file or a stream.

use std::io::{self, Write};

use tidewatch::Result;
use tidewatch_monitor::Line;

use super::csv::Csv;

/// The value of `--format`.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Csv,
}

/// A format, with what it needs to know of the job.
#[derive(Clone)]
pub enum Form {
    Json,
    Csv(Csv),
}

impl Form {
    /// Without its line break.
    pub fn header(&self, has_id: bool) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Json => Ok(None),
            Self::Csv(csv) => csv.header(has_id).map(Some),
        }
    }

    /// Without its line break.
    #[inline]
    pub fn write(&self, line: &Line, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Json => line.write_json(out),
            Self::Csv(csv) => csv.write(line, out)?,
        }
        Ok(())
    }

    /// Takes apart lines that each have their line break. A CSV cell may hold more of those, inside its quotes.
    pub fn split<'a>(&self, lines: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let (has_quoting, mut is_quoted) = (matches!(self, Self::Csv(_)), false);
        lines.split_inclusive(move |&byte| {
            is_quoted ^= has_quoting && byte == b'"';
            byte == b'\n' && !is_quoted
        })
    }

    /// Adds an `id` to one of those lines.
    pub fn write_with_id(&self, line: &[u8], id: std::fmt::Arguments, out: &mut Vec<u8>) -> io::Result<()> {
        let (end, open, close): (&[u8], _, _) = match self {
            Self::Json => (b"}\n", r#","id":""#, r#""}"#),
            Self::Csv(_) => (b"\n", ",", ""),
        };
        out.extend_from_slice(line.strip_suffix(end).unwrap_or(line));
        writeln!(out, "{open}{id}{close}")
    }
}
