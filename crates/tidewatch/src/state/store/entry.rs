//! The stored form of a key. An *entry* holds every key with one hash, which is nearly always one key.

use std::fmt;

use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::KeyValueSampler;
use super::directory::{Directory, damaged_tree};
use super::hot::KeyState;
use super::node::TreeNode;
use crate::codec::{self, Data, Shape};
use crate::error::Result;
use crate::key::{Key, KeyHash};
use crate::time::timer::{KeyTimers, RawTimer, TimerKind, TimerName};

type StoredTimer<'a> = (u8, i64, Option<&'a str>);

/// The key, its value, its timers and its directory. The value is in a tuple, so that a stored `None` isn't lost.
type StoredKey<K, S> = (K, Option<(S,)>, StoredTimers, Option<Box<Directory>>);

/// Begins an entry, whose keys follow with `append_key`.
#[inline(always)]
pub(super) fn begin(out: &mut Vec<u8>, keys: usize) {
    codec::begin_array(out, keys);
}

/// Appends a [`StoredKey`]. With a sampler, it samples the key and the value on the way, and returns their shapes.
#[inline(always)]
pub(super) fn append_key<K: Key, S: Data>(
    out: &mut Vec<u8>,
    state: &KeyState<K, S>,
    mut sampler: Option<&mut KeyValueSampler>,
) -> Result<[Shape; 2]> {
    let mut shapes = [Shape::default(); 2];
    codec::begin_array(out, 4);
    match &mut sampler {
        Some(sampler) => shapes[0] = sampler.append_key(out, state.hash, &state.key)?,
        None => codec::append(out, &state.key)?,
    }
    if let Some(value) = &state.value {
        codec::begin_array(out, 1);
        match sampler {
            Some(sampler) => shapes[1] = sampler.append_value(out, value)?,
            None => codec::append(out, value)?,
        }
    } else {
        codec::append_nil(out);
    }
    codec::begin_array(out, state.timers.len());
    state.timers.iter().try_for_each(|RawTimer { kind, at_ms, name }| {
        let stored: StoredTimer = (kind as u8, at_ms, name.map(TimerName::as_str));
        codec::append(out, &stored)
    })?;
    match &state.directory {
        Some(directory) => codec::append(out, directory)?,
        None => codec::append_nil(out),
    }
    Ok(shapes)
}

/// Decodes straight into a key's timers, with no list between.
struct StoredTimers(KeyTimers);

impl<'de> Deserialize<'de> for StoredTimers {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(KeyTimers::None))
    }
}

impl<'de> Visitor<'de> for StoredTimers {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(mut self, mut stored: A) -> Result<Self, A::Error> {
        while let Some((kind, at_ms, name)) = stored.next_element::<StoredTimer>()? {
            let unknown = || de::Error::custom("a stored timer has an unknown clock");
            let kind = *TimerKind::ALL.get(usize::from(kind)).ok_or_else(unknown)?;
            self.0.insert(RawTimer { kind, at_ms, name: name.map(TimerName::restored) });
        }
        Ok(self)
    }
}

#[inline(always)]
fn key_state<K, S>(hash: KeyHash, (key, value, timers, directory): StoredKey<K, S>) -> KeyState<K, S> {
    KeyState { hash, key, value: value.map(|value| value.0), timers: timers.0, directory, saved: None }
}

/// Reads an entry with no allocation of its own. `None` unless it is sound and has one key: `read` takes any.
#[inline(always)]
pub(super) fn read_single<K: Key, S: Data>(hash: KeyHash, entry: &[u8]) -> Option<KeyState<K, S>> {
    codec::decode(entry).ok().map(|(only,)| key_state(hash, only))
}

pub(crate) fn read<K: DeserializeOwned, S: DeserializeOwned>(
    hash: KeyHash,
    entry: &[u8],
) -> Result<Vec<KeyState<K, S>>> {
    let stored: Vec<StoredKey<K, S>> = codec::decode(entry)?;
    if stored.is_empty() {
        return Err("a stored entry has no key".into());
    }
    Ok(stored.into_iter().map(|key| key_state(hash, key)).collect())
}

/// Reads a node of one of `owner`'s trees. `entry_with` looks up an entry of the node store by its hash.
pub(crate) fn read_node(
    owner: KeyHash,
    number: u64,
    entry_with: impl FnOnce(KeyHash) -> Result<Option<Vec<u8>>>,
) -> Result<TreeNode> {
    let hash = owner.in_same_group(number);
    let nodes = read::<u64, TreeNode>(hash, &entry_with(hash)?.ok_or_else(damaged_tree)?)?;
    nodes.into_iter().find(|node| node.key == number).and_then(|node| node.value).ok_or_else(damaged_tree)
}
