//! Finds the items of the array that a projection's `each` names, with the fields of the objects that hold them.

use jiter::Jiter;

use super::full::{FullParser, Span, skip_value};
use crate::format::Schema;
use crate::format::slots::{Kind, Slot};
use crate::projection::FieldId;
use crate::text::Caseless;

/// Calls `visit` with each item's range in `record`, and with the fields that the objects around it have. Returns false, after
/// no call, if the record is invalid or has nothing at that path.
pub(crate) fn for_each_item(
    record: &str,
    schema: &Schema,
    each: FieldId,
    visit: &mut dyn FnMut(Span, &[Slot]),
) -> bool {
    let mut of_holders = vec![Slot::MISSING; schema.projection.fields.len()];
    // An item counts as having the array, so that the caller can tell that the path was found.
    of_holders[each] = Slot::new(Kind::Null, 0..0);
    let mut search = Search { record, schema, parser: FullParser::default(), visit };
    search.in_holder(0..record.len(), schema.projection.fields[each].name.trim(), &of_holders)
}

/// Gives each field that is missing from `inner` the value that it has in `outer`.
pub(super) fn fill_missing(inner: &mut [Slot], outer: &[Slot]) {
    for (inner, outer) in inner.iter_mut().zip(outer).filter(|(inner, _)| **inner == Slot::MISSING) {
        *inner = *outer;
    }
}

struct Search<'a> {
    record: &'a str,
    schema: &'a Schema,
    parser: FullParser,
    visit: &'a mut dyn FnMut(Span, &[Slot]),
}

impl Search<'_> {
    /// Visits the items at `path` in the object at `holder`. Returns whether it has that path.
    fn in_holder(&mut self, holder: Span, path: &str, of_outer: &[Slot]) -> bool {
        let mut fields = vec![Slot::MISSING; of_outer.len()];
        if self.parser.read(&self.record[..holder.end], holder.start, self.schema, &mut fields).is_err() {
            return false;
        }
        fill_missing(&mut fields, of_outer);
        // As in any path, a member's own name may have dots.
        let ends = [path.len()].into_iter().chain(path.match_indices('.').map(|(dot, _)| dot));
        let mut found =
            ends.filter_map(|end| Some((self.member(&holder, &path[..end])?, path.get(end + 1..))));
        let Some((value, rest)) = found.next() else { return false };
        let items = match self.record.as_bytes()[value.start] {
            b'[' => self.items(&value).unwrap_or_default(),
            b'{' if let Some(rest) = rest => return self.in_holder(value, rest, &fields),
            // Converters from XML write a list of one as its item.
            b'{' => vec![value],
            _ => return false,
        };
        for item in items {
            if !rest.is_some_and(|rest| self.in_holder(item.clone(), rest, &fields)) {
                (self.visit)(item, &fields);
            }
        }
        true
    }

    /// The value of the member with this name or, if there is none, with the name in another letter case.
    fn member(&self, object: &Span, name: &str) -> Option<Span> {
        let (mut json, loose, mut found) = (self.reader(object), Caseless::new(name), None);
        let mut key = json.next_object().ok()?;
        while let Some((is_exact, is_loose)) = key.map(|key| (key == name, loose.matches(key))) {
            let value = skip_value(&mut json, object.start).ok()?;
            if is_exact {
                return Some(value);
            }
            found = found.or(is_loose.then_some(value));
            key = json.next_key().ok()?;
        }
        found
    }

    fn items(&self, array: &Span) -> Option<Vec<Span>> {
        let (mut json, mut items) = (self.reader(array), Vec::new());
        let mut next = json.next_array().ok()?;
        while next.is_some() {
            items.push(skip_value(&mut json, array.start).ok()?);
            next = json.array_step().ok()?;
        }
        Some(items)
    }

    fn reader(&self, value: &Span) -> Jiter<'_> {
        Jiter::new(&self.record.as_bytes()[value.clone()]).with_allow_inf_nan()
    }
}
