//! The serializer. It writes the bytes of `rmp_serde::encode::write_named`, and shows each part of the value to an
//! [`Inspector`] on the way, so that a value is walked once.

use std::fmt::Display;

use prefetch_index::prefetch_index;
use rmp::encode;
use rmpv::Value;
use serde::ser::{self, Serialize};

use super::shape::{Inspector, Leaf, Path};
use crate::error::Result;

#[derive(Debug, thiserror::Error)]
#[error("a value could not be encoded: {0}")]
pub(super) struct EncodeError(Box<str>);

impl ser::Error for EncodeError {
    #[cold]
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string().into())
    }
}

type Encoded<T = ()> = Result<T, EncodeError>;

#[derive(Clone, Copy)]
pub(super) enum Container {
    Array,
    Map,
}

impl Container {
    #[inline(always)]
    pub(super) fn begin(self, out: &mut Vec<u8>, length: usize) {
        // Writing to a `Vec` can't fail.
        _ = match self {
            Self::Array => encode::write_array_len(out, length as u32),
            Self::Map => encode::write_map_len(out, length as u32),
        };
    }

    /// Puts the length before the items that were written from `start` on.
    fn begin_at(self, out: &mut Vec<u8>, start: usize, length: usize) {
        let end = out.len();
        self.begin(out, length);
        let added = out.len() - end;
        out[start..].rotate_right(added);
    }
}

/// Appends a value to `out`, and returns the inspector that has seen it.
#[inline]
pub(super) fn write<I: Inspector>(out: &mut Vec<u8>, value: &impl Serialize, inspector: I) -> Result<I> {
    let mut walk = Walk::<I, true> { out: std::mem::take(out), inspector };
    let result = value.serialize(Encoder { walk: &mut walk, path: Path::ROOT });
    *out = walk.out;
    Ok(result.map(|()| walk.inspector)?)
}

/// Walks a value and writes nothing. It prefetches the value's texts, since it is usually written next.
#[inline]
pub(super) fn inspect<I: Inspector>(value: &impl Serialize, inspector: I) -> Result<I> {
    let mut walk = Walk::<I, false> { out: Vec::new(), inspector };
    value.serialize(Encoder { walk: &mut walk, path: Path::ROOT })?;
    Ok(walk.inspector)
}

struct Walk<I, const WRITES: bool> {
    out: Vec<u8>,
    inspector: I,
}

/// Encodes one part of a value. It is two words, so that it is passed in registers.
struct Encoder<'a, I, const WRITES: bool> {
    walk: &'a mut Walk<I, WRITES>,
    path: Path,
}

impl<'a, I: Inspector, const WRITES: bool> Encoder<'a, I, WRITES> {
    /// Drops the result of `write`, since writing to a `Vec` can't fail.
    #[inline(always)]
    fn put<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) {
        if WRITES {
            write(&mut self.walk.out);
        }
    }

    #[inline(always)]
    fn leaf<T>(mut self, leaf: Leaf, bytes: usize, write: impl FnOnce(&mut Vec<u8>) -> T) -> Encoded {
        self.walk.inspector.leaf(self.path, leaf, bytes);
        self.put(write);
        Ok(())
    }

    #[inline(always)]
    fn text<T>(mut self, leaf: Leaf, text: &[u8], write: impl FnOnce(&mut Vec<u8>) -> T) -> Encoded {
        self.walk.inspector.text(self.path, leaf.or_default(text.is_empty()), text);
        if !WRITES {
            for at in [0, text.len() / 2, text.len().saturating_sub(1)] {
                prefetch_index(text, at);
            }
        }
        self.put(write);
        Ok(())
    }

    #[inline(always)]
    fn child(&mut self, field: usize) -> Encoder<'_, I, WRITES> {
        Encoder { walk: self.walk, path: self.path.child(field) }
    }

    /// A variant with content is a map from its name to that content.
    #[inline(always)]
    fn variant(mut self, name: &str) -> Self {
        self.put(|out| {
            Container::Map.begin(out, 1);
            encode::write_str(out, name)
        });
        self
    }

    #[inline(always)]
    fn fields(mut self, variant: u32, container: Container, length: usize) -> Encoded<Fields<'a, I, WRITES>> {
        self.walk.inspector.leaf(self.path, Leaf::variant(variant), 0);
        self.put(|out| container.begin(out, length));
        Ok(Fields { encoder: self, field: (variant as usize) << 16 })
    }

    #[inline(always)]
    fn items(mut self, container: Container, length: Option<usize>) -> Encoded<Items<'a, I, WRITES>> {
        self.walk.inspector.collection(self.path);
        if let Some(length) = length {
            self.put(|out| container.begin(out, length));
        }
        let unmeasured_from = length.is_none().then_some(self.walk.out.len());
        Ok(Items { encoder: Self { path: self.path.in_collection(), ..self }, unmeasured_from, count: 0 })
    }
}

/// Rewrites the tag and the bytes that were written from `start` on as MessagePack's extension type.
#[cold]
fn rewrite_as_extension(out: &mut Vec<u8>, start: usize) -> Encoded {
    let (tag, bytes): (i8, serde_bytes::ByteBuf) =
        rmp_serde::from_slice(&out[start..]).map_err(ser::Error::custom)?;
    out.truncate(start);
    rmpv::encode::write_value(out, &Value::Ext(tag, bytes.into_vec())).map_err(ser::Error::custom)
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) as $leaf:ident => |$out:ident| $write:expr;)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Encoded {
            self.leaf(Leaf::$leaf.or_default($value == <$type>::default()), size_of::<$type>(), |$out| $write)
        }
    )*};
}

impl<'a, I: Inspector, const WRITES: bool> ser::Serializer for Encoder<'a, I, WRITES> {
    type Ok = ();
    type Error = EncodeError;
    type SerializeSeq = Items<'a, I, WRITES>;
    type SerializeMap = Items<'a, I, WRITES>;
    type SerializeTuple = Fields<'a, I, WRITES>;
    type SerializeTupleStruct = Fields<'a, I, WRITES>;
    type SerializeTupleVariant = Fields<'a, I, WRITES>;
    type SerializeStruct = Fields<'a, I, WRITES>;
    type SerializeStructVariant = Fields<'a, I, WRITES>;

    scalars! {
        serialize_bool(value: bool) as BOOL => |out| encode::write_bool(out, value);
        serialize_char(value: char) as CHAR => |out| encode::write_str(out, value.encode_utf8(&mut [0; 4]));
        serialize_f32(value: f32) as FLOAT => |out| encode::write_f32(out, value);
        serialize_f64(value: f64) as FLOAT => |out| encode::write_f64(out, value);
        serialize_i8(value: i8) as INTEGER => |out| encode::write_sint(out, value.into());
        serialize_i16(value: i16) as INTEGER => |out| encode::write_sint(out, value.into());
        serialize_i32(value: i32) as INTEGER => |out| encode::write_sint(out, value.into());
        serialize_i64(value: i64) as INTEGER => |out| encode::write_sint(out, value);
        serialize_u8(value: u8) as INTEGER => |out| encode::write_uint(out, value.into());
        serialize_u16(value: u16) as INTEGER => |out| encode::write_uint(out, value.into());
        serialize_u32(value: u32) as INTEGER => |out| encode::write_uint(out, value.into());
        serialize_u64(value: u64) as INTEGER => |out| encode::write_uint(out, value);
        serialize_i128(value: i128) as INTEGER => |out| encode::write_bin(out, &value.to_be_bytes());
        serialize_u128(value: u128) as INTEGER => |out| encode::write_bin(out, &value.to_be_bytes());
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Encoded {
        self.text(Leaf::STRING, text.as_bytes(), |out| encode::write_str(out, text))
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Encoded {
        self.text(Leaf::BYTES, bytes, |out| encode::write_bin(out, bytes))
    }

    #[inline]
    fn serialize_none(self) -> Encoded {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit(self) -> Encoded {
        if I::REFUSES_LOSS && self.path.is_some() {
            return Err(ser::Error::custom(
                "`Some(None)` and `Some(())` would be read back as `None`: use an enum",
            ));
        }
        self.leaf(Leaf::NIL, 8, encode::write_nil)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Encoded {
        value.serialize(Self { path: self.path.some(), ..self })
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Encoded {
        self.fields(0, Container::Array, 0).map(drop)
    }

    #[inline(always)]
    fn serialize_unit_variant(self, _: &str, variant: u32, name: &str) -> Encoded {
        self.leaf(Leaf::variant(variant), 8, |out| encode::write_str(out, name))
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &str, value: &T) -> Encoded {
        let start = self.walk.out.len();
        value.serialize(Encoder { walk: &mut *self.walk, path: self.path })?;
        match WRITES && name == rmp_serde::MSGPACK_EXT_STRUCT_NAME {
            true => rewrite_as_extension(&mut self.walk.out, start),
            false => Ok(()),
        }
    }

    #[inline(always)]
    fn serialize_newtype_variant<T>(self, _: &str, variant: u32, name: &str, value: &T) -> Encoded
    where
        T: Serialize + ?Sized,
    {
        value.serialize(self.variant(name).child((variant as usize) << 16))
    }

    #[inline(always)]
    fn serialize_seq(self, length: Option<usize>) -> Encoded<Self::SerializeSeq> {
        self.items(Container::Array, length)
    }

    #[inline(always)]
    fn serialize_map(self, length: Option<usize>) -> Encoded<Self::SerializeMap> {
        self.items(Container::Map, length)
    }

    #[inline(always)]
    fn serialize_tuple(self, length: usize) -> Encoded<Self::SerializeTuple> {
        self.fields(0, Container::Array, length)
    }

    #[inline(always)]
    fn serialize_tuple_struct(self, _: &str, length: usize) -> Encoded<Self::SerializeTuple> {
        self.fields(0, Container::Array, length)
    }

    #[inline(always)]
    fn serialize_struct(self, _: &str, length: usize) -> Encoded<Self::SerializeStruct> {
        self.fields(0, Container::Map, length)
    }

    #[inline(always)]
    fn serialize_tuple_variant(
        self,
        _: &str,
        variant: u32,
        name: &str,
        length: usize,
    ) -> Encoded<Self::SerializeTuple> {
        self.variant(name).fields(variant, Container::Array, length)
    }

    #[inline(always)]
    fn serialize_struct_variant(
        self,
        _: &str,
        variant: u32,
        name: &str,
        length: usize,
    ) -> Encoded<Self::SerializeStruct> {
        self.variant(name).fields(variant, Container::Map, length)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// Encodes the fields of a struct or a tuple. Each has a path of its own.
struct Fields<'a, I, const WRITES: bool> {
    encoder: Encoder<'a, I, WRITES>,
    field: usize,
}

macro_rules! fields {
    ($($trait:ident::$method:ident($($name:ident)?),)*) => {$(
        impl<I: Inspector, const WRITES: bool> ser::$trait for Fields<'_, I, WRITES> {
            type Ok = ();
            type Error = EncodeError;

            // Inlined, so that the field's name and path are constants.
            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Encoded {
                $(self.encoder.put(|out| encode::write_str(out, $name));)?
                self.field += 1;
                // Serde may skip a field, so the name's length helps to tell a field from its neighbours.
                value.serialize(self.encoder.child(self.field $(+ ($name.len() << 8))?))
            }

            #[inline(always)]
            fn end(self) -> Encoded {
                Ok(())
            }
        }
    )*};
}

fields! {
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(name),
    SerializeStructVariant::serialize_field(name),
}

/// Encodes the items of a sequence or a map. They share a path.
struct Items<'a, I, const WRITES: bool> {
    encoder: Encoder<'a, I, WRITES>,
    /// Where the items begin, if their number was not known. It is put before them at the end.
    unmeasured_from: Option<usize>,
    count: usize,
}

impl<I: Inspector, const WRITES: bool> Items<'_, I, WRITES> {
    #[inline(always)]
    fn finish(mut self, container: Container) -> Encoded {
        if let Some(start) = self.unmeasured_from {
            self.encoder.put(|out| container.begin_at(out, start, self.count));
        }
        Ok(())
    }
}

impl<I: Inspector, const WRITES: bool> ser::SerializeSeq for Items<'_, I, WRITES> {
    type Ok = ();
    type Error = EncodeError;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Encoded {
        self.count += 1;
        item.serialize(self.encoder.child(0))
    }

    #[inline]
    fn end(self) -> Encoded {
        self.finish(Container::Array)
    }
}

impl<I: Inspector, const WRITES: bool> ser::SerializeMap for Items<'_, I, WRITES> {
    type Ok = ();
    type Error = EncodeError;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Encoded {
        ser::SerializeSeq::serialize_element(self, key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Encoded {
        value.serialize(self.encoder.child(1))
    }

    #[inline]
    fn end(self) -> Encoded {
        self.finish(Container::Map)
    }
}
