//! Serialization of state and records: MessagePack with field names. A positional encoding would silently misread a
//! changed struct, and can't read `flatten` or `untagged` types.
//!
//! Serde doesn't promise that a value reads back as it was written, so this module also checks that: `shape` finds the
//! values worth testing, `round_trip` tests them, and `evolution` tests stored samples against a changed type.
//!
//! May import: no other folder.

mod encoder;
mod evolution;
mod json;
mod round_trip;
mod shape;

pub(crate) use evolution::{decode_next_stored, decode_sample};
pub use json::Json;
pub(crate) use round_trip::RoundTrips;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub(crate) use shape::{Coverage, Shape};

use self::shape::NoInspection;
use crate::error::Result;

/// A value that can be kept as state or sent to another worker. Derive serde's two traits to get it.
///
/// The encoding can't tell `Some(None)` or `Some(())` from `None`, so storing one of those is an error. So is a value
/// that serde reads otherwise than it writes it, such as with `rename_all(deserialize = "…")` or `deserialize_with`.
pub trait Data: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Data for T {}

/// Encodes a value, after checking with [`Shape`] that the encoding can represent it. `append` skips that check.
pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Shape::of_appended(&mut bytes, value, None).map(|_| bytes)
}

#[inline]
pub(crate) fn append(out: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    encoder::write(out, value, NoInspection).map(drop)
}

/// Begins an array whose `length` items the caller appends one by one.
#[inline(always)]
pub(crate) fn begin_array(out: &mut Vec<u8>, length: usize) {
    encoder::Container::Array.begin(out, length);
}

#[inline(always)]
pub(crate) fn append_nil(out: &mut Vec<u8>) {
    // Writing to a `Vec` can't fail.
    _ = rmp::encode::write_nil(out);
}

/// Prefetches the strings and bytes of a value that will soon be encoded.
#[inline]
pub(crate) fn prefetch_texts(value: &impl Serialize) {
    // Encoding the value reports any error.
    _ = encoder::inspect(value, NoInspection);
}

/// Decodes a value. After a failure it decodes again, slowly, so that the error can name the field.
#[inline]
pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).or_else(|_| {
        serde_path_to_error::deserialize(&mut rmp_serde::Deserializer::from_read_ref(bytes))
            .map_err(|error| format!("a value could not be decoded: {error}").into())
    })
}

/// Decodes the first of several values, and moves `bytes` past it.
pub(crate) fn decode_next<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    let before = *bytes;
    rmp_serde::from_read(bytes).or_else(|_| decode(before))
}

#[cfg(test)]
mod tests;
