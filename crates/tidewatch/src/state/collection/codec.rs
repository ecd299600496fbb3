//! How a handle's values become bytes.

use crate::codec::{self, Data};
use crate::error::Result;
use crate::state::store::TypeSampler;

/// Turns a state handle's values into bytes and back, for types that have an encoding of their own.
///
/// ```
/// use std::io::Write;
/// use tidewatch::{Codec, ValueState};
///
/// const TEXT: Codec<String> = Codec::new(
///     |text, out| Ok(out.write_all(text.as_bytes())?),
///     |bytes| Ok(str::from_utf8(bytes)?.to_owned()),
/// );
/// const NOTE: ValueState<String> = ValueState::with_codec("note", TEXT);
/// ```
pub struct Codec<T> {
    pub(crate) encode: fn(&T, &mut Vec<u8>) -> Result<()>,
    pub(crate) decode: fn(&[u8]) -> Result<T>,
    sampling: Option<Sampling<T>>,
}

/// A serde codec's functions to observe a value and to restore a sample. Only serde shows a value's shape.
type Sampling<T> =
    (fn(&mut TypeSampler, &T) -> Result<usize>, fn(&mut TypeSampler, &[u8], bool) -> Result<T>);

impl<T> Codec<T> {
    /// `encode` appends a value's bytes, and `decode` is given exactly those.
    ///
    /// A job that resumes first tries `decode` on one stored value, and is refused if that fails.
    pub const fn new(encode: fn(&T, &mut Vec<u8>) -> Result<()>, decode: fn(&[u8]) -> Result<T>) -> Self {
        Self { encode, decode, sampling: None }
    }

    /// The default: MessagePack with field names, through serde.
    pub const fn serde() -> Self
    where
        T: Data,
    {
        Self {
            encode: |value, out| codec::append(out, value),
            decode: |bytes| codec::decode(bytes),
            sampling: Some((|sampler, value| sampler.observe(value), TypeSampler::restore)),
        }
    }

    pub(super) fn is_opaque(&self) -> bool {
        self.sampling.is_none()
    }

    /// Samples a value that is being stored as `bytes`.
    #[inline]
    pub(super) fn observe(&self, sampler: &mut TypeSampler, value: &T, bytes: &[u8]) -> Result<()> {
        match self.sampling {
            Some((observe, _)) => _ = observe(sampler, value)?,
            None => sampler.observe_opaque(bytes),
        }
        Ok(())
    }

    pub(super) fn restore(&self, sampler: &mut TypeSampler, sample: &[u8], may_drop: bool) -> Result<T> {
        match self.sampling {
            Some((_, restore)) => restore(sampler, sample, may_drop),
            None => (self.decode)(sample).inspect(|_| sampler.keep(sample)),
        }
    }
}

impl<T> Clone for Codec<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Codec<T> {}
