//! The projected fields as a tree of JSON member names.

use crate::error::{Error, Result};
use crate::projection::{FieldId, Projection};
use crate::text::Caseless;

/// A path with n dots can be read in 2ⁿ ways.
const MAX_DOTS: usize = 12;

/// The members wanted from one object. The field `a.b` matches both the member `a.b` and the member `b` of `a`, because
/// logs have both.
#[derive(Default)]
pub(crate) struct PathTree(pub(super) Vec<Member>);

pub(super) struct Member {
    pub(super) name: String,
    pub(super) caseless: Caseless,
    /// The field that this member is, if any.
    pub(super) field: Option<FieldId>,
    pub(super) children: PathTree,
}

impl PathTree {
    pub(crate) fn of(projection: &Projection) -> Result<Self> {
        let mut root = Self::default();
        for (id, field) in projection.fields.iter().enumerate() {
            if field.name.matches('.').count() > MAX_DOTS {
                let problem = format!("has more than {MAX_DOTS} dots");
                return Err(Error::invalid_option(field.option, &field.name, problem));
            }
            root.add(&field.name, id);
        }
        Ok(root)
    }

    fn add(&mut self, path: &str, field: FieldId) {
        self.member(path).field = Some(field);
        for (dot, _) in path.match_indices('.') {
            self.member(&path[..dot]).children.add(&path[dot + 1..], field);
        }
    }

    fn member(&mut self, name: &str) -> &mut Member {
        let index = self.0.iter().position(|member| member.name == name).unwrap_or_else(|| {
            let (caseless, children) = (Caseless::new(name), Self::default());
            self.0.push(Member { name: name.to_owned(), caseless, field: None, children });
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}
