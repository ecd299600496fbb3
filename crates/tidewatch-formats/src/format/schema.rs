//! A projection in the form that the parsers read it in.

use std::sync::Arc;

use super::csv::column_number;
use super::json::PathTree;
use super::kept::KeptMember;
use super::pattern::Pattern;
use super::{Computation, Layout, Syntax};
use crate::error::Result;
use crate::projection::{FieldId, Projection, Revision};
use crate::text::trim;

/// A projection, compiled for each format. Threads share it, and each makes its own [`Parser`](super::Parser).
pub struct Schema {
    /// The fields to take from each record.
    pub projection: Projection,
    /// Which release's rules to read by.
    pub revision: Revision,
    pub(crate) json_paths: PathTree,
    /// The members that are written for a JSON record. `None` keeps it whole.
    pub(super) json_kept: Option<Vec<KeptMember>>,
    pub(super) pattern: Option<Pattern>,
    /// By field. It ends with the last computed one.
    computations: Vec<Option<Arc<dyn Computation>>>,
    pub(super) keeps_computed_fields: bool,
}

impl Schema {
    /// With a `pattern`, each line of text is a record whose fields are that regular expression's groups.
    pub fn new(projection: Projection, pattern: Option<&str>, revision: Revision) -> Result<Self> {
        let kept = |&field: &FieldId| KeptMember::new(trim(&projection.fields[field].name), field);
        Ok(Self {
            revision,
            json_kept: projection.keep.as_ref().map(|keep| keep.iter().map(kept).collect()),
            json_paths: PathTree::of(&projection)?,
            pattern: pattern.map(|pattern| Pattern::new(pattern, &projection)).transpose()?,
            computations: Vec::new(),
            keeps_computed_fields: projection
                .keep
                .iter()
                .flatten()
                .any(|&it| projection.fields[it].inputs.is_some()),
            projection,
        })
    }

    /// Says how a field that has [`inputs`](crate::Field::inputs) is computed.
    pub fn compute(&mut self, field: FieldId, computation: Arc<dyn Computation>) {
        self.computations.resize(self.computations.len().max(field + 1), None);
        self.computations[field] = Some(computation);
    }

    #[inline]
    pub(super) fn computation(&self, field: FieldId) -> Option<&dyn Computation> {
        self.computations.get(field)?.as_deref()
    }

    /// Whether text is read by a regular expression.
    #[inline]
    pub fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// The member names that [`Row::write_json`](super::Row::write_json) will write, if the projection or the layout fixes them in advance.
    pub fn kept_names(&self, layout: Option<&Layout>) -> Option<Vec<String>> {
        match (&self.projection.keep, layout.map(|it| &it.syntax), &self.pattern) {
            (Some(keep), ..) => {
                let names = keep.iter().map(|&field| trim(&self.projection.fields[field].name));
                // A column that is given by number goes under its header's name.
                names.map(|name| column_number(name).is_none().then(|| name.to_owned())).collect()
            }
            (None, Some(Syntax::Delimited(columns)), _) => Some(columns.header.as_ref()?.labels.clone()),
            (None, _, pattern) => {
                Some(pattern.as_ref()?.kept.iter().map(|member| member.name.clone()).collect())
            }
        }
    }
}
