//! Infers an input's layout from its first bytes. File names are ignored, since they are often wrong.

use jiter::Jiter;

use super::csv::{DELIMITERS, detect_table};
use super::{DetectedLayout, SAMPLED_ROWS, Schema, Syntax, unsupported};
use crate::error::{ErrorKind, Result};
use crate::framing::{Framing, SHEET_ROW_END};
use crate::limits::{MAX_JSON_DEPTH, MAX_RECORD_BYTES, too_deep, too_long};
use crate::text::quote;
use crate::time::TimeParser;

/// Infers an input's layout from `head`, which is its start as UTF-8 with at least the whole first line.
pub fn detect(head: &[u8], schema: &Schema, times: &TimeParser) -> Result<DetectedLayout> {
    detect_text(head, schema, times).map_err(|message| ErrorKind::UnknownLayout.error(message))
}

fn detect_text(head: &[u8], schema: &Schema, times: &TimeParser) -> Result<DetectedLayout, String> {
    let (pattern, projection) = (schema.has_pattern(), &schema.projection);
    unsupported::check_is_text(head)?;
    if !pattern && head.trim_ascii_start().iter().take_while(|&&byte| byte == b'[').count() > MAX_JSON_DEPTH {
        return Err(too_deep());
    }
    let is_one_line = head.len() >= MAX_RECORD_BYTES && memchr::memchr2(b'\n', b'\r', head).is_none();
    if is_one_line && !head.trim_ascii_start().starts_with(b"[") {
        return Err(too_long("its first line is"));
    }
    // Some Windows programs end each line with two returns and a line feed.
    let count = |byte| memchr::memchr_iter(byte, head).count();
    let returns_only = count(b'\r') > 2 * count(b'\n');
    let lines = Framing::Lines(if returns_only { b'\r' } else { b'\n' });
    let (framing, syntax) = match json_framing(head, lines) {
        _ if pattern => (lines, Syntax::Pattern),
        // Treat an empty input as JSON, which has no header to check the projection against.
        _ if head.trim_ascii().is_empty() => (lines, Syntax::Json),
        Some(framing) => (framing, Syntax::Json),
        None => {
            unsupported::check_is_not_document(head)?;
            // The usual delimiters are inferred from the rows, which are right even if the `sep=` line is not.
            let stated = stated_delimiter(head)?.filter(|it| !DELIMITERS.contains(it));
            let delimiters = if stated.is_some() { stated.as_slice() } else { &DELIMITERS };
            return detect_table(head, lines.newline(), delimiters, projection, times);
        }
    };
    Ok(DetectedLayout::without_header(framing, syntax))
}

/// Infers the layout of a workbook's sheet, which has been converted to CSV.
pub(crate) fn detect_sheet(head: &[u8], schema: &Schema, times: &TimeParser) -> Result<DetectedLayout> {
    if head.is_empty() {
        return Ok(DetectedLayout::without_header(Framing::Lines(b'\n'), Syntax::Json));
    }
    detect_table(head, SHEET_ROW_END, b",", &schema.projection, times)
        .map_err(|message| ErrorKind::UnknownLayout.error(message))
}

/// The delimiter of a first line such as `sep=^`, which exports write for Excel.
fn stated_delimiter(head: &[u8]) -> Result<Option<u8>, String> {
    let line = head.split(|byte| b"\r\n".contains(byte)).next().and_then(|line| str::from_utf8(line).ok());
    let stated = line.and_then(|line| line.trim_matches('"').split_once('='));
    let Some((_, stated)) = stated.filter(|(name, _)| name.eq_ignore_ascii_case("sep")) else {
        return Ok(None);
    };
    let stated = if stated.trim().is_empty() { stated } else { stated.trim() };
    match stated.as_bytes() {
        [delimiter] => Ok(Some(*delimiter)),
        _ if stated.chars().count() == 1 => {
            Err(format!("its delimiter {} is not ASCII: export it with commas or tabs", quote(stated)))
        }
        _ => Ok(None),
    }
}

fn json_framing(head: &[u8], lines: Framing) -> Option<Framing> {
    let opens = |bytes: &[u8], first: u8, second: &[u8]| {
        let rest = bytes.trim_ascii_start().strip_prefix(&[first]);
        rest.is_some_and(|rest| rest.trim_ascii_start().first().is_none_or(|next| second.contains(next)))
    };
    if opens(head, b'[', b"{]") {
        return Some(Framing::JsonArray);
    }
    let sample =
        lines.records(head).map(|frame| head[frame.record].trim_ascii()).filter(|line| !line.is_empty());
    let sample: Vec<_> = sample.take(SAMPLED_ROWS).collect();
    if opens(head, b'{', b"\"}") {
        let mut json = Jiter::new(head.trim_ascii_start()).with_allow_inf_nan();
        let first_line = sample.first().map_or(0, |line| line.len());
        let spans_lines = json.next_skip().is_ok() && json.current_index() > first_line;
        return Some(if spans_lines || first_line == 1 { Framing::JsonValues } else { lines });
    }
    // A log may start with a banner, or in the middle of a record.
    let objects = sample.iter().filter(|line| opens(line, b'{', b"\"") && line.ends_with(b"}")).count();
    (objects > 0 && objects * 2 >= sample.len()).then_some(lines)
}
