//! The stored form of a key. An *entry* holds every key with one hash, which is nearly always one key.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::ser::{SerializeSeq, Serializer};

use super::directory::{Directory, damaged_tree};
use super::hot::KeyState;
use super::node::TreeNode;
use crate::codec::{self, Data};
use crate::error::Result;
use crate::key::{Key, KeyHash};
use crate::time::timer::{KeyTimers, RawTimer, TimerKind, TimerName};

type StoredTimer<'a> = (u8, i64, Option<&'a str>);

/// The key, its value, its timers and its directory. The value is in a tuple, so that a stored `None` isn't lost.
type StoredKey<K, S, Timers, D> = (K, Option<(S,)>, Timers, Option<D>);

struct Timers<'a>(&'a KeyTimers);

impl Serialize for Timers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.0.len()))?;
        for RawTimer { kind, at_ms, name } in self.0.iter() {
            let stored: StoredTimer = (kind as u8, at_ms, name.map(TimerName::as_str));
            list.serialize_element(&stored)?;
        }
        list.end()
    }
}

#[inline]
pub(super) fn write<'a, K: Key, S: Data>(
    out: &mut Vec<u8>,
    keys: impl Iterator<Item = &'a KeyState<K, S>> + Clone,
) -> Result<()> {
    struct List<I>(I);
    impl<I: Iterator<Item: Serialize> + Clone> Serialize for List<I> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self.0.clone())
        }
    }
    let stored = keys.map(|KeyState { key, value, timers, directory, .. }| -> StoredKey<_, _, _, _> {
        (key, value.as_ref().map(|value| (value,)), Timers(timers), directory.as_deref())
    });
    codec::append(out, &List(stored))
}

pub(crate) fn read<K: DeserializeOwned, S: DeserializeOwned>(
    hash: KeyHash,
    entry: &[u8],
) -> Result<Vec<KeyState<K, S>>> {
    let stored: Vec<StoredKey<K, S, Vec<StoredTimer>, Box<Directory>>> = codec::decode(entry)?;
    if stored.is_empty() {
        return Err("a stored entry has no key".into());
    }
    let keys = stored.into_iter().map(|(key, value, stored_timers, directory)| {
        let mut timers = KeyTimers::None;
        for (kind, at_ms, name) in stored_timers {
            let kind = *TimerKind::ALL.get(usize::from(kind)).ok_or("a stored timer has an unknown clock")?;
            timers.insert(RawTimer { kind, at_ms, name: name.map(TimerName::restored) });
        }
        Ok(KeyState { hash, key, value: value.map(|value| value.0), timers, directory, saved: None })
    });
    keys.collect()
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
