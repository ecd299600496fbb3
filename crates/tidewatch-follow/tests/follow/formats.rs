//! A format with a header and quoted line breaks.

use tidewatch::connector::RecordTime;
use tidewatch::{EventTime, Result};
use tidewatch_follow::{Format, Piece};

#[derive(Clone, Debug)]
pub struct Row {
    pub text: String,
    pub header: String,
    pub line: u64,
}

/// Rows start with their time in seconds; others are rejects. A first line that starts with `at` is a header.
#[derive(Clone)]
pub struct Table;

impl Format for Table {
    type Record = Row;
    type Layout = String;

    fn layout(&mut self, _: &str, head: &[u8]) -> Result<Option<(String, usize)>> {
        let first = head.split_inclusive(|&byte| byte == b'\n').next().filter(|line| line.starts_with(b"at"));
        let header = first.unwrap_or_default();
        Ok(Some((String::from_utf8_lossy(header).trim().to_owned(), header.len())))
    }

    fn record_length(&self, _: &String, bytes: &[u8], complete: bool) -> Result<Option<usize>> {
        let mut is_quoted = false;
        let end = memchr::memchr3_iter(b'"', b'\n', b';', bytes).find(|&at| {
            is_quoted ^= bytes[at] == b'"';
            !is_quoted && bytes[at] != b'"'
        });
        Ok(end.map(|end| end + 1).or(complete.then_some(bytes.len())))
    }

    fn decode(&mut self, header: &String, piece: &Piece, rows: &mut Vec<(RecordTime, Row)>) -> Result<()> {
        let text = String::from_utf8_lossy(piece.bytes).trim().to_owned();
        let seconds = text.split([',', ';']).next().and_then(|cell| cell.parse::<i64>().ok());
        if !text.is_empty() {
            let time = seconds.map(|seconds| EventTime::from_unix_millis(seconds * 1000));
            rows.push((
                time.map_or(RecordTime::Unknown, RecordTime::Own),
                Row { text, header: header.clone(), line: piece.line },
            ));
        }
        Ok(())
    }
}
