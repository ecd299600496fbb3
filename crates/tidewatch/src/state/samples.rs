//! Keeps a stored sample of each shape of key and value, so that a restore can try them all at once. Otherwise a
//! changed type would fail at some later read of a cold key.

use serde::Serialize;
use serde_bytes::ByteBuf;

use crate::codec::{self, Coverage, Data, Shape};
use crate::error::{Error, Result};
use crate::key::{Key, KeyHash, KeyHasher};
use crate::snapshot::SampleSet;

/// These keep the manifest small, whatever the types are.
const MOST_SAMPLES: usize = 256;
const LARGEST_SAMPLE_BYTES: usize = 16 << 10;
const LARGEST_FIRST_SAMPLE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Samples {
    pub(crate) set: SampleSet,
    keys_seen: Seen,
    values_seen: Seen,
}

#[derive(Default)]
struct Seen {
    /// With the value being looked at.
    now: Coverage,
    /// By the samples that were kept.
    kept: Coverage,
}

impl Samples {
    /// Checks that today's types read what was stored. `what` names the values in an error.
    pub(crate) fn restore<'a, K: Key, V: Data>(
        stored: impl Iterator<Item = &'a SampleSet>,
        what: &str,
        may_drop: bool,
    ) -> Result<Self, Error> {
        let refusal = |what: &str, why: &dyn std::fmt::Display| {
            Error::mismatch(format!("the type of its {what} has changed since the checkpoint: {why}"))
        };
        let mut samples = Self::default();
        for set in stored {
            for bytes in set.keys.iter().filter(|bytes| !samples.set.keys.contains(bytes)).collect::<Vec<_>>()
            {
                let stored: (KeyHash, K) =
                    codec::decode_sample(bytes, true).map_err(|why| refusal("key", &why))?;
                if KeyHasher::default().hash(&stored.1)? != stored.0 {
                    return Err(refusal(
                        "key",
                        &"a key's fields and their order pick its worker, and can't change",
                    ));
                }
                Shape::of(&stored, Some(&mut samples.keys_seen.kept))?;
                samples.set.keys.push(bytes.clone());
            }
            for bytes in
                set.values.iter().filter(|bytes| !samples.set.values.contains(bytes)).collect::<Vec<_>>()
            {
                let value: V = codec::decode_sample(bytes, may_drop).map_err(|why| refusal(what, &why))?;
                let today = ByteBuf::from(codec::encode(&value)?);
                // If today's type writes it differently, today's shape needs a sample of its own.
                if today.len() == bytes.len() {
                    Shape::of(&value, Some(&mut samples.values_seen.kept))?;
                }
                // What the user has agreed to drop is not asked about again.
                samples.set.values.push(if may_drop { today } else { bytes.clone() });
            }
        }
        (samples.keys_seen.now, samples.values_seen.now) =
            (samples.keys_seen.kept.clone(), samples.values_seen.kept.clone());
        Ok(samples)
    }

    /// Looks at what is about to be stored, and returns an estimate of the heap that it takes.
    #[inline]
    pub(crate) fn observe(
        &mut self,
        hash: KeyHash,
        key: &impl Serialize,
        value: Option<&impl Serialize>,
    ) -> Result<usize> {
        let of_key = observe(&(hash, key), &mut self.keys_seen, &mut self.set.keys)?;
        Ok(of_key
            + value.map_or(Ok(0), |value| observe(value, &mut self.values_seen, &mut self.set.values))?)
    }
}

#[inline]
fn observe(value: &impl Serialize, seen: &mut Seen, samples: &mut Vec<ByteBuf>) -> Result<usize> {
    let Shape { is_new, heap_bytes, .. } = Shape::of(value, Some(&mut seen.now))?;
    if is_new && samples.len() < MOST_SAMPLES {
        let bytes = ByteBuf::from(codec::encode(value)?);
        if bytes.len() > if samples.is_empty() { LARGEST_FIRST_SAMPLE_BYTES } else { LARGEST_SAMPLE_BYTES } {
            // A smaller value of this shape may yet come.
            seen.now.clone_from(&seen.kept);
        } else {
            seen.kept.clone_from(&seen.now);
            samples.extend((!samples.contains(&bytes)).then_some(bytes));
        }
    }
    Ok(heap_bytes)
}
