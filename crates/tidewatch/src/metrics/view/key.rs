//! One key's state and timers.

use rmpv::Value;
use serde::{Deserialize, Serialize};

use super::CollectionView;
use crate::codec::Json;
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::snapshot::HandleSnapshot;
use crate::state::store::{KeyState, TreeNode, read_entry};
use crate::time::timer::{RawTimer, TimerKind};
use crate::time::{EventTime, ProcessingTime, TimerTime};

/// The clock that fires a timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    /// Event time: the timer fires by the watermark.
    Event,
    /// Processing time: the timer fires by the wall clock.
    Processing,
}

/// A pending timer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TimerView {
    /// The clock that fires the timer.
    pub clock: Clock,
    /// When the timer is due, in Unix milliseconds.
    pub at: i64,
    /// The timer's name; `None` if it was registered by instant.
    pub name: Option<String>,
}

impl TimerView {
    /// When the timer is due, on its clock.
    pub fn time(&self) -> TimerTime {
        match self.clock {
            Clock::Event => EventTime::from_unix_millis(self.at).into(),
            Clock::Processing => ProcessingTime::from_unix_millis(self.at).into(),
        }
    }

    /// The view of a stored timer; `None` for the engine's own timers, which expire state by TTL.
    pub(crate) fn of(RawTimer { kind, at_ms, name }: RawTimer) -> Option<Self> {
        let clock = match kind {
            TimerKind::Event | TimerKind::Deferred => Clock::Event,
            TimerKind::Processing => Clock::Processing,
            TimerKind::EventExpiry | TimerKind::ProcessingExpiry => return None,
        };
        Some(Self { clock, at: at_ms, name: name.map(|name| name.as_str().to_owned()) })
    }
}

/// The state and timers that an operator has for one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyView {
    /// The key.
    pub key: Json,
    /// The function's `State`.
    pub state: Option<Json>,
    /// The pending timers: those of event time first, and each clock's earliest first.
    pub timers: Vec<TimerView>,
    /// The contents of the key's state handles.
    pub collections: Vec<CollectionView>,
    /// The key's size in a checkpoint, with as much of its lists and maps as was read.
    pub bytes: u64,
}

/// Gives access to the lists and maps of an operator's keys, in memory or in a checkpoint.
pub(crate) struct CollectionReader<'a> {
    pub(crate) handles: &'a [HandleSnapshot],
    /// Reads a chunk, given the hash of the key that owns it and its number.
    pub(crate) chunk: &'a mut dyn FnMut(KeyHash, u64) -> Result<TreeNode>,
    /// How many items of each collection to show.
    pub(crate) max_items: usize,
    /// Whether to read the items that are not shown as well, to learn their size.
    pub(crate) reads_all: bool,
}

impl KeyView {
    /// The views of the keys in one stored entry. There are several only if their hashes collide.
    pub(crate) fn all_in(
        hash: KeyHash,
        entry: &[u8],
        mut reader: Option<&mut CollectionReader>,
    ) -> Result<Vec<Self>> {
        let view = |KeyState { key, value, timers, directory, .. }: KeyState<Value, Value>| {
            let (mut collections, mut bytes) = (Vec::new(), entry.len() as u64);
            for root in directory.iter().flat_map(|directory| &directory.roots) {
                if let Some(reader) = &mut reader {
                    collections.push(CollectionView::read(hash, root, reader, &mut bytes)?);
                }
            }
            let timers = timers.iter().filter_map(TimerView::of).collect();
            Ok(Self { key: Json::of(&key), state: value.as_ref().map(Json::of), timers, collections, bytes })
        };
        read_entry(hash, entry)?.into_iter().map(view).collect()
    }

    /// Whether the key has state that neither a timer nor a time to live will ever remove.
    pub(crate) fn is_leaked(&self) -> bool {
        self.timers.is_empty()
            && (self.state.is_some() || self.collections.iter().any(|collection| !collection.expires))
    }
}
