//! How values become bytes: MessagePack with field names.
//!
//! Positional encodings misread a changed struct silently, and can't read `flatten` or `untagged` types.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Result;

/// A value that can be kept as state or sent to another worker. Derive serde's two traits to get it.
pub trait Data: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Data for T {}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(|error| format!("a value could not be encoded: {error}").into())
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| format!("a value could not be decoded: {error}").into())
}
