//! Takes the selected fields from a JSON object, and checks the rest without building it.

use std::collections::BTreeSet;
use std::ops::Range;

use jiter::{Jiter, JiterResult, Peek};

use super::Values;
use super::json_paths::{Level, Member};
use super::json_shape::Shape;
use crate::selection::{FieldId, Need, Selection};
use crate::text::{push_json_string, quote, trim};

const SHAPES_KEPT: usize = 8;
/// Learning a shape costs several parses, so in a log that has no regular ones it is tried only now and then.
const MISSES_A_LESSON: usize = 32;

/// How well a member's name fits a field's. The better one wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    #[default]
    None,
    Loose,
    Exact,
}

#[derive(Clone, Default)]
struct Found {
    fit: Fit,
    /// Another member fits as well.
    twice: bool,
    /// And has another value.
    in_conflict: bool,
    raw: Range<usize>,
}

pub(super) struct JsonReader {
    found: Vec<Found>,
    /// Each kept field with its `"name":`.
    kept: Vec<(FieldId, String)>,
    /// The shapes seen lately, those that fit often towards the front.
    shapes: Vec<Shape>,
    /// Records that fitted no shape.
    misses: usize,
}

impl JsonReader {
    pub(super) fn new(selection: &Selection) -> Self {
        let label = |&field: &FieldId| {
            let mut label = String::new();
            push_json_string(&mut label, trim(&selection.fields[field].name));
            label.push(':');
            (field, label)
        };
        let kept = selection.keep.iter().flatten().map(label).collect();
        Self { found: vec![Found::default(); selection.fields.len()], kept, shapes: Vec::new(), misses: 0 }
    }

    pub(super) fn read(
        &mut self,
        record: &str,
        root: &Level,
        selection: &Selection,
        values: &mut Values,
    ) -> Result<(), String> {
        if !self.read_by_shape(record.as_bytes()) {
            self.walk(record, root)?;
            self.learn_shape(record.as_bytes());
        }
        for (id, (found, field)) in self.found.iter().zip(&selection.fields).enumerate() {
            if found.in_conflict && field.need != Need::Kept {
                return Err(format!("it has the field {} twice, with different values", quote(&field.name)));
            }
            let raw = &record[found.raw.clone()];
            match raw.as_bytes() {
                [] => {}
                _ if field.need == Need::Kept => values.set_nested(id),
                [b'"', inner @ .., _]
                    if !inner.iter().fold(false, |found, &byte| found | (byte == b'\\')) =>
                {
                    values.set_text(id, &raw[1..raw.len() - 1])
                }
                [b'"', ..] => {
                    values.set_text(id, Jiter::new(raw.as_bytes()).next_str().map_err(|it| it.to_string())?)
                }
                [b'{' | b'[', ..] => values.set_nested(id),
                b"null" => values.set_text(id, ""),
                _ => values.set_text(id, raw),
            }
        }
        Ok(())
    }

    #[inline]
    fn read_by_shape(&mut self, record: &[u8]) -> bool {
        let fitting = self.shapes.iter().position(|shape| {
            self.found.fill(Found::default());
            shape.read(record, |field, raw| self.found[field].raw = raw)
        });
        fitting
            .inspect(|&index| {
                if index > 0 {
                    self.shapes.swap(index, index - 1)
                }
            })
            .is_some()
    }

    fn learn_shape(&mut self, record: &[u8]) {
        self.misses += 1;
        let worth_it = self.misses <= SHAPES_KEPT || self.misses.is_multiple_of(MISSES_A_LESSON);
        if worth_it && self.found.iter().all(|found| !found.twice) {
            let fields = self.found.iter().map(|found| found.raw.clone()).enumerate();
            if let Some(shape) = Shape::of(record, &Vec::from_iter(fields.filter(|(_, raw)| !raw.is_empty())))
            {
                self.shapes.truncate(SHAPES_KEPT - 1);
                self.shapes.push(shape);
            }
        }
    }

    #[inline(never)]
    fn walk(&mut self, record: &str, root: &Level) -> Result<(), String> {
        self.found.fill(Found::default());
        let mut json = Jiter::new(record.as_bytes());
        if json.peek().is_ok_and(|peek| peek != Peek::Object) {
            return Err("it is not a JSON object".to_owned());
        }
        let walked = self.object(&mut json, record, 0, root, Fit::Exact).and_then(|()| json.finish());
        walked.map_err(|error| {
            format!("it is not valid JSON: {} at byte {}", error.error_type, error.index + 1)
        })
    }

    /// Walks an object, which begins `base` bytes into `record` as `json` counts them.
    fn object(
        &mut self,
        json: &mut Jiter,
        record: &str,
        base: usize,
        level: &Level,
        fit: Fit,
    ) -> JiterResult<()> {
        let mut key = json.next_object()?;
        while let Some(name) = key {
            let mut fitting = level.0.iter().filter_map(|member| Some((member, member.fit(name)?.min(fit))));
            let first = fitting.next();
            // Only fields that differ in nothing but letter case leave anything here.
            let others: Vec<_> = fitting.collect();
            let raw = skip_value(json, base)?;
            for (member, fit) in first.into_iter().chain(others) {
                self.member(record, raw.clone(), member, fit)?;
            }
            key = json.next_key()?;
        }
        Ok(())
    }

    #[inline]
    fn member(&mut self, record: &str, raw: Range<usize>, member: &Member, fit: Fit) -> JiterResult<()> {
        if let Some(found) = member.field.map(|field| &mut self.found[field]) {
            if fit > found.fit {
                *found = Found { fit, twice: false, in_conflict: false, raw: raw.clone() };
            } else if fit == found.fit {
                found.twice = true;
                found.in_conflict |= record[found.raw.clone()] != record[raw.clone()];
            }
        }
        if member.inside.0.is_empty() { Ok(()) } else { self.descend(record, raw, &member.inside, fit) }
    }

    /// Looks for fields inside a value. An array's items are named by their index, from 0.
    fn descend(&mut self, record: &str, raw: Range<usize>, level: &Level, fit: Fit) -> JiterResult<()> {
        let mut json = Jiter::new(record[raw.clone()].as_bytes());
        match json.peek()? {
            Peek::Object => self.object(&mut json, record, raw.start, level, fit)?,
            Peek::Array => {
                let (mut index, mut item) = (0_usize, json.known_array()?);
                while item.is_some() {
                    let item_raw = skip_value(&mut json, raw.start)?;
                    if let Some(member) = level.0.iter().find(|member| member.name.parse() == Ok(index)) {
                        self.member(record, item_raw, member, fit)?;
                    }
                    (index, item) = (index + 1, json.array_step()?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Writes the kept fields of the record that was read last, each followed by a comma.
    pub(super) fn write_kept_members(&self, record: &str, out: &mut String) {
        for (field, label) in self.kept.iter().filter(|(field, _)| !self.found[*field].raw.is_empty()) {
            out.push_str(label);
            push_on_one_line(out, &record[self.found[*field].raw.clone()]);
            out.push(',');
        }
    }
}

impl Member {
    #[inline]
    fn fit(&self, name: &str) -> Option<Fit> {
        if self.name == name { Some(Fit::Exact) } else { self.loose.matches(name).then_some(Fit::Loose) }
    }
}

#[inline]
fn skip_value(json: &mut Jiter, base: usize) -> JiterResult<Range<usize>> {
    let peek = json.peek()?;
    let start = base + json.current_index();
    json.known_skip(peek)?;
    Ok(start..base + json.current_index())
}

pub(super) fn has_line_break(json: &str) -> bool {
    memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some()
}

/// A JSON string can't hold a raw line break, so the space around each one is only layout.
#[inline]
pub(super) fn push_on_one_line(out: &mut String, json: &str) {
    if json.starts_with(['{', '[']) {
        json.split(['\n', '\r']).for_each(|line| out.push_str(line.trim_ascii()));
    } else {
        out.push_str(json);
    }
}

/// Adds the dotted paths of a record's fields to `names`, for a message.
pub(crate) fn field_names(record: &[u8], names: &mut BTreeSet<String>) {
    fn walk(value: &serde_json::Value, path: &str, depth: usize, names: &mut BTreeSet<String>) {
        match value.as_object().filter(|_| depth < 4) {
            Some(object) => {
                let dot = if depth == 0 { "" } else { "." };
                object
                    .iter()
                    .for_each(|(name, inner)| walk(inner, &format!("{path}{dot}{name}"), depth + 1, names));
            }
            None if depth > 0 => _ = names.insert(path.to_owned()),
            None => {}
        }
    }
    walk(&serde_json::from_slice(record).unwrap_or_default(), "", 0, names);
}
