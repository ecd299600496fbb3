//! A serde serializer that writes nothing. It estimates a value's memory, notices a field or variant not seen before,
//! and rejects what the encoding would lose.

use std::fmt::Display;

use prefetch_index::prefetch_index;
use serde::ser::{self, Serialize};

use crate::error::Result;

const ALLOCATION_BYTES: usize = 16;
const COVERAGE_BITS: u32 = 14;

/// A bit set of the hashed paths (fields and variants) that the values of one type have used so far.
#[derive(Clone)]
pub(crate) struct Coverage(Vec<u64>);

impl Default for Coverage {
    fn default() -> Self {
        Self(vec![0; 1 << (COVERAGE_BITS - 6)])
    }
}

/// The result of inspecting one value, and the serializer that computes it.
#[derive(Default)]
pub(crate) struct Shape<'a> {
    /// An estimate of what the value owns on the heap.
    pub(crate) heap_bytes: usize,
    /// The number of fields and items visited, as a measure of the inspection's cost.
    pub(crate) nodes: usize,
    /// Whether the value used a path that the coverage didn't have.
    pub(crate) is_new: bool,
    coverage: Option<&'a mut Coverage>,
    path: u64,
    /// How many collections enclose the current field. Inside one, even numbers take heap memory.
    collections: usize,
    in_some: bool,
}

impl<'a> Shape<'a> {
    #[inline]
    pub(crate) fn of(value: &impl Serialize, coverage: Option<&'a mut Coverage>) -> Result<Self> {
        let mut shape = Self { coverage, ..Self::default() };
        value.serialize(&mut shape)?;
        Ok(shape)
    }

    #[inline]
    fn leaf(&mut self, kind: usize, bytes: usize) -> Visited {
        let bit = (child_path(self.path, kind) >> (u64::BITS - COVERAGE_BITS)) as usize;
        if let Some(word) = self.coverage.as_mut().map(|coverage| &mut coverage.0[bit / 64]) {
            self.is_new |= *word >> (bit % 64) & 1 == 0;
            *word |= 1 << (bit % 64);
        }
        self.heap_bytes += if self.collections > 0 { bytes } else { 0 };
        (self.nodes, self.in_some) = (self.nodes + 1, false);
        Ok(())
    }

    #[inline]
    fn allocation(&mut self, kind: usize, bytes: usize) -> Visited {
        self.heap_bytes += bytes + ALLOCATION_BYTES;
        self.leaf(kind, size_of::<Vec<u8>>())
    }

    /// Visits a string or bytes, and prefetches them, since an inspected value is usually encoded next.
    #[inline]
    fn text(&mut self, kind: usize, bytes: &[u8]) -> Visited {
        for at in [0, bytes.len() / 2, bytes.len().saturating_sub(1)] {
            prefetch_index(bytes, at);
        }
        self.allocation(or_default(kind, bytes.is_empty()), bytes.len())
    }

    fn nil(&mut self) -> Visited {
        let refusal = "`Some(None)` and `Some(())` would be read back as `None`: use an enum";
        if self.in_some { Err(EncodeError(refusal.to_owned())) } else { self.leaf(0, 8) }
    }

    #[inline]
    fn inside(&mut self, field: usize, value: &(impl Serialize + ?Sized)) -> Visited {
        let outer = self.path;
        (self.path, self.in_some) = (child_path(outer, field), false);
        value.serialize(&mut *self)?;
        self.path = outer;
        Ok(())
    }

    #[inline]
    fn begin(&mut self, variant: u32, is_collection: bool) -> Result<Compound<'_, 'a>, EncodeError> {
        self.leaf(variant as usize + 8, 0)?;
        if is_collection {
            self.allocation(1, 0)?;
            self.collections += 1;
        }
        Ok(Compound { shape: self, field: (variant as usize) << 16, is_collection })
    }
}

/// Gives default values a path of their own: only they survive a field that isn't read back, so they prove nothing.
#[inline]
fn or_default(kind: usize, is_default: bool) -> usize {
    kind | usize::from(is_default) << 15
}

#[inline]
fn child_path(path: u64, field: usize) -> u64 {
    (path.rotate_left(23) ^ (field as u64 + 1)).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

#[derive(Debug, thiserror::Error)]
#[error("a value could not be encoded: {0}")]
pub(crate) struct EncodeError(String);

type Visited = Result<(), EncodeError>;

impl ser::Error for EncodeError {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

macro_rules! numbers {
    ($($method:ident: $number:ty = $kind:literal),*) => {$(
        #[inline]
        fn $method(self, number: $number) -> Visited {
            self.leaf(or_default($kind, number == <$number>::default()), size_of::<$number>())
        }
    )*};
}

macro_rules! compound_starts {
    ($($method:ident($($name:tt: $type:ty),*) => begin $arguments:tt;)*) => {$(
        fn $method(self, $($name: $type),*) -> Result<Compound<'s, 'a>, EncodeError> {
            self.begin $arguments
        }
    )*};
}

impl<'s, 'a> ser::Serializer for &'s mut Shape<'a> {
    type Ok = ();
    type Error = EncodeError;
    type SerializeSeq = Compound<'s, 'a>;
    type SerializeTuple = Compound<'s, 'a>;
    type SerializeTupleStruct = Compound<'s, 'a>;
    type SerializeTupleVariant = Compound<'s, 'a>;
    type SerializeMap = Compound<'s, 'a>;
    type SerializeStruct = Compound<'s, 'a>;
    type SerializeStructVariant = Compound<'s, 'a>;

    numbers! {
        serialize_bool: bool = 2, serialize_char: char = 3, serialize_f32: f32 = 4, serialize_f64: f64 = 4,
        serialize_i8: i8 = 5, serialize_i16: i16 = 5, serialize_i32: i32 = 5, serialize_i64: i64 = 5,
        serialize_u8: u8 = 5, serialize_u16: u16 = 5, serialize_u32: u32 = 5, serialize_u64: u64 = 5,
        serialize_i128: i128 = 5, serialize_u128: u128 = 5
    }

    fn serialize_str(self, text: &str) -> Visited {
        self.text(6, text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Visited {
        self.text(7, bytes)
    }

    fn serialize_none(self) -> Visited {
        self.nil()
    }

    fn serialize_unit(self) -> Visited {
        self.nil()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Visited {
        self.in_some = true;
        value.serialize(self)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Visited {
        self.leaf(8, 0)
    }

    fn serialize_unit_variant(self, _: &str, variant: u32, _: &str) -> Visited {
        self.leaf(variant as usize + 8, 8)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Visited {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &str, variant: u32, _: &str, value: &T) -> Visited
    where
        T: Serialize + ?Sized,
    {
        self.inside((variant as usize) << 16, value)
    }

    compound_starts! {
        serialize_seq(_: Option<usize>) => begin(0, true);
        serialize_map(_: Option<usize>) => begin(0, true);
        serialize_tuple(_: usize) => begin(0, false);
        serialize_tuple_struct(_: &'static str, _: usize) => begin(0, false);
        serialize_struct(_: &'static str, _: usize) => begin(0, false);
        serialize_tuple_variant(_: &'static str, variant: u32, _: &'static str, _: usize) => begin(variant, false);
        serialize_struct_variant(_: &'static str, variant: u32, _: &'static str, _: usize) => begin(variant, false);
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

pub(crate) struct Compound<'s, 'a> {
    shape: &'s mut Shape<'a>,
    /// The path component of the current item. A collection's items share one; each field of a struct has its own.
    field: usize,
    is_collection: bool,
}

impl Compound<'_, '_> {
    #[inline]
    fn item(&mut self, offset: usize, value: &(impl Serialize + ?Sized)) -> Visited {
        self.field += usize::from(!self.is_collection);
        self.shape.inside(self.field + offset, value)
    }
}

macro_rules! compounds {
    ($($trait:ident { $($method:ident($($name:ident)?) at $offset:literal),* })*) => {$(
        impl ser::$trait for Compound<'_, '_> {
            type Ok = ();
            type Error = EncodeError;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Visited {
                    // Serde may skip a field, so the name's length helps to tell a field from its neighbours.
                    self.item($offset $(+ ($name.len() << 8))?, value)
                }
            )*

            #[inline]
            fn end(self) -> Visited {
                self.shape.collections -= usize::from(self.is_collection);
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() at 0 }
    SerializeTuple { serialize_element() at 0 }
    SerializeTupleStruct { serialize_field() at 0 }
    SerializeTupleVariant { serialize_field() at 0 }
    SerializeMap { serialize_key() at 0, serialize_value() at 1 }
    SerializeStruct { serialize_field(name) at 0 }
    SerializeStructVariant { serialize_field(name) at 0 }
}
