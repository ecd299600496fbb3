//! Finds the array that holds the records in a file that is one JSON object, as an API's answer is.

use jiter::{Jiter, JiterResult, Peek};

use super::full::{FullParser, skip_value};
use crate::format::slots::Slot;
use crate::format::{SAMPLED_ROWS, Schema};
use crate::projection::{FieldId, FieldUse};
use crate::text::{list, quote};

/// How many objects deep an array is looked for.
const MAX_DEPTH: usize = 4;

/// What the start of an input shows of its first value.
pub(crate) enum FirstValue {
    /// It is no object, or another value follows it.
    Other,
    /// It is an object, and nothing has followed it so far.
    OnlyObject,
    /// It is an object that is cut off, or is invalid.
    Unfinished,
}

impl FirstValue {
    pub(crate) fn of(head: &[u8]) -> Self {
        let mut json = Jiter::new(head).with_allow_inf_nan();
        match json.peek().is_ok_and(|it| it == Peek::Object).then(|| json.next_skip()) {
            Some(Ok(())) if json.finish().is_ok() => Self::OnlyObject,
            // The longest token that can be cut into an invalid one is an escaped surrogate pair.
            Some(Err(error)) if error.index + 12 >= head.len() => Self::Unfinished,
            _ => Self::Other,
        }
    }
}

/// The offset of the array whose items have the schema's fields, in an object that may be cut off.
///
/// # Errors
/// If several arrays have them.
pub(crate) fn find_array(object: &[u8], schema: &Schema) -> Result<Option<usize>, String> {
    let text = object.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let mut search = Search { text, schema, parser: FullParser::default(), arrays: Vec::new() };
    // An object that is cut off still shows the arrays that begin before the cut.
    _ = search.in_object(&mut Jiter::new(text.as_bytes()).with_allow_inf_nan(), "", 0);
    let (mut of_object, mut arrays) =
        (vec![false; schema.projection.fields.len()], std::mem::take(&mut search.arrays));
    search.note_fields(0..text.len(), &mut of_object);
    if of_object.is_empty() {
        let longest = arrays.iter().filter(|array| array.objects > 1).max_by_key(|array| array.objects);
        return Ok(longest.map(|array| array.offset));
    }
    let own_fit = fit(schema, &of_object);
    arrays.retain(|array| fit(schema, &array.has_field) > own_fit);
    match &arrays[..] {
        [] | [_] => Ok(arrays.first().map(|array| array.offset)),
        several => Err(format!(
            "several of its arrays have the options' fields: {}. Name one with --each",
            list(several.iter().map(|array| quote(&array.path)))
        )),
    }
}

/// How many of the fields that the caller reads are there, or 0 if they are too few for a record: it has a time, and some other
/// field if any is read.
fn fit(schema: &Schema, has_field: &[bool]) -> usize {
    let fields = &schema.projection.fields;
    let is_read =
        |&field: &FieldId| fields[field].usage != FieldUse::Passthrough && fields[field].inputs.is_none();
    let has =
        |&field: &FieldId| has_field[field] || fields[field].inputs.iter().flatten().any(|&it| has_field[it]);
    let (wanted, times) = ((0..fields.len()).filter(is_read), &schema.projection.record_times);
    let found = wanted.clone().filter(has).count();
    if (times.is_empty() || times.iter().any(has)) && found >= wanted.count().min(2) { found } else { 0 }
}

struct Array {
    path: String,
    offset: usize,
    objects: usize,
    /// By field: whether one of its first items has it.
    has_field: Vec<bool>,
}

struct Search<'a> {
    text: &'a str,
    schema: &'a Schema,
    parser: FullParser,
    arrays: Vec<Array>,
}

impl Search<'_> {
    fn in_object(&mut self, json: &mut Jiter, prefix: &str, depth: usize) -> JiterResult<()> {
        let mut key = json.next_object()?;
        while let Some(path) = key.map(|name| format!("{prefix}{name}")) {
            match json.peek()? {
                Peek::Object if depth < MAX_DEPTH => self.in_object(json, &format!("{path}."), depth + 1)?,
                Peek::Array => {
                    let has_field = vec![false; self.schema.projection.fields.len()];
                    let mut array = Array { path, offset: json.current_index(), objects: 0, has_field };
                    let read = self.in_array(json, &mut array);
                    self.arrays.extend((array.objects > 0).then_some(array));
                    read?;
                }
                other => json.known_skip(other)?,
            }
            key = json.next_key()?;
        }
        Ok(())
    }

    fn in_array(&mut self, json: &mut Jiter, array: &mut Array) -> JiterResult<()> {
        let mut next = json.known_array()?;
        while let Some(kind) = next {
            let item = skip_value(json, 0)?;
            array.objects += usize::from(kind == Peek::Object);
            if kind == Peek::Object && array.objects <= SAMPLED_ROWS {
                self.note_fields(item, &mut array.has_field);
            }
            next = json.array_step()?;
        }
        Ok(())
    }

    fn note_fields(&mut self, object: std::ops::Range<usize>, has_field: &mut [bool]) {
        let mut slots = vec![Slot::MISSING; has_field.len()];
        _ = self.parser.read(&self.text[..object.end], object.start, self.schema, &mut slots);
        has_field.iter_mut().zip(slots).for_each(|(has, slot)| *has |= slot != Slot::MISSING);
    }
}
