//! All the fields of a record, for showing what an input holds when the options don't say or don't fit.

use jiter::{Jiter, JiterResult, Peek};

use super::columns::{column_number, columns_named};
use super::delimited::Splitter;
use super::{Formats, Layout, Syntax};
use crate::text::trim;

const DEEPEST_PATH: usize = 4;

/// Gives `visit` each record of a block as its fields' names, as an option would write them, and their values.
pub(crate) fn for_each_record(
    formats: &Formats,
    layout: &Layout,
    block: &[u8],
    mut visit: impl FnMut(&[(String, String)]),
) {
    let (mut splitter, mut fields) = (Splitter::default(), Vec::new());
    let names = match &layout.syntax {
        Syntax::Delimited(columns) => {
            column_names(columns.header.as_ref().map_or(&[], |it| &it.names), columns.width)
        }
        _ => Vec::new(),
    };
    for record in layout.framing.records(block).filter_map(|frame| str::from_utf8(&block[frame.record]).ok())
    {
        fields.clear();
        match &layout.syntax {
            Syntax::Json => fields = json_fields(record.as_bytes()),
            Syntax::Pattern => fields.extend(formats.pattern.iter().flat_map(|it| it.named_groups(record))),
            Syntax::Delimited(columns) if columns.is_header(record) => {}
            Syntax::Delimited(columns) => {
                splitter.split(record, columns.delimiter);
                fields.extend(
                    names.iter().cloned().zip(splitter.cells(record).map(|cell| trim(cell).to_owned())),
                );
            }
        }
        if fields.iter().any(|(_, value)| !value.is_empty()) {
            visit(&fields);
        }
    }
}

/// A column goes by its number if its name is missing, repeated, or could not be written in a condition.
fn column_names(header: &[String], width: usize) -> Vec<String> {
    const MOST_NAMED: usize = 500;
    let is_usable = |name: &&str| {
        !name.is_empty()
            && !name.contains(['=', '~'])
            && !name.ends_with(['!', '<', '>'])
            && column_number(name).is_none()
            && columns_named(header, name).len() == 1
    };
    let name = |column: usize| header.get(column).map(|name| trim(name)).filter(is_usable).map(str::to_owned);
    (0..width.min(MOST_NAMED))
        .map(|column| name(column).unwrap_or_else(|| (column + 1).to_string()))
        .collect()
}

/// A JSON object's dotted paths and their values; none if it is not one. An array's value is its JSON.
pub(crate) fn json_fields(record: &[u8]) -> Vec<(String, String)> {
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
            Peek::Object if depth < DEEPEST_PATH => walk(json, &format!("{name}."), depth + 1, fields)?,
            Peek::String => fields.push((name, trim(json.known_str()?).to_owned())),
            Peek::Null => json.known_null().map(|()| fields.push((name, String::new())))?,
            other => {
                let start = json.current_index();
                json.known_skip(other)?;
                fields.push((name, String::from_utf8_lossy(json.slice_to_current(start)).into_owned()));
            }
        }
        key = json.next_key()?;
    }
    Ok(())
}
