//! Schema evolution: checks that a type can read the samples that an earlier version of it stored.

use rmpv::Value;

use super::round_trip::field;
use super::{Data, append, decode_next};
use crate::error::{Remedy, Result};

/// Decodes a stored sample, or says which field no longer fits.
///
/// A renamed optional field would decode, as empty. So a struct that loses a field with a value while it gains an
/// empty one is refused too, unless `may_drop`.
pub(crate) fn decode_sample<T: Data>(stored: &[u8], may_drop: bool) -> Result<T> {
    let value: T = serde_path_to_error::deserialize(&mut rmp_serde::Deserializer::from_read_ref(stored))
        .map_err(|error| match error.path().iter().next() {
            Some(_) => format!("the field `{}` no longer fits: {}", error.path(), error.inner()),
            None => error.inner().to_string(),
        })?;
    let mut current = Vec::new();
    append(&mut current, &value)?;
    let [stored, current] = [stored, &current].map(|mut bytes| rmpv::decode::read_value(&mut bytes));
    match renamed(&stored?, &current?).filter(|_| !may_drop) {
        Some((old, new)) => Err(Remedy::DropUnclaimedState.error(format!(
            "the field `{old}` is gone and `{new}` is new. If it was renamed, add #[serde(alias = \"{old}\")]; \
             if its values are to be dropped, say so with `Checkpoints::dropping_unclaimed_state`"
        ))),
        None => Ok(value),
    }
}

/// Decodes the first of several stored values and moves `bytes` past it, with the checks of [`decode_sample`].
pub(crate) fn decode_next_stored<T: Data>(bytes: &mut &[u8], may_drop: bool) -> Result<T> {
    let (before, mut current) = (*bytes, Vec::new());
    let value = decode_next(bytes)?;
    append(&mut current, &value)?;
    let stored = &before[..before.len() - bytes.len()];
    if stored == current { Ok(value) } else { decode_sample(stored, may_drop) }
}

/// The old and new name of a field that looks renamed without an alias, at any depth.
fn renamed(stored: &Value, current: &Value) -> Option<(String, String)> {
    match (stored, current) {
        (Value::Array(stored), Value::Array(current)) => {
            stored.iter().zip(current).find_map(|(old, new)| renamed(old, new))
        }
        (Value::Map(stored), Value::Map(current)) => {
            let mut lost =
                stored.iter().filter(|(name, old)| !old.is_nil() && field(current, name).is_none());
            let mut gained = current.iter().filter(|(name, _)| field(stored, name).is_none());
            // A field renamed with an alias keeps its value under the new name, so it is not lost.
            if let Some((old, _)) = lost.find(|(_, value)| gained.clone().all(|new| new.1 != *value))
                && let Some((new, _)) = gained.find(|(_, value)| value.is_nil())
                && let Some((old, new)) = old.as_str().zip(new.as_str())
            {
                return Some((old.to_owned(), new.to_owned()));
            }
            stored.iter().find_map(|(name, old)| renamed(old, field(current, name)?))
        }
        _ => None,
    }
}
