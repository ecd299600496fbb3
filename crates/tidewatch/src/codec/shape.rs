//! What the encoder learns of a value as it walks it: an estimate of its memory, and whether it has a field or variant
//! not seen before.

use std::ops::Range;

use serde::Serialize;

use super::encoder;
use crate::error::Result;

const ALLOCATION_BYTES: usize = 16;
const COVERAGE_BITS: u32 = 14;
const COVERAGE_WORDS: usize = 1 << (COVERAGE_BITS - 6);

/// A bit set of the hashed paths (fields and variants) that the values of one type have used so far.
#[derive(Clone)]
pub(crate) struct Coverage(Box<[u64; COVERAGE_WORDS]>);

impl Default for Coverage {
    fn default() -> Self {
        Self(Box::new([0; COVERAGE_WORDS]))
    }
}

/// The result of inspecting one value. Inspecting fails if the encoding would lose a part of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shape {
    /// An estimate of what the value owns on the heap.
    pub(crate) heap_bytes: usize,
    /// The number of fields and items visited, as a measure of the inspection's cost.
    pub(crate) nodes: usize,
    /// Whether the value used a path that the coverage didn't have.
    pub(crate) is_new: bool,
    /// Whether a text lies outside the value's own bytes, so that reading it may be a further cache miss.
    pub(crate) has_distant_text: bool,
}

impl Shape {
    #[inline]
    pub(crate) fn of(value: &impl Serialize, coverage: Option<&mut Coverage>) -> Result<Self> {
        Ok(encoder::inspect(value, Inspection::of(value, coverage))?.shape)
    }

    /// Like `of`, and appends the value's encoding to `out` in the same walk.
    #[inline]
    pub(crate) fn of_appended(
        out: &mut Vec<u8>,
        value: &impl Serialize,
        coverage: Option<&mut Coverage>,
    ) -> Result<Self> {
        Ok(encoder::write(out, value, Inspection::of(value, coverage))?.shape)
    }
}

/// Where a part is in its value: a hash of the fields and variants that lead to it, above two flags.
#[derive(Clone, Copy)]
pub(super) struct Path(u64);

impl Path {
    pub(super) const ROOT: Self = Self(0);
    /// The part is directly inside a `Some`.
    const SOME: u64 = 1;
    /// A collection encloses the part, so even a number takes heap memory.
    const IN_COLLECTION: u64 = 2;
    const FLAGS: u64 = Self::SOME | Self::IN_COLLECTION;

    #[inline(always)]
    pub(super) fn child(self, field: usize) -> Self {
        let mixed = (self.0 & !Self::SOME).rotate_left(23) ^ (field as u64 + 1);
        Self(mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) & !Self::FLAGS | self.0 & Self::IN_COLLECTION)
    }

    #[inline(always)]
    pub(super) fn some(self) -> Self {
        Self(self.0 | Self::SOME)
    }

    #[inline(always)]
    pub(super) fn is_some(self) -> bool {
        self.0 & Self::SOME != 0
    }

    #[inline(always)]
    pub(super) fn in_collection(self) -> Self {
        Self(self.0 | Self::IN_COLLECTION)
    }
}

/// What a path ends in.
#[derive(Clone, Copy)]
pub(super) struct Leaf(usize);

impl Leaf {
    pub(super) const NIL: Self = Self(0);
    const COLLECTION: Self = Self(1);
    pub(super) const BOOL: Self = Self(2);
    pub(super) const CHAR: Self = Self(3);
    pub(super) const FLOAT: Self = Self(4);
    pub(super) const INTEGER: Self = Self(5);
    pub(super) const STRING: Self = Self(6);
    pub(super) const BYTES: Self = Self(7);

    /// A variant of an enum. A struct or a tuple counts as variant 0.
    #[inline(always)]
    pub(super) fn variant(number: u32) -> Self {
        Self(number as usize + 8)
    }

    /// Gives default values a path of their own: only they survive a field that isn't read back, so they prove nothing.
    #[inline(always)]
    pub(super) fn or_default(self, is_default: bool) -> Self {
        Self(self.0 | usize::from(is_default) << 15)
    }
}

/// Is shown each part of a value by the encoder.
pub(super) trait Inspector {
    /// Whether a part that would be read back as something else is an error.
    const REFUSES_LOSS: bool;

    /// A part that takes `bytes` of its owner's memory.
    fn leaf(&mut self, path: Path, leaf: Leaf, bytes: usize);
    fn text(&mut self, path: Path, leaf: Leaf, text: &[u8]);
    fn collection(&mut self, path: Path);
}

pub(super) struct NoInspection;

impl Inspector for NoInspection {
    const REFUSES_LOSS: bool = false;

    #[inline(always)]
    fn leaf(&mut self, _: Path, _: Leaf, _: usize) {}

    #[inline(always)]
    fn text(&mut self, _: Path, _: Leaf, _: &[u8]) {}

    #[inline(always)]
    fn collection(&mut self, _: Path) {}
}

struct Inspection<'a> {
    shape: Shape,
    coverage: Option<&'a mut [u64; COVERAGE_WORDS]>,
    /// The addresses of the value's own bytes.
    addresses: Range<usize>,
}

impl<'a> Inspection<'a> {
    #[inline(always)]
    fn of<T>(value: &T, coverage: Option<&'a mut Coverage>) -> Self {
        let (start, coverage) = (std::ptr::from_ref(value).addr(), coverage.map(|it| &mut *it.0));
        Self { shape: Shape::default(), coverage, addresses: start..start + size_of::<T>() }
    }

    #[inline(always)]
    fn allocation(&mut self, path: Path, leaf: Leaf, bytes: usize) {
        self.shape.heap_bytes += bytes + ALLOCATION_BYTES;
        self.leaf(path, leaf, size_of::<Vec<u8>>());
    }
}

impl Inspector for Inspection<'_> {
    const REFUSES_LOSS: bool = true;

    #[inline(always)]
    fn leaf(&mut self, path: Path, leaf: Leaf, bytes: usize) {
        let bit = (path.child(leaf.0).0 >> (u64::BITS - COVERAGE_BITS)) as usize;
        if let Some(words) = &mut self.coverage
            && words[bit / 64] >> (bit % 64) & 1 == 0
        {
            std::hint::cold_path();
            words[bit / 64] |= 1 << (bit % 64);
            self.shape.is_new = true;
        }
        self.shape.heap_bytes += if path.0 & Path::IN_COLLECTION != 0 { bytes } else { 0 };
        self.shape.nodes += 1;
    }

    #[inline(always)]
    fn text(&mut self, path: Path, leaf: Leaf, text: &[u8]) {
        self.shape.has_distant_text |= !text.is_empty() && !self.addresses.contains(&text.as_ptr().addr());
        self.allocation(path, leaf, text.len());
    }

    #[inline(always)]
    fn collection(&mut self, path: Path) {
        self.shape.nodes += 1;
        self.allocation(path, Leaf::COLLECTION, 0);
    }
}
