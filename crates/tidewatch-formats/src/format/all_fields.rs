//! Lists every field of a record, with no projection, for showing the user what an input holds.

use jiter::{Jiter, JiterResult, Peek};

use super::csv::Splitter;
use super::json::extended;
use super::{Layout, Schema, Syntax};
use crate::text::trim;
use crate::time::are_date_and_time;

const MAX_PATH_DEPTH: usize = 4;
const MAX_COLUMNS_SHOWN: usize = 500;

/// Calls `visit` with each record of a block, as pairs of a field's name (as a projection would write it) and value.
pub fn for_each_record(
    schema: &Schema,
    layout: &Layout,
    block: &[u8],
    mut visit: impl FnMut(&[(String, String)]),
) {
    let (mut splitter, mut fields) = (Splitter::default(), Vec::new());
    let names = match &layout.syntax {
        Syntax::Delimited(columns) => {
            (0..columns.width.min(MAX_COLUMNS_SHOWN)).map(|column| columns.name_of(column)).collect()
        }
        _ => Vec::new(),
    };
    for record in layout.framing.records(block).filter_map(|frame| str::from_utf8(&block[frame.record]).ok())
    {
        fields.clear();
        match &layout.syntax {
            Syntax::Json | Syntax::Indexed => fields = json_fields(record.as_bytes()),
            Syntax::Pattern => fields.extend(schema.pattern.iter().flat_map(|it| it.named_groups(record))),
            Syntax::Delimited(columns) if columns.is_header(record) => {}
            Syntax::Delimited(columns) => {
                splitter.split(record, columns.delimiter);
                fields.extend(
                    names.iter().cloned().zip(splitter.cells(record).map(|cell| trim(cell).to_owned())),
                );
                join_dates_and_times(&mut fields);
            }
        }
        if fields.iter().any(|(_, value)| !value.is_empty()) {
            visit(&fields);
        }
    }
}

/// Joins a date column and the time column after it into one field, such as `date+time`.
fn join_dates_and_times(fields: &mut Vec<(String, String)>) {
    while let Some(at) = fields.windows(2).position(|pair| are_date_and_time(&pair[0].1, &pair[1].1)) {
        let ((name, clock), date) = (fields.remove(at + 1), &mut fields[at]);
        *date = (format!("{}+{name}", date.0), format!("{} {clock}", date.1));
    }
}

/// A JSON object's dotted paths and their values. An array's value is its JSON. Empty if `record` is no object.
pub fn json_fields(record: &[u8]) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    match walk(&mut Jiter::new(record).with_allow_inf_nan(), "", 1, &mut fields) {
        Ok(()) => fields,
        Err(_) => Vec::new(),
    }
}

fn walk(json: &mut Jiter, path: &str, depth: usize, fields: &mut Vec<(String, String)>) -> JiterResult<()> {
    let mut key = json.next_object()?;
    while let Some(name) = key.map(|name| format!("{path}{name}")) {
        match json.peek()? {
            Peek::String => fields.push((name, trim(json.known_str()?).to_owned())),
            Peek::Null => json.known_null().map(|()| fields.push((name, String::new())))?,
            other => {
                let start = json.current_index();
                json.known_skip(other)?;
                let raw = String::from_utf8_lossy(json.slice_to_current(start));
                match extended::unwrap(&raw) {
                    None if other == Peek::Object && depth < MAX_PATH_DEPTH => {
                        let mut inside = Jiter::new(raw.as_bytes()).with_allow_inf_nan();
                        walk(&mut inside, &format!("{name}."), depth + 1, fields)?;
                    }
                    unwrapped => fields.push((name, unwrapped.unwrap_or_else(|| raw.into_owned()))),
                }
            }
        }
        key = json.next_key()?;
    }
    Ok(())
}
