//! Finds where a JSON value ends, and checks it on the way.
//!
//! What it accepts is valid. It also gives up on some rare valid values, such as very deep ones, which the full parser reads.

use crate::format::slots::{Kind, Slot};
use crate::framing::Framing;
use crate::simd::{Vector, find, needs_escape, not, within};

/// Both are well below the full parser's limits.
const MAX_DEPTH: usize = 32;
const MAX_NUMBER_BYTES: usize = 64;

/// Each method takes the offset at which something starts, and returns the one at which it ends.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    pub(super) bytes: &'a [u8],
    /// Otherwise a line break ends the record, and is no space.
    pub(super) spans_lines: bool,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub(super) fn new(text: &'a str, framing: Framing) -> Self {
        Self { bytes: text.as_bytes(), spans_lines: !matches!(framing, Framing::Lines(_)) }
    }

    /// The byte at this offset. Past the end it is a zero, which JSON never has.
    #[inline(always)]
    pub(super) fn byte(self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub(super) fn spaces(self, mut at: usize) -> usize {
        loop {
            match self.byte(at) {
                b'!'.. => return at,
                b' ' | b'\t' => at += 1,
                b'\n' | b'\r' if self.spans_lines => at += 1,
                _ => return at,
            }
        }
    }

    /// Also returns the value's slot.
    #[inline(always)]
    pub(super) fn value(self, at: usize, depth: usize) -> Option<(usize, Slot)> {
        let first = self.byte(at);
        if first == b'"' {
            let (end, kind) = self.string(at)?;
            return Some((end, Slot::new(kind, at + 1..end - 1)));
        }
        let (end, kind) = match first {
            b'0'..=b'9' | b'-' => (self.number(at)?, Kind::Scalar),
            _ => self.other_value(at, depth)?,
        };
        Some((end, Slot::new(kind, at..end)))
    }

    #[inline(never)]
    fn other_value(self, at: usize, depth: usize) -> Option<(usize, Kind)> {
        match self.bytes.get(at..)? {
            [b'n', b'u', b'l', b'l', ..] => Some((at + 4, Kind::Null)),
            [b't', b'r', b'u', b'e', ..] => Some((at + 4, Kind::Scalar)),
            [b'f', b'a', b'l', b's', b'e', ..] => Some((at + 5, Kind::Scalar)),
            [b'[', ..] if depth < MAX_DEPTH => {
                Some((self.items(at, b']', |at| Some(self.value(at, depth + 1)?.0))?, Kind::Nested))
            }
            [b'{', ..] if depth < MAX_DEPTH => {
                let member = |at| Some(self.value(self.spaces(self.name(at)?.1), depth + 1)?.0);
                Some((self.items(at, b'}', member)?, Kind::Nested))
            }
            _ => None,
        }
    }

    /// Passes over an array or an object, with `item` for what lies between its commas.
    #[inline(always)]
    pub(super) fn items(
        self,
        open: usize,
        close: u8,
        mut item: impl FnMut(usize) -> Option<usize>,
    ) -> Option<usize> {
        let mut at = self.spaces(open + 1);
        if self.byte(at) == close {
            return Some(at + 1);
        }
        loop {
            at = self.spaces(item(at)?);
            match self.byte(at) {
                b',' => at = self.spaces(at + 1),
                other => return (other == close).then_some(at + 1),
            }
        }
    }

    /// Returns where a member's name ends, and where the colon after it does.
    #[inline(always)]
    pub(super) fn name(self, at: usize) -> Option<(usize, usize)> {
        let (end, _) = if self.byte(at) == b'"' { self.string(at)? } else { return None };
        let colon = self.spaces(end);
        (self.byte(colon) == b':').then_some((end, colon + 1))
    }

    #[inline(always)]
    fn string(self, open: usize) -> Option<(usize, Kind)> {
        let stop = find(self.bytes, open + 1, needs_escape);
        if self.byte(stop) == b'"' {
            Some((stop + 1, Kind::String))
        } else {
            Some((self.escaped_string(stop)?, Kind::Escaped))
        }
    }

    /// Goes on from a string's first escape.
    #[inline(never)]
    fn escaped_string(self, mut at: usize) -> Option<usize> {
        loop {
            at += match self.bytes.get(at..)? {
                [b'"', ..] => return Some(at + 1),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                escape => match code_unit(escape)? {
                    0xd800..0xdc00 if matches!(code_unit(&escape[6..])?, 0xdc00..0xe000) => 12,
                    0xd800..0xe000 => return None,
                    _ => 6,
                },
            };
            at = find(self.bytes, at, needs_escape);
        }
    }

    #[inline(always)]
    fn number(self, start: usize) -> Option<usize> {
        let whole = start + usize::from(self.byte(start) == b'-');
        let mut end = self.digits(whole)?;
        if self.byte(whole) == b'0' && end > whole + 1 {
            return None;
        }
        if self.byte(end) == b'.' {
            end = self.digits(end + 1)?;
        }
        if matches!(self.byte(end), b'e' | b'E') {
            end = self.digits(end + 1 + usize::from(matches!(self.byte(end + 1), b'+' | b'-')))?;
        }
        (end - start <= MAX_NUMBER_BYTES).then_some(end)
    }

    /// Passes over one digit or more.
    #[inline(always)]
    fn digits(self, at: usize) -> Option<usize> {
        let end = find(self.bytes, at, |bytes| not(within(bytes, Vector::splat(b'0'), Vector::splat(9))));
        (end > at).then_some(end)
    }
}

/// The number in an escape such as `\u00e9`.
fn code_unit(text: &[u8]) -> Option<u32> {
    let digits = text.strip_prefix(b"\\u")?.first_chunk::<4>()?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
}
