//! Takes the projected fields from a JSON object, and validates the rest without building it.
//!
//! A record is first tried against the learnt `shape`s of earlier ones, and otherwise parsed in full along the tree of
//! `paths`. `peek` finds one field without validating anything. `extended` unwraps MongoDB's typed values.

pub(super) mod extended;
mod paths;
mod peek;
mod shape;

use std::ops::Range;
use std::sync::LazyLock;

use jiter::{Jiter, JiterResult, Peek};
use regex::{Captures, Regex};

use self::paths::Member;
use self::shape::Shape;
use super::Schema;
use super::values::Slots;
use crate::framing::is_too_deep;
use crate::limits::too_deep;
use crate::projection::{FieldId, FieldUse, Projection, Revision};
use crate::text::{push_json_string, quote, trim};

pub(super) use paths::PathTree;
pub(super) use peek::FieldFinder;

const MAX_SHAPES: usize = 8;
/// Learning a shape costs several parses, so an irregular log tries it only once in this many misses.
const MISSES_PER_ATTEMPT: usize = 32;

/// Where a value is in its record.
type Span = Range<usize>;

/// How well a member's name matches a field's. The better match wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum NameMatch {
    #[default]
    None,
    Caseless,
    Exact,
}

/// The best member found so far for one field.
#[derive(Clone, Default)]
struct FieldMatch {
    quality: NameMatch,
    /// Whether another member matches equally well.
    twice: bool,
    /// Whether that other member has a different value.
    in_conflict: bool,
    raw: Span,
}

#[derive(Default)]
pub(super) struct JsonReader {
    found: Vec<FieldMatch>,
    /// Each kept field, with its `"name":` ready for output.
    kept: Vec<(FieldId, String)>,
    /// Recent shapes. One that matches moves a step towards the front.
    shapes: Vec<Shape>,
    /// How many records matched no shape.
    misses: usize,
    /// Whether the last record may hold `NaN` or `Infinity`, which Python writes and JSON doesn't have.
    pub(super) non_finite: bool,
}

impl JsonReader {
    pub(super) fn new(projection: &Projection) -> Self {
        let label = |&field: &FieldId| {
            let mut label = String::new();
            push_json_string(&mut label, trim(&projection.fields[field].name));
            label.push(':');
            (field, label)
        };
        Self {
            found: vec![FieldMatch::default(); projection.fields.len()],
            kept: projection.keep.iter().flatten().map(label).collect(),
            ..Self::default()
        }
    }

    pub(super) fn read(&mut self, record: &str, schema: &Schema, values: &mut Slots) -> Result<(), String> {
        self.non_finite = false;
        let mut is_plain = true;
        if !self.read_by_shape(record.as_bytes(), &mut is_plain, values) {
            is_plain = false;
            self.read_in_full(record, schema, values)?;
            self.non_finite = record.contains("NaN") || record.contains("Infinity");
            self.learn_shape(record.as_bytes());
        }
        if !is_plain && memchr::memchr(b'\\', record.as_bytes()).is_some() {
            for (id, field) in schema.projection.fields.iter().enumerate() {
                if field.usage != FieldUse::Passthrough
                    && let Some(string) = values.raw(id, record).filter(|raw| raw.starts_with('"'))
                {
                    let mut json = Jiter::new(string.as_bytes());
                    let text = json.next_str().map_err(|error| format!("it is not valid JSON: {error}"))?;
                    values.set_copy(id, text);
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn read_by_shape(&mut self, record: &[u8], is_plain: &mut bool, values: &mut Slots) -> bool {
        for (index, shape) in self.shapes.iter().enumerate() {
            if shape.read(record, is_plain, |field, raw| values.set_json(field, raw)) {
                if index > 0 {
                    self.shapes.swap(index, index - 1);
                }
                return true;
            }
            values.clear();
        }
        false
    }

    fn learn_shape(&mut self, record: &[u8]) {
        self.misses += 1;
        let worth_it = self.misses <= MAX_SHAPES || self.misses.is_multiple_of(MISSES_PER_ATTEMPT);
        if worth_it && self.found.iter().all(|found| !found.twice) {
            let fields = self.found.iter().map(|found| found.raw.clone()).enumerate();
            let fields = Vec::from_iter(fields.filter(|(_, raw)| !raw.is_empty()));
            if let Some(shape) = Shape::of(record, &fields) {
                self.shapes.truncate(MAX_SHAPES - 1);
                self.shapes.push(shape);
            }
        }
    }

    #[inline(never)]
    fn read_in_full(&mut self, record: &str, schema: &Schema, values: &mut Slots) -> Result<(), String> {
        let Schema { projection, json_paths: root, revision, .. } = schema;
        self.found.fill(FieldMatch::default());
        let mut json = Jiter::new(record.as_bytes()).with_allow_inf_nan();
        if json.peek().is_ok_and(|peek| peek != Peek::Object) {
            return Err("it is not a JSON object".to_owned());
        }
        let walked = self.object(&mut json, record, 0, root, NameMatch::Exact).and_then(|()| json.finish());
        walked.map_err(|error| match is_too_deep(&error) {
            true => too_deep(),
            false => format!("it is not valid JSON: {} at byte {}", error.error_type, error.index + 1),
        })?;
        for (id, (found, field)) in self.found.iter().zip(&projection.fields).enumerate() {
            if found.in_conflict && field.usage != FieldUse::Passthrough {
                return Err(format!("it has the field {} twice, with different values", quote(&field.name)));
            } else if found.quality != NameMatch::None {
                values.set_json(id, found.raw.clone());
                if field.usage != FieldUse::Passthrough
                    && *revision != Revision::First
                    && let Some(text) = extended::unwrap(&record[found.raw.clone()])
                {
                    values.set_copy(id, &text);
                }
            }
        }
        Ok(())
    }

    /// Walks an object. `base` is the offset in `record` of the first byte that `json` reads.
    fn object(
        &mut self,
        json: &mut Jiter,
        record: &str,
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
                self.member(record, raw.clone(), member, quality)?;
            }
            key = json.next_key()?;
        }
        Ok(())
    }

    #[inline]
    fn member(&mut self, record: &str, raw: Span, member: &Member, quality: NameMatch) -> JiterResult<()> {
        if let Some(found) = member.field.map(|field| &mut self.found[field]) {
            if quality > found.quality {
                *found = FieldMatch { quality, twice: false, in_conflict: false, raw: raw.clone() };
            } else if quality == found.quality {
                found.twice = true;
                found.in_conflict |= record[found.raw.clone()] != record[raw.clone()];
            }
        }
        if member.children.0.is_empty() { Ok(()) } else { self.descend(record, raw, member, quality) }
    }

    /// Looks for fields inside a member's value. An array's items are named by their index, from 0.
    fn descend(&mut self, record: &str, raw: Span, parent: &Member, quality: NameMatch) -> JiterResult<()> {
        let tree = &parent.children;
        let mut json = Jiter::new(record[raw.clone()].as_bytes()).with_allow_inf_nan();
        match json.peek()? {
            Peek::Object => self.object(&mut json, record, raw.start, tree, quality)?,
            Peek::Array => {
                let (mut index, mut item) = (0_usize, json.known_array()?);
                while item.is_some() {
                    let item_raw = skip_value(&mut json, raw.start)?;
                    if let Some(member) = tree.0.iter().find(|member| member.name.parse() == Ok(index)) {
                        self.member(record, item_raw, member, quality)?;
                    }
                    (index, item) = (index + 1, json.array_step()?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Writes the kept fields of the record that was read last, each followed by a comma.
    #[inline]
    pub(super) fn write_kept_members(&self, record: &str, values: &Slots, out: &mut String) {
        for (field, label) in &self.kept {
            if let Some(raw) = values.raw(*field, record) {
                out.push_str(label);
                push_on_one_line(out, raw);
                out.push(',');
            }
        }
    }
}

impl Member {
    #[inline]
    fn match_name(&self, name: &str) -> Option<NameMatch> {
        if self.name == name {
            Some(NameMatch::Exact)
        } else {
            self.caseless.matches(name).then_some(NameMatch::Caseless)
        }
    }
}

#[inline]
fn skip_value(json: &mut Jiter, base: usize) -> JiterResult<Span> {
    let peek = json.peek()?;
    let start = base + json.current_index();
    json.known_skip(peek)?;
    Ok(start..base + json.current_index())
}

pub(super) fn has_line_break(json: &str) -> bool {
    memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some()
}

/// Appends JSON without its line breaks. A string can't hold a raw one, so the space around each is insignificant.
#[inline(always)]
pub(super) fn push_on_one_line(out: &mut String, json: &str) {
    match json.as_bytes() {
        [b'{' | b'[', ..] => out.extend(json.split(['\n', '\r']).map(str::trim_ascii)),
        _ => out.push_str(json),
    }
}

/// Replaces `NaN` and the infinities with `null` in the JSON that `out` has from `start` on.
pub(super) fn null_non_finite(out: &mut String, start: usize) {
    static STRING_OR_NON_FINITE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|NaN|-?Infinity"#).expect("a valid regular expression")
    });
    let replace =
        |found: &Captures| if found[0].starts_with('"') { found[0].to_owned() } else { "null".to_owned() };
    let json = out.split_off(start);
    out.push_str(&STRING_OR_NON_FINITE.replace_all(&json, replace));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::format::{Value, Values};
    use crate::projection::Field;

    /// Each field's text, or `None` if the record is refused.
    fn read(reader: &mut JsonReader, schema: &Schema, record: &str) -> Option<Vec<Option<String>>> {
        let mut slots = Slots::new(schema.projection.fields.len());
        reader.read(record, schema, &mut slots).ok()?;
        let text = |field| match (Values { record, slots: &slots }).get(field) {
            Value::Text(text) => Some(text.to_owned()),
            Value::Nested => Some("nested".to_owned()),
            Value::Missing => None,
        };
        Some((0..schema.projection.fields.len()).map(text).collect())
    }

    fn select(names: &[&str]) -> Schema {
        let field =
            |name: &&str| Field { name: name.to_string(), option: "--key", usage: FieldUse::Required };
        let projection = Projection { fields: names.iter().map(field).collect(), ..Projection::default() };
        Schema::new(projection, None, Revision::Second).unwrap()
    }

    #[test]
    fn names_match_loosely_and_through_dots_but_an_exact_one_wins() {
        let schema = select(&["id", "a.b", "items.1.sku", "none"]);
        let read = |record| read(&mut JsonReader::new(&schema.projection), &schema, record);
        let some =
            |texts: [&str; 3]| Some(texts.map(|it| Some(it.to_owned())).into_iter().chain([None]).collect());
        assert_eq!(
            read(r#"{"ID":1,"id":1.50,"a.b":null,"items":[{"sku":0},{"sku":" \u00e9 "}]}"#),
            some(["1.50", "", "é"])
        );
        assert_eq!(
            read(r#"{" I\u0044":true,"A":{"b":[]},"items":{"1":{"sku":-0}}}"#),
            some(["true", "nested", "-0"])
        );
        assert_eq!(read(r#"{"id":1,"id":2}"#), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3_000, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn a_learnt_shape_reads_what_a_full_parse_reads(
            values in prop::collection::vec(r#" ?(-?[0-9]{1,18}(\.[0-9]?)?|"([a-zé ]{0,9}|\\[n"x]|\t){0,3}"?|null|tru|\{"b":1\}|\[\])"#, 3),
            tail in "[} ]{0,2}",
        ) {
            let schema = select(&["id", "a.b", "a_rather_long_name"]);
            let mut trained = JsonReader::new(&schema.projection);
            for example in [r#"{"id":1,"a":2,"a_rather_long_name":3}"#, r#"{"id":"1","a":{"b":2},"a_rather_long_name":3}"#] {
                read(&mut trained, &schema, example);
            }
            prop_assert_eq!(trained.shapes.len(), 2);
            let record = format!(r#"{{"id":{},"a":{},"a_rather_long_name":{}{tail}"#, values[0], values[1], values[2]);
            let in_full = read(&mut JsonReader::new(&schema.projection), &schema, &record);
            prop_assert_eq!(in_full.is_some(), serde_json::from_str::<serde_json::Value>(&record).is_ok());
            prop_assert_eq!(read(&mut trained, &schema, &record), in_full);
        }
    }
}
