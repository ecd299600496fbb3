//! Finds where records end.
//!
//! This is separate from parsing so that a file can be split into blocks cheaply, and so that one bad record never
//! takes the following ones with it.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};
use memchr::{memchr, memrchr};

use crate::limits::{MAX_RECORD_BYTES, too_deep};
use crate::simd::{equal, find};

/// Ends the rows of a workbook's sheet, so that a line's number is its row's even if cells hold line breaks.
pub(crate) const SHEET_ROW_END: u8 = 0x1e;

/// How an input marks the end of a record.
#[derive(Clone, Copy)]
pub enum Framing {
    /// A record on each line, which ends with this byte.
    Lines(u8),
    /// Lines, except that a quoted field may hold line breaks.
    Rows {
        /// The byte that ends a line.
        newline: u8,
        /// The byte between fields.
        delimiter: u8,
    },
    /// JSON values one after another, over any number of lines.
    JsonValues,
    /// The items of a JSON array, so the input must end with `]`.
    JsonArray,
    /// A message, which is one record whatever it holds.
    Whole,
}

/// Where one record is in a buffer.
pub struct Frame {
    /// The record's bytes, without its line ending.
    pub record: Range<usize>,
    /// The offset at which to look for the next record.
    pub next: usize,
    /// Whether the record is a row with a stray opening quote.
    pub unclosed_quote: bool,
}

/// A JSON syntax error that hides where the next record starts.
pub struct BrokenJson {
    /// The error's offset in the buffer.
    pub offset: usize,
    /// What is wrong there.
    pub cause: String,
}

impl Framing {
    /// The byte by which lines are numbered.
    #[inline]
    pub fn newline(self) -> u8 {
        match self {
            Self::Lines(newline) | Self::Rows { newline, .. } => newline,
            Self::JsonValues | Self::JsonArray | Self::Whole => b'\n',
        }
    }

    /// The records of `bytes`, which begins and ends between records.
    #[inline]
    pub fn records(self, bytes: &[u8]) -> impl Iterator<Item = Frame> {
        let mut from = 0;
        std::iter::from_fn(
            #[inline(always)]
            move || self.frame(bytes, from, true).ok()?.inspect(|frame| from = frame.next),
        )
    }

    /// The length of the first record with its line ending, or `None` if it is unfinished. Unless `complete`, more
    /// bytes may follow.
    #[inline]
    pub fn first_record(self, bytes: &[u8], complete: bool) -> Result<Option<usize>, BrokenJson> {
        Ok(self.frame(bytes, 0, complete)?.map(|frame| frame.next))
    }

    /// The length of the whole records at the start of `bytes`. Unless `complete`, more bytes follow it.
    pub(crate) fn whole_records(self, bytes: &[u8], complete: bool) -> Result<usize, BrokenJson> {
        let mut end = match self {
            Self::Rows { .. } if memchr(b'"', bytes).is_some() => 0,
            Self::Lines(newline) | Self::Rows { newline, .. } => {
                memrchr(newline, bytes).map_or(0, |last| last + 1)
            }
            Self::JsonValues | Self::JsonArray | Self::Whole => 0,
        };
        while let Some(frame) = self.frame(bytes, end, complete)? {
            end = frame.next;
        }
        if complete && matches!(self, Self::JsonArray) && !bytes[end..].contains(&b']') {
            return Err(BrokenJson { offset: bytes.len(), cause: "the array is never closed".to_owned() });
        }
        Ok(if complete { bytes.len() } else { end })
    }

    /// The record at `from`; `None` if there is none, or if more bytes are needed to tell where it ends.
    #[inline(always)]
    pub(crate) fn frame(
        self,
        bytes: &[u8],
        from: usize,
        complete: bool,
    ) -> Result<Option<Frame>, BrokenJson> {
        // Concatenated files have a byte order mark at the start of each.
        let start = from + if bytes[from..].starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let rest = &bytes[start..];
        let (length, unclosed_quote) = match self {
            _ if rest.is_empty() => return Ok(None),
            Self::JsonValues | Self::JsonArray => return json_value(bytes, start, complete),
            Self::Whole => (Some(rest.trim_ascii_end().len()), false),
            Self::Lines(newline) => (position(rest, 0, [newline; 2]), false),
            Self::Rows { newline, delimiter } => row_length(rest, newline, delimiter, complete),
        };
        let Some(length) = length.or(complete.then_some(rest.len())) else { return Ok(None) };
        let returns = rest[..length].iter().rev().take_while(|&&byte| byte == b'\r').count();
        let next =
            if matches!(self, Self::Whole) { bytes.len() } else { bytes.len().min(start + length + 1) };
        Ok(Some(Frame { record: start..start + length - returns, next, unclosed_quote }))
    }
}

/// The offset of the line break that ends a row, and whether the row has a quote that never closes.
///
/// A field may span lines only if its closing quote is followed by a delimiter or a line's end. Otherwise its
/// opening quote was a stray one, and the row ends with that quote's line. Databases write TSV with no quoting, so
/// there a stray quote is only text, and so is one that would span both lines and tabs.
#[inline(never)]
fn row_length(row: &[u8], newline: u8, delimiter: u8, complete: bool) -> (Option<usize>, bool) {
    let mut at = 0;
    loop {
        let Some(found) = position(row, at, [b'"', newline]) else { return (None, false) };
        if row[found] == newline {
            return (Some(found), false);
        }
        at = found + 1;
        if found > 0 && row[found - 1] != delimiter {
            continue;
        }
        let searched = &row[..row.len().min(at + MAX_RECORD_BYTES)];
        let line_end = || memchr(newline, &row[found..]).map(|offset| found + offset);
        match closing_quote(searched, at) {
            // The next byte may double the quote.
            Some(close) if close + 1 == row.len() && !complete => return (None, false),
            Some(close) => {
                let ends_field = row
                    .get(close + 1)
                    .is_none_or(|&it| it == delimiter || it == newline || it == b'\r' || it == b'\n');
                let swallows_cells = delimiter == b'\t' && row[at..close].contains(&delimiter);
                if (!ends_field || swallows_cells) && memchr(newline, &row[at..close]).is_some() {
                    return (line_end(), delimiter != b'\t');
                }
                at = close + 1;
            }
            None if complete || searched.len() < row.len() => return (line_end(), delimiter != b'\t'),
            None => return (None, false),
        }
    }
}

/// The offset of the first of either byte from `at` on.
#[inline(always)]
fn position(bytes: &[u8], at: usize, [one, other]: [u8; 2]) -> Option<usize> {
    Some(find(bytes, at, |it| equal(it, one) | equal(it, other))).filter(|&found| found < bytes.len())
}

/// Where the next record starts, if only a line ending lies at `at`, or the input's end.
#[inline(always)]
pub(crate) fn after_line_end(bytes: &[u8], mut at: usize, newline: u8) -> Option<usize> {
    loop {
        match bytes.get(at) {
            None => return Some(at),
            Some(&byte) if byte == newline => return Some(at + 1),
            Some(b'\r') => at += 1,
            Some(_) => return None,
        }
    }
}

/// Where the next JSON value starts, after the spaces and the punctuation of an array.
#[inline]
pub(crate) fn next_json_value(bytes: &[u8], from: usize) -> usize {
    let between = |byte: &&u8| byte.is_ascii_whitespace() || matches!(byte, b'[' | b']' | b',');
    from + bytes[from..].iter().take_while(between).count()
}

#[inline(always)]
fn closing_quote(row: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = position(row, at, [b'"'; 2])?;
        if row.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

#[inline(never)]
fn json_value(bytes: &[u8], from: usize, complete: bool) -> Result<Option<Frame>, BrokenJson> {
    let start = next_json_value(bytes, from);
    if start == bytes.len() {
        return Ok(None);
    }
    let mut json = Jiter::new(&bytes[start..]).with_allow_inf_nan();
    let (reached, error) = match json.next_skip() {
        Ok(()) => (start + json.current_index(), None),
        Err(error) => (start + error.index, Some(error)),
    };
    // Near the end of the buffer, an error may only be a truncated token. The longest is an escaped surrogate pair.
    let is_closed = error.is_none() && bytes[reached - 1] == b'}';
    if !complete && !is_closed && reached + 12 >= bytes.len() {
        return Ok(None);
    }
    match error {
        None => Ok(Some(Frame { record: start..reached, next: reached, unclosed_quote: false })),
        Some(error) => {
            let cause = if is_too_deep(&error) { too_deep() } else { error.error_type.to_string() };
            Err(BrokenJson { offset: reached.min(bytes.len()), cause })
        }
    }
}

pub(crate) fn is_too_deep(error: &JiterError) -> bool {
    matches!(error.error_type, JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const CSV: Framing = Framing::Rows { newline: b'\n', delimiter: b',' };

    fn records(framing: Framing, text: &[u8]) -> Vec<(String, bool)> {
        let show =
            |frame: Frame| (String::from_utf8_lossy(&text[frame.record]).into_owned(), frame.unclosed_quote);
        framing.records(text).map(show).collect()
    }

    #[test]
    fn a_quoted_field_spans_lines_but_a_stray_quote_costs_one_row() {
        let rows = records(CSV, b"a,\"x\n\"\"y\"\"\"\r\nb,5\" nail\nc,\"oops\nd,e\nf,\"g\"\nh,\"last");
        let expected = [
            ("a,\"x\n\"\"y\"\"\"", false),
            ("b,5\" nail", false),
            ("c,\"oops", true),
            ("d,e", false),
            ("f,\"g\"", false),
            ("h,\"last", true),
        ];
        assert_eq!(rows, expected.map(|(row, unclosed)| (row.to_owned(), unclosed)));
    }

    fn check_cuts(framing: Framing, text: &[u8]) -> Result<(), TestCaseError> {
        for read in 0..=text.len() {
            let Ok(cut) = framing.whole_records(&text[..read], false) else {
                return Err(TestCaseError::fail("broken"));
            };
            let in_two = [records(framing, &text[..cut]), records(framing, &text[cut..])].concat();
            prop_assert_eq!(in_two, records(framing, text));
        }
        Ok(())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1_000, rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn where_rows_are_cut_into_blocks_changes_nothing(text in "[a,\"\n\r]{0,24}") {
            check_cuts(CSV, text.as_bytes())?;
        }

        #[test]
        fn where_json_is_cut_into_blocks_changes_nothing(
            text in r#"\[((\{"a":(true|-1\.5e3|"é\\ud83d\\ude00\\"\]"|\[\{\}\])\}|12345),\n? ?){0,5}\{\}\]"#,
        ) {
            check_cuts(Framing::JsonArray, text.as_bytes())?;
        }
    }
}
