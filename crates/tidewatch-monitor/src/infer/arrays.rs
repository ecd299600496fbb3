//! Finds the JSON arrays whose items may be the records, and lists an item's fields as `--each` would see them.

use std::cmp::Reverse;

use serde_json::value::RawValue;
use tidewatch_formats::json_fields;
use tidewatch_formats::text::Caseless;

use super::column::{Column, can_be_typed};

type Field = (String, String);

/// The paths of the arrays of objects that many of the `rows` have, the most frequent first.
pub(super) fn paths(columns: &[Column], rows: usize) -> Vec<&str> {
    let holds_objects =
        |text: &str| text.strip_prefix('[').is_some_and(|it| it.trim_start().starts_with('{'));
    let rows_of = |column: &Column| {
        column.values.iter().filter(|it| holds_objects(&it.0)).map(|it| it.1).sum::<usize>()
    };
    let mut arrays = Vec::from_iter(columns.iter().filter(|it| can_be_typed(it) && rows_of(it) * 2 >= rows));
    arrays.sort_by_key(|it| Reverse(rows_of(it)));
    arrays.into_iter().map(|it| it.name.as_str()).collect()
}

/// Calls `visit` with the fields of each item at `path`, or with the record's if it has no such array. An item's own
/// fields come first, and `visit` is told how many they are.
pub(super) fn for_each_item(record: &[Field], path: Option<&str>, visit: &mut dyn FnMut(&[Field], usize)) {
    match path {
        Some(path) => descend(record, 0, path, visit),
        None => visit(record, 0),
    }
}

fn descend(fields: &[Field], of_item: usize, path: &str, visit: &mut dyn FnMut(&[Field], usize)) {
    let array = fields.iter().find_map(|(name, value)| {
        let (head, rest) = path.split_at_checked(name.len()).filter(|_| value.starts_with('['))?;
        let rest = if rest.is_empty() { None } else { Some(rest.strip_prefix('.')?) };
        let items =
            Caseless::new(head).matches(name).then(|| serde_json::from_str::<Vec<&RawValue>>(value).ok())?;
        Some((name, items?, rest))
    });
    let Some((array, items, rest)) = array else { return visit(fields, of_item) };
    for item in items {
        let mut own = json_fields(item.get().as_bytes());
        let of_item = own.len();
        let is_visible = |(name, _): &&Field| name != array && !own.iter().any(|it| it.0 == *name);
        let of_holder =
            Vec::from_iter(fields.iter().filter(is_visible).filter(|it| !it.1.starts_with('[')).cloned());
        own.extend(of_holder);
        match rest {
            Some(rest) => descend(&own, of_item, rest, visit),
            None => visit(&own, of_item),
        }
    }
}
