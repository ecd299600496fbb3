//! Keeps an encoded sample of each shape of key and value, so that a restore can test them all against the current
//! types. Otherwise an incompatible type would fail only at some later read of a cold key.

use serde::Serialize;
use serde_bytes::ByteBuf;

use crate::codec::{self, Coverage, Data, RoundTrips, Shape};
use crate::error::{Cause, Error, Result};
use crate::key::{Key, KeyHash, KeyHasher};
use crate::notice::Notice;
use crate::state::storage::snapshot::TypeSamples;

/// These limits keep the manifest small, whatever the types are.
const MAX_SAMPLES: usize = 256;
const MAX_SAMPLE_BYTES: usize = 16 << 10;
const MAX_FIRST_SAMPLE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct KeyValueSampler {
    pub(crate) keys: TypeSampler,
    pub(crate) values: TypeSampler,
}

/// Collects the samples of one type.
#[derive(Default)]
pub(crate) struct TypeSampler {
    samples: Vec<ByteBuf>,
    /// The shapes of the kept samples, plus that of the value being observed.
    seen: Coverage,
    /// The shapes of the kept samples.
    kept: Coverage,
    round_trips: RoundTrips,
}

/// The error that refuses a checkpoint for a changed type. `what` follows "its", and `why` keeps its remedy.
pub(crate) fn changed_type(what: &str, why: impl Into<Cause>) -> Error {
    let context = format!("the type of its {what} has changed since the checkpoint: ");
    Error::mismatch(Notice::of_error(&*why.into()).prefixed(context).to_error())
}

/// A key's sample is `(hash, key)`. This drops the pair's `[1]` from the field's path, which would puzzle the user.
fn changed_key(why: Cause) -> Error {
    changed_type("key", why.to_string().replace("the field `[1]` no longer fits: ", "").replace("`[1].", "`"))
}

impl KeyValueSampler {
    /// Checks that the current types can read the stored samples. `what` names the values in an error.
    pub(crate) fn restore<'a, K: Key, V: Data>(
        stored: impl Iterator<Item = &'a TypeSamples>,
        what: &str,
        may_drop: bool,
    ) -> Result<Self, Error> {
        let mut samples = Self::default();
        for set in stored {
            for bytes in &set.keys {
                let (hash, key): (KeyHash, K) =
                    samples.keys.restore_within(bytes, true, |pair: &(_, K)| &pair.1).map_err(changed_key)?;
                if KeyHasher::default().hash(&key)? != hash {
                    let why = "a key's fields and their order pick its worker, and can't change";
                    return Err(changed_type("key", why));
                }
            }
            for bytes in &set.values {
                samples.values.restore::<V>(bytes, may_drop).map_err(|why| changed_type(what, why))?;
            }
        }
        Ok(samples)
    }

    pub(crate) fn stored(&self) -> TypeSamples {
        TypeSamples { keys: self.keys.samples.clone(), values: self.values.samples.clone() }
    }

    /// Samples a key and value that are about to be stored, and returns an estimate of their heap memory.
    #[inline]
    pub(crate) fn observe(
        &mut self,
        hash: KeyHash,
        key: &impl Data,
        value: Option<&impl Data>,
    ) -> Result<usize> {
        let shape = Shape::of(key, Some(&mut self.keys.seen))?;
        let key_bytes = self.keys.keep_if_new(shape, &(hash, key), "the key", key)?.heap_bytes;
        Ok(key_bytes + value.map_or(Ok(0), |value| self.values.observe(value))?)
    }

    /// Encodes and samples a key in one walk.
    #[inline]
    pub(crate) fn append_key(&mut self, out: &mut Vec<u8>, hash: KeyHash, key: &impl Data) -> Result<Shape> {
        let shape = Shape::of_appended(out, key, Some(&mut self.keys.seen))?;
        self.keys.keep_if_new(shape, &(hash, key), "the key", key)
    }

    /// Encodes and samples a value in one walk.
    #[inline]
    pub(crate) fn append_value(&mut self, out: &mut Vec<u8>, value: &impl Data) -> Result<Shape> {
        let shape = Shape::of_appended(out, value, Some(&mut self.values.seen))?;
        self.values.keep_if_new(shape, value, "a value", value)
    }

    /// Whether every value should still go through `check`, as at the start of a run.
    #[inline]
    pub(crate) fn is_eager(&self) -> bool {
        self.keys.round_trips.is_eager() && self.values.round_trips.is_eager()
    }

    /// Rejects a key or value that would not survive being stored, so that a job can't work only until its first spill.
    #[inline(never)]
    pub(crate) fn check(&mut self, key: &impl Key, value: Option<&impl Data>) -> Result<()> {
        let with_key = |cause| Cause::from(format!("key {key:?}: {cause}"));
        self.keys.round_trips.check("the key", key).map_err(with_key)?;
        value.map_or(Ok(()), |value| self.values.round_trips.check("a value", value)).map_err(with_key)
    }
}

impl TypeSampler {
    /// Decodes a stored sample as the current type, and keeps it for the next checkpoint.
    pub(crate) fn restore<T: Data>(&mut self, stored: &[u8], may_drop: bool) -> Result<T> {
        self.restore_within(stored, may_drop, |value: &T| value)
    }

    /// Like `restore`, for a sample of which only a `part` is the user's own type.
    fn restore_within<T: Data, P: Data>(
        &mut self,
        stored: &[u8],
        may_drop: bool,
        part: fn(&T) -> &P,
    ) -> Result<T> {
        let value: T = codec::decode_sample(stored, may_drop)?;
        let current = codec::encode(&value)?;
        self.round_trips.check("a value", &value)?;
        // If the current type encodes the sample differently, its shape needs a sample of its own.
        if current.len() == stored.len() {
            Shape::of(part(&value), Some(&mut self.kept))?;
            self.seen.clone_from(&self.kept);
        }
        // Keep the new encoding if fields may be dropped, so that the user has to allow that only once.
        self.keep(if may_drop { &current } else { stored });
        Ok(value)
    }

    /// Keeps the value if its shape is new, and returns an estimate of its heap memory.
    #[inline]
    pub(crate) fn observe(&mut self, value: &impl Data) -> Result<usize> {
        let shape = Shape::of(value, Some(&mut self.seen))?;
        Ok(self.keep_if_new(shape, value, "a value", value)?.heap_bytes)
    }

    /// Samples `value` if `shape` is new. That is the shape of `part`, which is the user's own type within it.
    #[inline(always)]
    fn keep_if_new(
        &mut self,
        shape: Shape,
        value: &impl Serialize,
        what: &str,
        part: &impl Data,
    ) -> Result<Shape> {
        if shape.is_new {
            self.check_and_keep(value, what, part)?;
        }
        Ok(shape)
    }

    #[cold]
    fn check_and_keep(&mut self, value: &impl Serialize, what: &str, part: &impl Data) -> Result<()> {
        self.round_trips.check(what, part)?;
        if self.samples.len() < MAX_SAMPLES {
            let bytes = codec::encode(value)?;
            if self.has_room_for(&bytes) {
                self.kept.clone_from(&self.seen);
                self.keep(&bytes);
            } else {
                // Too large to keep. Forget the shape, so that a smaller value of it can be sampled later.
                self.seen.clone_from(&self.kept);
            }
        }
        Ok(())
    }

    /// Samples the bytes of a user's own codec. Their shape is unknown, so the first value stands for all.
    #[inline]
    pub(crate) fn observe_opaque(&mut self, bytes: &[u8]) {
        if self.samples.is_empty() && self.has_room_for(bytes) {
            self.keep(bytes);
        }
    }

    pub(crate) fn keep(&mut self, bytes: &[u8]) {
        if self.samples.iter().all(|sample| **sample != *bytes) {
            self.samples.push(ByteBuf::from(bytes));
        }
    }

    fn has_room_for(&self, bytes: &[u8]) -> bool {
        bytes.len() <= if self.samples.is_empty() { MAX_FIRST_SAMPLE_BYTES } else { MAX_SAMPLE_BYTES }
    }
}
