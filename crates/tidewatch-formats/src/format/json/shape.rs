//! The fast path for machine-written JSON, whose records differ only in their values.
//!
//! A shape is a valid record with its strings, numbers and literals cut out. A record that has the same text
//! between valid values is valid too, and has each field in the same place, so it needs no parsing.

use std::ops::Range;

use jiter::Jiter;

use crate::projection::FieldId;

pub(super) struct Shape {
    /// For each value, the text before it and the fields that it fills.
    values: Vec<(Literal, Vec<FieldId>)>,
    tail: Box<[u8]>,
}

impl Shape {
    /// Learns a valid record's shape. `None` if one of the `fields` is an object or an array.
    pub(super) fn of(record: &[u8], fields: &[(FieldId, Range<usize>)]) -> Option<Self> {
        let (mut values, mut literal_from, mut at) = (Vec::new(), 0, 0);
        while let Some(&byte) = record.get(at) {
            if byte.is_ascii_whitespace() || b"{}[],:".contains(&byte) {
                at += 1;
                continue;
            }
            let value = at..scalar_end(record, at, &mut true)?;
            at = value.end;
            if !record[at..].trim_ascii_start().starts_with(b":") {
                let is = fields.iter().filter(|(_, raw)| *raw == value).map(|&(field, _)| field).collect();
                values.push((Literal::new(&record[literal_from..value.start]), is));
                literal_from = at;
            }
        }
        let placed: usize = values.iter().map(|(_, is): &(_, Vec<_>)| is.len()).sum();
        (placed == fields.len()).then(|| Self { values, tail: record[literal_from..].into() })
    }

    /// Whether the record has this shape. `found` gets each field's range on the way, even if the shape then fails.
    /// `is_plain` is cleared if a value may have an escape.
    #[inline]
    pub(super) fn read(
        &self,
        record: &[u8],
        is_plain: &mut bool,
        mut found: impl FnMut(FieldId, Range<usize>),
    ) -> bool {
        let mut at = 0;
        for (before, fields) in &self.values {
            let start = at + before.text.len();
            let Some(end) =
                before.starts(&record[at..]).then(|| scalar_end(record, start, is_plain)).flatten()
            else {
                return false;
            };
            fields.iter().for_each(|&field| found(field, start..end));
            at = end;
        }
        record[at..].iter().eq(&self.tail)
    }
}

/// The fixed text between two values. Up to 16 bytes are compared as one integer.
struct Literal {
    text: Box<[u8]>,
    /// The text and a mask of its length, if it fits.
    short: Option<(u128, u128)>,
}

impl Literal {
    fn new(text: &[u8]) -> Self {
        let word = |bytes: &mut dyn DoubleEndedIterator<Item = u8>| {
            bytes.rev().fold(0, |word, byte| word << 8 | u128::from(byte))
        };
        let short = (text.len() <= 16)
            .then(|| (word(&mut text.iter().copied()), word(&mut text.iter().map(|_| 0xFF))));
        Self { text: text.into(), short }
    }

    #[inline]
    fn starts(&self, bytes: &[u8]) -> bool {
        match (self.short, bytes.first_chunk()) {
            (Some((text, mask)), Some(&first)) => u128::from_le_bytes(first) & mask == text,
            _ => bytes.starts_with(&self.text),
        }
    }
}

/// Where the valid string, number or literal at `start` ends.
#[inline(always)]
fn scalar_end(record: &[u8], start: usize, is_plain: &mut bool) -> Option<usize> {
    let plain = match record.get(start)? {
        b'"' => Some(first_of(record, start + 1, string_stops))
            .filter(|&at| record.get(at) == Some(&b'"'))
            .map(|at| at + 1),
        b'1'..=b'9' => Some(first_of(record, start, non_digits))
            .filter(|&at| matches!(record.get(at), Some(b',' | b'}'))),
        b'{' | b'[' => return None,
        _ => None,
    };
    *is_plain &= plain.is_some();
    plain.or_else(|| any_scalar_end(record, start))
}

/// The slow path, for escapes, fractions, negative numbers and literals.
#[inline(never)]
fn any_scalar_end(record: &[u8], start: usize) -> Option<usize> {
    let mut json = Jiter::new(&record[start..]);
    // jiter would skip leading spaces, and the value's range must not hold any.
    (!record[start].is_ascii_whitespace() && json.next_skip().is_ok()).then(|| start + json.current_index())
}

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// The first byte from `at` that `flags` marks, looking at eight at a time; the record's end if there is none.
///
/// `flags` sets a byte's top bit. It must be right up to the first one that it sets, and must mark a zero.
#[inline(always)]
fn first_of(record: &[u8], mut at: usize, flags: impl Fn(u64) -> u64) -> usize {
    loop {
        let word = match record[at..].first_chunk() {
            Some(&eight) => u64::from_le_bytes(eight),
            None => match record.last_chunk() {
                Some(&last) => u64::from_le_bytes(last).unbounded_shr(8 * (at + 8 - record.len()) as u32),
                None => record[at..].iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
            },
        };
        match flags(word) & (ONES * 0x80) {
            0 => at += 8,
            marked => return at + marked.trailing_zeros() as usize / 8,
        }
    }
}

#[inline]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word
}

/// Flags quotes, backslashes and control characters.
#[inline]
fn string_stops(word: u64) -> u64 {
    below(word ^ (ONES * u64::from(b'"')), 1) | below(word ^ (ONES * u64::from(b'\\')), 1) | below(word, b' ')
}

#[inline]
fn non_digits(word: u64) -> u64 {
    let values = word ^ (ONES * u64::from(b'0'));
    values.wrapping_add(ONES * (0x80 - 10)) | values
}
