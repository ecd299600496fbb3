//! The projected fields as a tree of JSON member names.

use crate::error::{Error, Result};
use crate::projection::{FieldId, Projection};
use crate::text::Caseless;

/// A path with n dots can be read in 2ⁿ ways.
const MAX_DOTS: usize = 12;

/// The members wanted from one object. The field `a.b` matches both the member `a.b` and the member `b` of `a`, because
/// logs have both.
#[derive(Default)]
pub(crate) struct PathTree(pub(crate) Vec<Member>);

pub(crate) struct Member {
    name: String,
    caseless: Caseless,
    /// The item that it names in an array, if its name is a number.
    pub(super) index: Option<usize>,
    /// The field that this member is, if any.
    pub(crate) field: Option<FieldId>,
    pub(crate) children: PathTree,
}

/// How well a member's name matches a field's. The better match wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NameMatch {
    #[default]
    None,
    Caseless,
    Exact,
}

impl Member {
    #[inline]
    pub(crate) fn match_name(&self, name: &str) -> Option<NameMatch> {
        if self.name == name {
            Some(NameMatch::Exact)
        } else {
            self.caseless.matches(name).then_some(NameMatch::Caseless)
        }
    }
}

impl PathTree {
    pub(crate) fn of(projection: &Projection) -> Result<Self> {
        let mut root = Self::default();
        for (id, field) in projection.fields.iter().enumerate() {
            if field.inputs.is_some() {
                root.member(&field.name).field = Some(id);
                continue;
            }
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
            self.0.push(Member {
                name: name.to_owned(),
                caseless,
                index: name.parse().ok(),
                field: None,
                children,
            });
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}
