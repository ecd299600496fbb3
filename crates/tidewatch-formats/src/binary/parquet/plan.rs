//! Chooses the columns to read for a projection.

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;

use crate::format::{Layout, PathTree, Schema};
use crate::projection::FieldId;

/// A column to read. The default is the root, whose members are a row's.
#[derive(Clone, Default)]
pub(super) struct PlannedColumn {
    /// The index of a top-level column, and then of a member of each struct.
    pub(super) path: Vec<usize>,
    pub(super) field: Option<FieldId>,
    /// Whether the field may be given as a number.
    pub(super) is_instant: bool,
}

pub(super) struct Plan {
    /// The fields that are not members of the record's text.
    pub(super) beside_record: Vec<PlannedColumn>,
    /// All of the row's columns, which make up the record's text, or none if only some fields are kept.
    pub(super) in_record: Vec<PlannedColumn>,
    /// The number of fields, if the blocks have an index. Otherwise they are JSON Lines.
    pub(super) indexed_fields: Option<usize>,
}

impl Plan {
    pub(super) fn json_lines(root: &Type) -> Self {
        let column = |index| PlannedColumn { path: vec![index], ..PlannedColumn::default() };
        Self {
            beside_record: Vec::new(),
            in_record: (0..root.get_fields().len()).map(column).collect(),
            indexed_fields: None,
        }
    }

    /// `layout` has the fields from folder names. With `reads_timestamps`, instants may be given as numbers.
    pub(super) fn new(root: &Type, schema: &Schema, layout: &Layout, reads_timestamps: bool) -> Self {
        let (projection, mut plan) = (&schema.projection, Self::json_lines(root));
        let mut paths = vec![None; projection.fields.len()];
        if projection.each.is_some() || locate(root, &schema.json_paths, &[], &mut paths).is_none() {
            return plan;
        }
        // The message for a field that no record has lists those that they do have.
        let is_lacking = |field: FieldId| {
            paths[field].is_none()
                && !layout.has_folder_field(field)
                && projection.fields[field].inputs.is_none()
        };
        if projection.keep.is_some() && !projection.needs_whole_records && !(0..paths.len()).any(is_lacking) {
            plan.in_record.clear();
        }
        plan.indexed_fields = Some(paths.len());
        for (field, path) in paths.into_iter().enumerate().filter_map(|(field, path)| Some((field, path?))) {
            let is_instant = reads_timestamps && projection.instant_fields.contains(&field);
            let column = PlannedColumn { path, field: Some(field), is_instant };
            match plan.in_record.get_mut(column.path[0]).filter(|it| it.path == column.path) {
                Some(member) => *member = column,
                None => plan.beside_record.push(column),
            }
        }
        plan
    }
}

/// Finds the path of each field of `tree` in `group`, which is at `at`. `None` if only the rows can show where one is:
/// if it is in a list or a map, or if several names match.
fn locate(group: &Type, tree: &PathTree, at: &[usize], paths: &mut [Option<Vec<usize>>]) -> Option<()> {
    for (index, column) in group.get_fields().iter().enumerate() {
        let mut members = tree.0.iter().filter(|member| member.match_name(column.name()).is_some());
        let Some(member) = members.next() else { continue };
        let path = [at, &[index]].concat();
        let is_readable = at.is_empty() || is_flat(column);
        let is_first =
            member.field.is_none_or(|field| is_readable && paths[field].replace(path.clone()).is_none());
        if members.next().is_some() || !is_first {
            return None;
        }
        if !member.children.0.is_empty() && (column.is_group() || is_repeated(column)) {
            is_struct(column).then(|| locate(column, &member.children, &path, paths))??;
        }
    }
    Some(())
}

fn is_repeated(column: &Type) -> bool {
    column.get_basic_info().repetition() == Repetition::REPEATED
}

fn is_struct(column: &Type) -> bool {
    let is_plain = column.get_basic_info().converted_type() == ConvertedType::NONE;
    column.is_group() && is_plain && !is_repeated(column) && !column.get_fields().is_empty()
}

/// Whether it holds no list or map, so that each of its leaves has one value or null for each row.
pub(super) fn is_flat(column: &Type) -> bool {
    match column.is_primitive() {
        true => !is_repeated(column),
        false => is_struct(column) && column.get_fields().iter().all(|member| is_flat(member)),
    }
}
