//! A quick deserializer for the forms that the encoder writes.
//!
//! It has no error messages, and gives up on anything unusual, such as a struct that is stored as an array. The caller
//! then asks `rmp_serde`, which decides what can be read. So this module may refuse too much, but never too little.

use serde::de::{self, Deserialize, DeserializeSeed, Visitor};

use super::markers::{self, Lengths};

/// Values that are nested deeper are left to `rmp_serde`.
const MAX_DEPTH: u8 = 64;

/// Decodes the first value in `bytes`, and returns it with the bytes after it.
#[inline]
pub(super) fn decode<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Option<(T, &'de [u8])> {
    let mut decoder = Decoder { rest: bytes, depth: 0, has_given_up: false };
    let value = T::deserialize(&mut decoder).ok()?;
    (!decoder.has_given_up).then_some((value, decoder.rest))
}

#[derive(Debug, thiserror::Error)]
#[error("the value is not in its usual form")]
struct GaveUp;

impl de::Error for GaveUp {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

type Decoded<T> = Result<T, GaveUp>;

struct Decoder<'de> {
    rest: &'de [u8],
    depth: u8,
    /// A type may catch an error and use a default, which would hide that `rmp_serde` could have read the value.
    has_given_up: bool,
}

impl<'de> Decoder<'de> {
    #[inline(always)]
    fn attempt<T>(&mut self, decode: impl FnOnce(&mut Self) -> Decoded<T>) -> Decoded<T> {
        let result = decode(self);
        if result.is_err() {
            self.has_given_up = true;
        }
        result
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        markers::take_array(&mut self.rest).ok_or(GaveUp)
    }

    #[inline(always)]
    fn peek(&self) -> Decoded<u8> {
        self.rest.first().copied().ok_or(GaveUp)
    }

    /// Takes the next byte if it is this marker.
    #[inline(always)]
    fn take_if(&mut self, marker: u8) -> bool {
        self.rest.strip_prefix(&[marker]).map(|rest| self.rest = rest).is_some()
    }

    #[inline(always)]
    fn is_next(&self, lengths: Lengths) -> bool {
        self.rest
            .split_first()
            .is_some_and(|(&marker, mut rest)| markers::take_length(&mut rest, marker, lengths).is_some())
    }

    #[inline(always)]
    fn length(&mut self, lengths: Lengths) -> Decoded<usize> {
        let [marker] = self.take()?;
        markers::take_length(&mut self.rest, marker, lengths).ok_or(GaveUp)
    }

    #[inline(always)]
    fn text(&mut self, lengths: Lengths) -> Decoded<&'de [u8]> {
        let length = self.length(lengths)?;
        self.rest.split_off(..length).ok_or(GaveUp)
    }

    #[inline]
    fn number<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        let [marker] = self.take()?;
        match marker {
            ..0x80 => visitor.visit_u8(marker),
            markers::U8 => visitor.visit_u8(u8::from_be_bytes(self.take()?)),
            markers::U16 => visitor.visit_u16(u16::from_be_bytes(self.take()?)),
            markers::U32 => visitor.visit_u32(u32::from_be_bytes(self.take()?)),
            markers::U64 => visitor.visit_u64(u64::from_be_bytes(self.take()?)),
            markers::I8 => visitor.visit_i8(i8::from_be_bytes(self.take()?)),
            markers::I16 => visitor.visit_i16(i16::from_be_bytes(self.take()?)),
            markers::I32 => visitor.visit_i32(i32::from_be_bytes(self.take()?)),
            markers::I64 => visitor.visit_i64(i64::from_be_bytes(self.take()?)),
            markers::F32 => visitor.visit_f32(f32::from_be_bytes(self.take()?)),
            markers::F64 => visitor.visit_f64(f64::from_be_bytes(self.take()?)),
            0xe0.. => visitor.visit_i8(marker as i8),
            _ => Err(GaveUp),
        }
    }

    #[inline]
    fn bool<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        match self.take()? {
            [marker @ (markers::FALSE | markers::TRUE)] => visitor.visit_bool(marker == markers::TRUE),
            _ => Err(GaveUp),
        }
    }

    #[inline]
    fn unit<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        if self.take_if(markers::NIL) { visitor.visit_unit() } else { Err(GaveUp) }
    }

    #[inline]
    fn unit_struct<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        if self.length(markers::ARRAY)? == 0 { visitor.visit_unit() } else { Err(GaveUp) }
    }

    #[inline]
    fn i128<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        visitor.visit_i128(self.wide_integer()? as i128)
    }

    #[inline]
    fn u128<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        visitor.visit_u128(self.wide_integer()?)
    }

    fn wide_integer(&mut self) -> Decoded<u128> {
        let before = self.rest.len();
        let bytes = self.text(markers::BINARY)?.try_into().map_err(|_| GaveUp)?;
        // Only a length of one byte is allowed here.
        if before - self.rest.len() == 2 + size_of::<u128>() {
            Ok(u128::from_be_bytes(bytes))
        } else {
            Err(GaveUp)
        }
    }

    #[inline]
    fn string<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        visit_string(self.text(markers::STRING)?, visitor)
    }

    #[inline]
    fn option<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        if self.take_if(markers::NIL) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// Lets `visit` read the next `left` items or pairs, and checks that it reads them all.
    #[inline(always)]
    fn nested<T, const NAMED: bool>(
        &mut self,
        left: usize,
        visit: impl FnOnce(&mut Parts<'_, 'de, NAMED>) -> Decoded<T>,
    ) -> Decoded<T> {
        if self.depth >= MAX_DEPTH {
            return Err(GaveUp);
        }
        self.depth += 1;
        let mut parts = Parts { decoder: self, left };
        let result = visit(&mut parts);
        // The flag fails the whole value, which saves moving this part of it again.
        self.has_given_up |= parts.left > 0;
        self.depth -= 1;
        result
    }

    #[inline]
    fn array<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        let length = self.length(markers::ARRAY)?;
        self.nested::<_, false>(length, |items| visitor.visit_seq(items))
    }

    #[inline]
    fn map<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        let length = self.length(markers::MAP)?;
        self.nested::<_, false>(length, |pairs| visitor.visit_map(pairs))
    }

    #[inline]
    fn fields<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        let length = self.length(markers::MAP)?;
        self.nested::<_, true>(length, |fields| visitor.visit_map(fields))
    }

    /// A variant is its name, or a map from its name to its content.
    #[inline]
    fn variant<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        let has_content = self.take_if(markers::MAP_OF_ONE);
        self.nested::<_, true>(has_content.into(), |variant| visitor.visit_enum(variant))
    }

    #[inline(always)]
    fn name<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Decoded<T::Value> {
        self.attempt(|decoder| seed.deserialize(Name(decoder.text(markers::STRING)?)))
    }

    fn any<V: Visitor<'de>>(&mut self, visitor: V) -> Decoded<V::Value> {
        match self.peek()? {
            markers::NIL => self.unit(visitor),
            markers::FALSE | markers::TRUE => self.bool(visitor),
            _ if self.is_next(markers::STRING) => self.string(visitor),
            _ if self.is_next(markers::BINARY) => visitor.visit_borrowed_bytes(self.text(markers::BINARY)?),
            _ if self.is_next(markers::ARRAY) => self.array(visitor),
            _ if self.is_next(markers::MAP) => self.map(visitor),
            _ => self.number(visitor),
        }
    }
}

#[inline(always)]
fn visit_string<'de, V: Visitor<'de>>(text: &'de [u8], visitor: V) -> Decoded<V::Value> {
    visitor.visit_borrowed_str(str::from_utf8(text).map_err(|_| GaveUp)?)
}

macro_rules! decoded_by {
    ($($decode:ident: $($method:ident($($unused:ty),*)),*;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Decoded<V::Value> {
            self.attempt(|decoder| decoder.$decode(visitor))
        }
    )*)*};
}

impl<'de> de::Deserializer<'de> for &mut Decoder<'de> {
    type Error = GaveUp;

    decoded_by! {
        any: deserialize_any(), deserialize_ignored_any(), deserialize_identifier(), deserialize_bytes(), deserialize_byte_buf();
        number: deserialize_u8(), deserialize_u16(), deserialize_u32(), deserialize_u64(), deserialize_f32();
        number: deserialize_i8(), deserialize_i16(), deserialize_i32(), deserialize_i64(), deserialize_f64();
        i128: deserialize_i128();
        u128: deserialize_u128();
        bool: deserialize_bool();
        string: deserialize_str(), deserialize_string(), deserialize_char();
        option: deserialize_option();
        unit: deserialize_unit();
        unit_struct: deserialize_unit_struct(&'static str);
        array: deserialize_seq(), deserialize_tuple(usize), deserialize_tuple_struct(&'static str, usize);
        map: deserialize_map();
        fields: deserialize_struct(&'static str, &'static [&'static str]);
        variant: deserialize_enum(&'static str, &'static [&'static str]);
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Decoded<V::Value> {
        self.has_given_up |= name == rmp_serde::MSGPACK_EXT_STRUCT_NAME;
        self.attempt(|decoder| visitor.visit_newtype_struct(decoder))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The unread items of an array, pairs of a map, or content of a variant. If `NAMED`, the keys are names.
struct Parts<'a, 'de, const NAMED: bool> {
    decoder: &'a mut Decoder<'de>,
    left: usize,
}

impl<const NAMED: bool> Parts<'_, '_, NAMED> {
    #[inline(always)]
    fn advance(&mut self) -> bool {
        self.left.checked_sub(1).map(|left| self.left = left).is_some()
    }
}

impl<'de> de::SeqAccess<'de> for Parts<'_, 'de, false> {
    type Error = GaveUp;

    #[inline(always)]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Decoded<Option<T::Value>> {
        if self.advance() { seed.deserialize(&mut *self.decoder).map(Some) } else { Ok(None) }
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de, const NAMED: bool> de::MapAccess<'de> for Parts<'_, 'de, NAMED> {
    type Error = GaveUp;

    #[inline(always)]
    fn next_key_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Decoded<Option<T::Value>> {
        if !self.advance() {
            return Ok(None);
        }
        if NAMED { self.decoder.name(seed) } else { seed.deserialize(&mut *self.decoder) }.map(Some)
    }

    #[inline(always)]
    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Decoded<T::Value> {
        seed.deserialize(&mut *self.decoder)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Parts<'_, 'de, true> {
    type Error = GaveUp;
    type Variant = Self;

    #[inline(always)]
    fn variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Decoded<(T::Value, Self)> {
        Ok((self.decoder.name(seed)?, self))
    }
}

impl<'de> Parts<'_, 'de, true> {
    #[inline(always)]
    fn content<T>(&mut self, decode: impl FnOnce(&mut Decoder<'de>) -> Decoded<T>) -> Decoded<T> {
        if self.advance() { decode(self.decoder) } else { Err(GaveUp) }
    }
}

impl<'de> de::VariantAccess<'de> for &mut Parts<'_, 'de, true> {
    type Error = GaveUp;

    #[inline(always)]
    fn unit_variant(self) -> Decoded<()> {
        if self.left == 0 { Ok(()) } else { Err(GaveUp) }
    }

    #[inline(always)]
    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Decoded<T::Value> {
        self.content(|decoder| seed.deserialize(decoder))
    }

    #[inline(always)]
    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Decoded<V::Value> {
        self.content(|decoder| decoder.array(visitor))
    }

    #[inline(always)]
    fn struct_variant<V: Visitor<'de>>(self, _: &'static [&'static str], visitor: V) -> Decoded<V::Value> {
        self.content(|decoder| decoder.fields(visitor))
    }
}

/// The name of a field or a variant. Derived code can match it as bytes, which saves checking that it is UTF-8.
struct Name<'de>(&'de [u8]);

impl<'de> de::Deserializer<'de> for Name<'de> {
    type Error = GaveUp;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        visit_string(self.0, visitor)
    }

    #[inline(always)]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Decoded<V::Value> {
        visitor.visit_borrowed_bytes(self.0)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum ignored_any
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}
