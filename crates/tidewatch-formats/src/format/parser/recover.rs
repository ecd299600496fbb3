//! A best guess at the fields of a refused record, such as one that is not UTF-8, is truncated or has surplus cells.

use memchr::memmem;

use super::Parser;
use crate::format::slots::Status;
use crate::format::{Layout, Parsed, Row, Syntax, Value};
use crate::framing::{Framing, next_json_value};
use crate::limits::MAX_RECORD_BYTES;
use crate::projection::{FieldId, FieldUse};
use crate::text::trim;

impl Parser {
    /// Shows `visit` what can be read of the record or, if the projection names an array, of each of its items. `metadata` is as
    /// for [`parse`](Self::parse).
    #[cold]
    pub fn recover(
        &mut self,
        layout: &Layout,
        record: &[u8],
        metadata: &[(FieldId, String)],
        mut visit: impl FnMut(Row),
    ) {
        let record = &record[..record.len().min(MAX_RECORD_BYTES)];
        let projection = &self.schema.projection;
        let items =
            projection.each.map(|each| items_in(record, &projection.fields[each].name)).unwrap_or_default();
        let of_record = self.recover_fields(layout, record);
        for item in items.iter().map(Some).chain(items.is_empty().then_some(None)) {
            let of_item = item.map(|item| self.recover_fields(layout, item)).unwrap_or_default();
            self.slots.clear();
            self.slots.begin();
            of_record
                .iter()
                .chain(&of_item)
                .chain(metadata)
                .for_each(|(field, value)| self.slots.replace(*field, value));
            self.slots.finish(0..0, Status::Valid);
            self.batch(layout, &[], 0, "").rows().for_each(&mut visit);
        }
    }

    fn recover_fields(&mut self, layout: &Layout, record: &[u8]) -> Vec<(FieldId, String)> {
        let count = self.slots.fields;
        let recover = |field: FieldId| {
            let is_read = self.schema.projection.fields[field].usage != FieldUse::Passthrough;
            Some((field, is_read.then(|| self.recover_field(layout, record, field))??))
        };
        (0..count).filter_map(recover).collect()
    }

    fn recover_field(&mut self, layout: &Layout, record: &[u8], field: FieldId) -> Option<String> {
        let record = String::from_utf8_lossy(record);
        let parsed = self.with_row(layout, &record, |row| match (row.parsed(), row.get(field)) {
            (Parsed::Record, Value::Text(text)) if row.holds(field) => Ok(Some(text.to_owned())),
            (Parsed::Unreadable(_), _) => Err(()),
            _ => Ok(None),
        });
        let text = match (parsed?, &layout.syntax) {
            (Ok(value), _) => return value,
            (Err(()), Syntax::Delimited(columns)) => {
                self.table.splitter.cell(&record, columns.by_field[field]?)?
            }
            (Err(()), _) => str::from_utf8(self.json_finder(field).find(record.as_bytes())?).ok()?,
        };
        Some(trim(text).to_owned())
    }
}

/// The items of the arrays that have the last name of `path`, as far as they can be told apart. The last may be cut off.
fn items_in<'a>(record: &'a [u8], path: &str) -> Vec<&'a [u8]> {
    let name = serde_json::Value::from(path.trim().rsplit('.').next().unwrap_or_default()).to_string();
    let (mut items, mut at) = (Vec::new(), 0);
    while let Some(found) = memmem::find(&record[at..], name.as_bytes()) {
        at += found + name.len();
        let value = record[at..].trim_ascii_start().strip_prefix(b":").map(<[u8]>::trim_ascii_start);
        let Some(array) = value.and_then(|value| value.strip_prefix(b"[")) else { continue };
        at = record.len() - array.len();
        while !record[at..].trim_ascii_start().starts_with(b"]") {
            let Ok(Some(frame)) = Framing::JsonArray.frame(record, at, true) else {
                items.push(&record[next_json_value(record, at)..]);
                return items;
            };
            at = frame.next;
            items.push(&record[frame.record]);
        }
    }
    items
}
