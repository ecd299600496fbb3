//! Takes the projected fields from a JSON object, and validates the rest without building it.
//!
//! `predict` reads usual records along the tree of `paths`, with `skip` for their values. A record that it is unsure of,
//! and so every invalid one, is parsed in `full`. `peek` finds one field without validating anything. `extended` unwraps
//! MongoDB's typed values. `items` and `wrapped` find records that are inside another object.

pub(super) mod extended;
mod full;
mod items;
mod paths;
mod peek;
mod predict;
mod skip;
pub(crate) mod wrapped;

use std::ops::Range;

use jiter::Jiter;

use self::full::FullParser;
use self::predict::Predictor;
use self::skip::Scanner;
use super::Schema;
use super::slots::{Kind, Slot, Slots, Status};
use crate::framing::{Framing, after_line_end, next_json_value};
use crate::limits::MAX_RECORD_BYTES;
use crate::projection::{FieldUse, Revision};

pub(super) use items::for_each_item;
pub(crate) use paths::PathTree;
pub(super) use peek::FieldFinder;

#[derive(Default)]
pub(super) struct JsonReader {
    predictor: Predictor,
    full: FullParser,
}

impl JsonReader {
    /// Frames and reads records from `at` on, until the batch is full or one is unusual. Returns where it stopped.
    pub(super) fn read_usual(
        &mut self,
        text: &str,
        mut at: usize,
        framing: Framing,
        schema: &Schema,
        slots: &mut Slots,
    ) -> usize {
        let (bytes, scanner) = (text.as_bytes(), Scanner::new(text, framing));
        let status = if scanner.spans_lines { Status::Valid } else { Status::Compact };
        while at < bytes.len() && !slots.is_full() {
            let start = match framing {
                Framing::Lines(_) => at,
                Framing::JsonValues | Framing::JsonArray => next_json_value(bytes, at),
                Framing::Rows { .. } | Framing::Whole => break,
            };
            let Some(end) = self.predictor.read(scanner, start, &schema.json_paths, slots.begin()) else {
                break;
            };
            let next = match framing {
                Framing::Lines(newline) => after_line_end(bytes, end, newline),
                _ => Some(end),
            };
            match next {
                Some(next)
                    if end - start <= MAX_RECORD_BYTES && decode_values(text, schema, slots).is_ok() =>
                {
                    slots.finish(start..end, status);
                    at = next;
                }
                _ => break,
            }
        }
        at
    }

    /// Reads the record that is all of `text` from `start` on.
    pub(super) fn read(
        &mut self,
        text: &str,
        start: usize,
        framing: Framing,
        schema: &Schema,
        slots: &mut Slots,
    ) -> Status {
        let scanner = Scanner::new(text, framing);
        let end = self.predictor.read(scanner, scanner.spaces(start), &schema.json_paths, slots.current());
        if end.is_some_and(|end| scanner.spaces(end) == text.len())
            && decode_values(text, schema, slots).is_ok()
        {
            return Status::Valid;
        }
        self.read_in_full(text, start, schema, slots)
    }

    /// Begins and reads a record that is an item of an array. A field that it lacks is taken from `of_holders`.
    pub(super) fn read_item(
        &mut self,
        text: &str,
        item: Range<usize>,
        of_holders: &[Slot],
        schema: &Schema,
        slots: &mut Slots,
    ) -> Status {
        slots.begin();
        let status = self.read(&text[..item.end], item.start, Framing::JsonArray, schema, slots);
        items::fill_missing(slots.current(), of_holders);
        let is_non_finite = |slot: &Slot| slot.is(Kind::Scalar) && text[slot.range()].ends_with(['N', 'y']);
        match status {
            Status::Unreadable(_) => status,
            _ if let Err(reason) = decode_values(text, schema, slots) => slots.unreadable(reason),
            _ if of_holders.iter().any(is_non_finite) => Status::NonFinite,
            _ => status,
        }
    }

    pub(super) fn read_in_full(
        &mut self,
        text: &str,
        start: usize,
        schema: &Schema,
        slots: &mut Slots,
    ) -> Status {
        let read = self.full.read(text, start, schema, slots.begin());
        match read.and_then(|()| decode_values(text, schema, slots)) {
            Ok(()) if text[start..].contains("NaN") || text[start..].contains("Infinity") => {
                Status::NonFinite
            }
            Ok(()) => Status::Valid,
            Err(reason) => slots.unreadable(reason),
        }
    }
}

/// Gives the current record's escaped strings and Extended JSON wrappers the text that they stand for.
#[inline(always)]
pub(super) fn decode_values(text: &str, schema: &Schema, slots: &mut Slots) -> Result<(), String> {
    if slots.current().iter().any(|slot| slot.needs_decoding()) {
        decode_each(text, schema, slots)
    } else {
        Ok(())
    }
}

#[inline(never)]
fn decode_each(text: &str, schema: &Schema, slots: &mut Slots) -> Result<(), String> {
    let fields = schema.projection.fields.iter().enumerate();
    for (id, _) in fields.filter(|(_, field)| field.usage != FieldUse::Passthrough) {
        let slot = slots.current()[id];
        if slot.is(Kind::Escaped) {
            let mut json = Jiter::new(&text.as_bytes()[slot.quoted_range()]);
            slots.replace(id, json.next_str().map_err(|error| format!("it is not valid JSON: {error}"))?);
        } else if slot.is(Kind::Nested)
            && schema.revision != Revision::First
            && let Some(value) = extended::unwrap(&text[slot.range()])
        {
            slots.replace(id, &value);
        }
    }
    Ok(())
}
