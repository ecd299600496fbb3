//! Writes one cell of a CSV row, so that a spreadsheet neither splits it nor runs it.

use std::borrow::Cow;

const NEEDS_QUOTES: u8 = 1;
const MAY_START_CELL: u8 = 2;

/// What each byte means for the cell that it is in.
const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    (classes[b',' as usize], classes[b'"' as usize]) = (NEEDS_QUOTES, NEEDS_QUOTES);
    (classes[b';' as usize], classes[b'\t' as usize]) = (MAY_START_CELL, MAY_START_CELL);
    classes[b'\r' as usize] = NEEDS_QUOTES | MAY_START_CELL;
    classes[b'\n' as usize] = NEEDS_QUOTES | MAY_START_CELL;
    classes
};

/// Appends `text` as a cell, in quotes if it needs them.
#[inline]
pub fn push_cell(out: &mut Vec<u8>, text: &str) {
    let classes = text.bytes().fold(0, |classes, byte| classes | CLASSES[usize::from(byte)]);
    let is_harmless = text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '{');
    let text = if is_harmless && classes & MAY_START_CELL == 0 { text.into() } else { as_text(text.into()) };
    if classes & NEEDS_QUOTES == 0 { out.extend_from_slice(text.as_bytes()) } else { push_quoted(out, &text) }
}

fn push_quoted(out: &mut Vec<u8>, text: &str) {
    // The room is filled with quotes, so one is doubled by stepping over the next.
    let start = out.len();
    out.resize(start + 2 * text.len() + 2, b'"');
    let (room, mut at) = (&mut out[start..], 1);
    for byte in text.bytes() {
        room[at] = byte;
        at += 1 + usize::from(byte == b'"');
    }
    out.truncate(start + at + 1);
}

/// Guards against CSV injection, by putting a `'` wherever a spreadsheet would start a formula.
fn as_text(cell: Cow<str>) -> Cow<str> {
    let cell = if is_formula(&cell) { format!("'{cell}").into() } else { cell };
    // In a locale with another delimiter, a spreadsheet ignores our quotes and starts a cell after each of these.
    let breaks = [';', '\t', '\r', '\n'];
    if !cell.contains(breaks) {
        return cell;
    }
    // A formula needs one of these to call anything, so a line such as `- milk` can stay as it is.
    let may_call = cell.contains(['(', '|']);
    let runs = |piece: &str| {
        piece.trim_start().starts_with('=') || may_call && is_formula(piece.trim_end_matches(breaks))
    };
    cell.split_inclusive(breaks).flat_map(|piece| [if runs(piece) { "'" } else { "" }, piece]).collect()
}

/// Whether a spreadsheet would take the text for a formula. A negative number is harmless, and should stay a number.
fn is_formula(text: &str) -> bool {
    let is_number =
        || text.ends_with(|last: char| last.is_ascii_digit()) && text.replace(',', "").parse::<f64>().is_ok();
    text.trim_start().starts_with(['=', '+', '-', '@']) && !(text.starts_with('-') && is_number())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_text_is_guarded_and_then_quoted_as_the_csv_crate_does() {
        let pieces = ["", "a", "{", "1", "-", "=", " ", "\"", ",", ";", "\t", "\r", "\n", "(", "é"];
        for number in 0..pieces.len().pow(4) {
            let text = String::from_iter(
                (0..4).map(|place| pieces[number / pieces.len().pow(place) % pieces.len()]),
            );
            let (mut ours, mut theirs) = (b"x,".to_vec(), csv::Writer::from_writer(Vec::new()));
            push_cell(&mut ours, &text);
            ours.push(b'\n');
            theirs.write_record(["x", &as_text(text.as_str().into())]).unwrap();
            assert_eq!(ours, theirs.into_inner().unwrap(), "{text:?}");
        }
    }
}
