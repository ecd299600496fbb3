//! Checks a table's columns against the fields that a rule names.

use tidewatch_formats::text::{list, quote};
use tidewatch_formats::{Columns, FieldId, Layout, Syntax};

use crate::error::{Error, Result};
use crate::watch::{EventSelector, Selection};

/// Refuses a table that can't give a single event.
pub(crate) fn check_table(name: &str, layout: &Layout, selection: &Selection) -> Result<()> {
    let Syntax::Delimited(columns) = &layout.syntax else { return Ok(()) };
    let lacking = |field| selection.lacking_column(layout, field);
    let of_event = |event: &EventSelector| lacking(event.deciding_field()).or_else(|| lacking(event.time));
    let lacking_by_event = selection.events.iter().map(of_event).collect::<Option<Vec<_>>>();
    match selection.key.and_then(lacking).or_else(|| lacking_by_event?.first().copied()) {
        Some(field) => Err(not_in_table(name, columns, selection, field)),
        None => Ok(()),
    }
}

/// The error for a `field` that the table `name` lacks. It lists the table's own fields.
pub(crate) fn not_in_table(name: &str, columns: &Columns, selection: &Selection, field: FieldId) -> Error {
    // With none of the named fields in it, the first line may well be a record.
    let may_show_header = selection.keep.is_none() || columns.by_field.iter().any(Option::is_some);
    let has = match &columns.header {
        Some(_) if !may_show_header => {
            "Its first line has none of the fields, and is not shown under --keep; a text log needs --pattern"
                .to_owned()
        }
        Some(header) if header.names.len() == 1 && header.names[0].contains(' ') => {
            format!("Its first line is {}; a text log needs --pattern", quote(&header.names[0]))
        }
        Some(header) => format!("Its fields are: {}", list(header.names.iter().map(|name| quote(name)))),
        None => format!("It has no header, and its columns are 1 to {}", columns.width),
    };
    Error::Usage(selection.not_a_field(field, name, &has))
}
