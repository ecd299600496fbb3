//! Parses any JSON record with `jiter`, and says why an invalid one is refused.

use std::ops::Range;

use jiter::{Jiter, JiterResult, Peek};

use super::paths::{Member, NameMatch, PathTree};
use crate::format::Schema;
use crate::format::slots::Slot;
use crate::framing::is_too_deep;
use crate::limits::too_deep;
use crate::projection::FieldUse;
use crate::text::quote;

/// Where a value is in the text.
pub(super) type Span = Range<usize>;

/// The best member found so far for one field.
#[derive(Clone, Default)]
struct FieldMatch {
    quality: NameMatch,
    /// Whether another member matches equally well, and has a different value.
    in_conflict: bool,
    raw: Span,
}

#[derive(Default)]
pub(super) struct FullParser {
    found: Vec<FieldMatch>,
}

impl FullParser {
    /// Fills `slots` for the record that is all of `text` from `start` on.
    pub(super) fn read(
        &mut self,
        text: &str,
        start: usize,
        schema: &Schema,
        slots: &mut [Slot],
    ) -> Result<(), String> {
        let Schema { projection, json_paths: root, .. } = schema;
        self.found.clear();
        self.found.resize(slots.len(), FieldMatch::default());
        let mut json = Jiter::new(&text.as_bytes()[start..]).with_allow_inf_nan();
        if json.peek().is_ok_and(|peek| peek != Peek::Object) {
            return Err("it is not a JSON object".to_owned());
        }
        let walked = self.object(&mut json, text, start, root, NameMatch::Exact).and_then(|()| json.finish());
        walked.map_err(|error| match is_too_deep(&error) {
            true => too_deep(),
            false => format!("it is not valid JSON: {} at byte {}", error.error_type, error.index + 1),
        })?;
        for ((found, field), slot) in self.found.iter().zip(&projection.fields).zip(slots) {
            if found.in_conflict && field.usage != FieldUse::Passthrough {
                return Err(format!("it has the field {} twice, with different values", quote(&field.name)));
            } else if found.quality != NameMatch::None {
                *slot = Slot::of_json(text.as_bytes(), found.raw.clone());
            }
        }
        Ok(())
    }

    /// Walks an object. `base` is the offset in `text` of the first byte that `json` reads.
    fn object(
        &mut self,
        json: &mut Jiter,
        text: &str,
        base: usize,
        tree: &PathTree,
        quality: NameMatch,
    ) -> JiterResult<()> {
        let mut key = json.next_object()?;
        while let Some(name) = key {
            let mut matching =
                tree.0.iter().filter_map(|member| Some((member, member.match_name(name)?.min(quality))));
            let first = matching.next();
            // This is empty, and so allocates nothing, unless two fields differ only in letter case.
            let others: Vec<_> = matching.collect();
            let raw = skip_value(json, base)?;
            for (member, quality) in first.into_iter().chain(others) {
                self.member(text, raw.clone(), member, quality)?;
            }
            key = json.next_key()?;
        }
        Ok(())
    }

    #[inline]
    fn member(&mut self, text: &str, raw: Span, member: &Member, quality: NameMatch) -> JiterResult<()> {
        if let Some(found) = member.field.map(|field| &mut self.found[field]) {
            if quality > found.quality {
                *found = FieldMatch { quality, in_conflict: false, raw: raw.clone() };
            } else if quality == found.quality {
                found.in_conflict |= text[found.raw.clone()] != text[raw.clone()];
            }
        }
        if member.children.0.is_empty() { Ok(()) } else { self.descend(text, raw, member, quality) }
    }

    /// Looks for fields inside a member's value. An array's items are named by their index, from 0.
    fn descend(&mut self, text: &str, raw: Span, parent: &Member, quality: NameMatch) -> JiterResult<()> {
        let tree = &parent.children;
        let mut json = Jiter::new(text[raw.clone()].as_bytes()).with_allow_inf_nan();
        match json.peek()? {
            Peek::Object => self.object(&mut json, text, raw.start, tree, quality)?,
            Peek::Array => {
                let (mut index, mut item) = (0_usize, json.known_array()?);
                while item.is_some() {
                    let item_raw = skip_value(&mut json, raw.start)?;
                    if let Some(member) = tree.0.iter().find(|member| member.index == Some(index)) {
                        self.member(text, item_raw, member, quality)?;
                    }
                    (index, item) = (index + 1, json.array_step()?);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

#[inline]
pub(super) fn skip_value(json: &mut Jiter, base: usize) -> JiterResult<Span> {
    let peek = json.peek()?;
    let start = base + json.current_index();
    json.known_skip(peek)?;
    Ok(start..base + json.current_index())
}
