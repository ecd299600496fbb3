//! How lines are encoded in a file or a stream.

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
    pub fn header(&self, has_id: bool) -> Option<Vec<u8>> {
        match self {
            Self::Json => None,
            Self::Csv(csv) => Some(csv.header(has_id)),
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
        let (has_quoting, mut from, mut counted_to, mut quotes) = (matches!(self, Self::Csv(_)), 0, 0, 0);
        memchr::memchr_iter(b'\n', lines).filter_map(move |end| {
            if has_quoting {
                quotes +=
                    memchr::memchr_iter(b'"', &lines[std::mem::replace(&mut counted_to, end)..end]).count();
            }
            (quotes % 2 == 0).then(|| &lines[std::mem::replace(&mut from, end + 1)..=end])
        })
    }

    /// Appends one of the lines from [`split`](Self::split), with `OUTPUT-POSITION` as its last member or column, `id`.
    pub fn write_with_id(&self, line: &[u8], output: &str, position: u64, out: &mut Vec<u8>) {
        let (end, open, close): (&[u8], _, _) = match self {
            Self::Json => (b"}\n", r#","id":""#, "\"}\n"),
            Self::Csv(_) => (b"\n", ",", "\n"),
        };
        out.extend_from_slice(line.strip_suffix(end).unwrap_or(line));
        for piece in [open, output, "-", itoa::Buffer::new().format(position), close] {
            out.extend_from_slice(piece.as_bytes());
        }
    }
}
