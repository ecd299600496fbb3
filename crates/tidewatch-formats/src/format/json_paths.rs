//! The selected fields as a tree of JSON member names.

use crate::error::{Error, Result};
use crate::projection::{FieldId, Projection};
use crate::text::{Caseless, quote};

/// A path with n dots can be read in 2ⁿ ways.
const MOST_DOTS: usize = 12;

/// The members wanted from one object. `a.b` is both the member `a.b` and the member `b` of `a`, because logs
/// have both.
#[derive(Default)]
pub(super) struct Level(pub(super) Vec<Member>);

pub(super) struct Member {
    pub(super) name: String,
    pub(super) loose: Caseless,
    /// The field that this member is, if any.
    pub(super) field: Option<FieldId>,
    pub(super) inside: Level,
}

impl Level {
    pub(super) fn of(projection: &Projection) -> Result<Self> {
        let mut root = Self::default();
        for (id, field) in projection.fields.iter().enumerate() {
            if field.name.matches('.').count() > MOST_DOTS {
                let (option, name) = (field.option, quote(&field.name));
                return Err(Error::invalid_option(format!("{option} {name} has more than {MOST_DOTS} dots")));
            }
            root.add(&field.name, id);
        }
        Ok(root)
    }

    fn add(&mut self, path: &str, field: FieldId) {
        self.member(path).field = Some(field);
        for (dot, _) in path.match_indices('.') {
            self.member(&path[..dot]).inside.add(&path[dot + 1..], field);
        }
    }

    fn member(&mut self, name: &str) -> &mut Member {
        let index = self.0.iter().position(|member| member.name == name).unwrap_or_else(|| {
            self.0.push(Member {
                name: name.to_owned(),
                loose: Caseless::new(name),
                field: None,
                inside: Self::default(),
            });
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}
