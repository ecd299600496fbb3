//! Delimited tables: CSV, TSV and their like.
//!
//! `detect` infers the delimiter and header, and [`Columns`] maps cells to fields. `rows` reads usual rows, and has
//! `split` split any other into its cells.

mod detect;
mod rows;
mod split;

use std::collections::HashSet;

use super::kept::KeptMember;
use crate::projection::{FieldId, FieldUse, Projection};
use crate::text::{Caseless, quote, trim};

pub(crate) use detect::resembles_records;
pub(super) use detect::{DELIMITERS, detect_table};
pub(super) use rows::RowReader;
pub(super) use split::{Splitter, peek_cell};

/// Maps a table's columns to the projected fields.
pub struct Columns {
    pub(super) delimiter: u8,
    /// `None` if the table has no header.
    pub header: Option<Header>,
    /// The number of columns.
    pub width: usize,
    /// Each field's column, from 0. `None` if this table lacks the field.
    pub by_field: Vec<Option<usize>>,
    /// For each field such as `date+time`, the column of its time of day.
    pub(super) time_columns: Vec<(FieldId, usize)>,
    /// The fewest cells that a row needs to have every required field.
    needed: usize,
    /// The members that are written for a row.
    pub(super) kept: Vec<KeptMember>,
    /// Whether those are all its cells, which then follow the fields in its slots.
    keeps_cells: bool,
}

/// A table's header row.
pub struct Header {
    row: String,
    /// The columns' names, as written.
    pub names: Vec<String>,
    /// The names for JSON output, where each must be unique and not empty.
    pub(super) labels: Vec<String>,
    /// Whether no name is repeated, which saves a wide table a search for each.
    is_unique: bool,
}

impl Header {
    pub(super) fn new(row: &str, names: Vec<String>) -> Self {
        let mut used = HashSet::new();
        let label = |(column, name): (usize, &String)| {
            let mut label = trim(name).to_owned();
            if label.is_empty() {
                label = (column + 1).to_string();
            }
            while !used.insert(label.clone()) {
                label = format!("{label}_{}", column + 1);
            }
            label
        };
        let labels = Vec::from_iter(names.iter().enumerate().map(label));
        let is_unique =
            names.iter().zip(&labels).all(|(name, label)| trim(name).is_empty() || trim(name) == label);
        Self { row: row.to_owned(), labels, names, is_unique }
    }
}

/// The column, from 0, of a field that is named by its number, such as `3`.
pub(super) fn column_number(field: &str) -> Option<usize> {
    field.trim().parse::<usize>().ok()?.checked_sub(1)
}

/// The columns named `field`. Exact matches win over trimmed ones, and those over caseless ones.
pub(super) fn columns_named(names: &[String], field: &str) -> Vec<usize> {
    let find =
        |is_it: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&it| is_it(&names[it])).collect::<Vec<_>>();
    let loose = Caseless::new(field);
    let tests: [&dyn Fn(&str) -> bool; 3] =
        [&|name| name == field, &|name| trim(name) == trim(field), &|name| loose.matches(name)];
    tests.into_iter().map(find).find(|columns| !columns.is_empty()).unwrap_or_default()
}

impl Columns {
    pub(super) fn new(
        delimiter: u8,
        header: Option<Header>,
        width: usize,
        projection: &Projection,
    ) -> Result<Self, String> {
        let names = header.as_ref().map_or(&[][..], |header| &header.names);
        let (mut by_field, mut time_columns, mut needed) = (Vec::new(), Vec::new(), 0);
        for (id, field) in projection.fields.iter().enumerate() {
            let find = |name: &str| match columns_named(names, name)[..] {
                [] => Ok(column_number(name).filter(|&column| column < width)),
                [column] => Ok(Some(column)),
                [first, second, ..] => {
                    let choices = format!("column {} or column {}", first + 1, second + 1);
                    Err(format!(
                        "{} {} could be {choices}: rename one, or in a command give its number",
                        field.option,
                        quote(name)
                    ))
                }
            };
            let (column, clock) = match (find(&field.name)?, field.name.split_once('+')) {
                (None, Some((date, clock))) if projection.time_fields.contains(&id) => {
                    find(date)?.zip(find(clock)?).unzip()
                }
                (column, _) => (column, None),
            };
            if field.usage == FieldUse::Required {
                needed = needed.max(column.max(clock).map_or(0, |column| column + 1));
            }
            by_field.push(column);
            time_columns.extend(clock.map(|clock| (id, clock)));
        }
        let (kept, keeps_cells) = (Vec::new(), projection.keep.is_none());
        let columns = Self { delimiter, header, width, by_field, time_columns, needed, kept, keeps_cells };
        Ok(Self { kept: columns.kept_members(projection), ..columns })
    }

    fn kept_members(&self, projection: &Projection) -> Vec<KeptMember> {
        let under_header = |column: usize, slot| {
            let names = self.header.as_ref().and_then(|it| it.names.get(column).zip(it.labels.get(column)));
            let label = names.map_or_else(|| (column + 1).to_string(), |(_, label)| label.clone());
            let mut member = KeptMember::new(&label, slot);
            member.is_optional = names.is_none_or(|(name, _)| trim(name).is_empty());
            member
        };
        let Some(keep) = &projection.keep else {
            return (0..self.width)
                .map(|column| under_header(column, self.by_field.len() + column))
                .collect();
        };
        let member = |&field: &FieldId| {
            let (name, column) = (trim(&projection.fields[field].name), self.by_field[field]?);
            let has_own_label = self.header.is_none() || column_number(name) != Some(column);
            Some(if has_own_label { KeptMember::new(name, field) } else { under_header(column, field) })
        };
        keep.iter().filter_map(member).collect()
    }

    /// The field name that selects this column.
    pub(super) fn name_of(&self, column: usize) -> String {
        let header = self.header.as_ref();
        let names = header.map_or(&[][..], |header| &header.names);
        // Fall back on the number if the name is missing, repeated, or holds a character that reads as an operator.
        let is_usable = |name: &&str| {
            !name.is_empty()
                && !name.contains(|it: char| it.is_control() || "=~+".contains(it))
                && !name.ends_with(['!', '<', '>'])
                && column_number(name).is_none()
                && (header.is_some_and(|it| it.is_unique) || columns_named(names, name).len() == 1)
        };
        let name = names.get(column).map(|name| trim(name)).filter(is_usable);
        name.map_or_else(|| (column + 1).to_string(), str::to_owned)
    }

    /// Whether these cells are a second header with the fields in other columns, as in concatenated exports.
    pub(super) fn is_reordered_header(&self, cells: &[String]) -> bool {
        let Some(header) = &self.header else { return false };
        let columns = self.by_field.iter().flatten();
        let places = columns.map(|&column| (column, columns_named(cells, &header.names[column])));
        let found = Vec::from_iter(places.filter(|(_, places)| !places.is_empty()));
        found.len() >= 2 && found.iter().any(|(column, places)| !places.contains(column))
    }

    /// Whether the row repeats the header, as in concatenated files.
    #[inline]
    pub(super) fn is_header(&self, row: &str) -> bool {
        self.header.as_ref().is_some_and(|header| header.row == row)
    }
}
