//! What one task on one worker puts in a checkpoint. The serde names are the stored format: see `docs/internals/format.md`.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::shared::SharedSnapshot;
use super::{FileRef, RunCursor};
use crate::key::KeyHash;
use crate::time::EventTime;
use crate::time::timer::TimerCounts;
use crate::time::watermark::LiveState;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum OperatorSnapshot {
    Source(Vec<PartitionSnapshot>),
    Keyed(Box<KeyedSnapshot>),
    /// An unkeyed function, whose only state is its watermark.
    Unkeyed {
        watermark: EventTime,
    },
    Broadcast(Box<BroadcastSnapshot>),
    /// An asynchronous function.
    Calls {
        /// The last watermark that the function received; `passed` is the last that it emitted.
        received: EventTime,
        passed: EventTime,
        /// The records whose results have not been emitted, and the watermarks among them.
        unanswered: Option<FileRef>,
    },
    /// An exactly-once sink's output of this epoch. The commit moves it to the sink's queue.
    Staged(Vec<FileRef>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PartitionSnapshot {
    pub(crate) partition: usize,
    pub(crate) position: ByteBuf,
    pub(crate) watermark: EventTime,
    pub(crate) latest: EventTime,
    pub(crate) ended: bool,
    #[serde(default)]
    pub(crate) live: Option<LiveState>,
    #[serde(default)]
    pub(crate) name: Option<String>,
    /// The position that the source's partitions share, if any. Only the first partition has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shared: Option<SharedSnapshot>,
}

impl PartitionSnapshot {
    pub(crate) fn all_in(snapshots: &[OperatorSnapshot]) -> impl Iterator<Item = &Self> {
        snapshots.iter().flat_map(|snapshot| {
            if let OperatorSnapshot::Source(partitions) = snapshot { &partitions[..] } else { &[] }
        })
    }

    /// The name by which a later run matches the partition: its own, or else its number.
    pub(crate) fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.partition.to_string())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeyedSnapshot {
    pub(crate) groups: Range<usize>,
    pub(crate) watermark: EventTime,
    /// Whether the snapshot was taken before all the callbacks that the watermark made due had run.
    pub(crate) advancing: bool,
    /// In-flight input: records that had arrived and were not handled when an unaligned checkpoint was taken.
    pub(crate) backlog: Option<FileRef>,
    pub(crate) state: StoreSnapshot,
    pub(crate) held: ReorderSnapshot,
    /// The event time up to which state has expired. It trails the watermark while `advancing`.
    #[serde(default)]
    pub(crate) settled: Option<EventTime>,
    #[serde(default)]
    pub(crate) collections: Option<CollectionsSnapshot>,
    /// How far records alone had brought the watermark, if it had run on past that.
    #[serde(default)]
    pub(crate) proven: Option<EventTime>,
    /// Describes a built-in function, such as its windows, so that a restore can refuse a different one.
    #[serde(default)]
    pub(crate) purpose: Option<String>,
    /// The function's own settings when the keys were stored.
    #[serde(default)]
    pub(crate) settings: Option<String>,
}

/// A function's state handles, and the store of their trees' nodes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CollectionsSnapshot {
    pub(crate) handles: Vec<HandleSnapshot>,
    #[serde(rename = "chunks")]
    pub(crate) nodes: StoreSnapshot,
    /// The highest number given to a node so far.
    #[serde(rename = "numbered")]
    pub(crate) last_number: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct HandleSnapshot {
    pub(crate) number: u32,
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) written: bool,
    /// Whether the items' TTL stamps are in event time. `None` if the handle has never had a TTL.
    pub(crate) stamps_event_time: Option<bool>,
    /// Whether the keys, and the values, use a codec of the user's own.
    #[serde(default)]
    pub(crate) opaque: [bool; 2],
    pub(crate) samples: TypeSamples,
}

/// A function with a broadcast input.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BroadcastSnapshot {
    pub(crate) groups: Range<usize>,
    /// The snapshot of the operator that takes the non-broadcast input.
    pub(crate) data: OperatorSnapshot,
    /// This worker's copy of the broadcast state.
    pub(crate) directory: ByteBuf,
    pub(crate) collections: Option<CollectionsSnapshot>,
    /// The number of broadcast records received so far.
    pub(crate) received: u64,
    /// When the last broadcast record that was handled was due.
    #[serde(rename = "heard_to")]
    pub(crate) handled_to: EventTime,
    /// The broadcast records that wait for the watermark.
    pub(crate) waiting: Option<FileRef>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StoreSnapshot {
    pub(crate) segments: Vec<SegmentRef>,
    /// The tombstone lists, which say which of the segments' entries are dead.
    #[serde(rename = "kills")]
    pub(crate) tombstones: Vec<FileRef>,
    pub(crate) keys: usize,
    /// Only the sum over all workers is right: after rescaling, a worker can't tell its share of a snapshot's timers.
    #[serde(default)]
    pub(crate) timers: TimerCounts,
    pub(crate) samples: TypeSamples,
}

/// The entries of a segment file that are in some key groups. Workers share a file after rescaling.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SegmentRef {
    pub(crate) file: FileRef,
    pub(crate) groups: Range<usize>,
    pub(crate) index_offset: u64,
    /// Where the frame of the entries' listings is, if their function gives any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) listings_offset: Option<u64>,
    /// For each timer kind, the run of timer refs, which says when the entries are due.
    #[serde(rename = "wakes")]
    pub(crate) timer_refs: Vec<Option<RunCursor>>,
}

/// The records that a reorder buffer holds until the watermark reaches them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ReorderSnapshot {
    pub(crate) runs: Vec<RunRef>,
    /// The number of records that have arrived, which numbers the next one.
    pub(crate) arrived: u64,
    pub(crate) samples: TypeSamples,
}

/// A buffered record as it is stored: its time, its number in order of arrival, its key's hash, its key, and itself.
pub(crate) type HeldRecord<K, T> = (i64, u64, KeyHash, K, T);

/// The records of a run, from a cursor on, that are in some key groups.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunRef {
    pub(crate) file: FileRef,
    pub(crate) groups: Range<usize>,
    pub(crate) cursor: RunCursor,
}

/// Encoded keys, each with its hash, and encoded values: enough to show every field and variant in use.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TypeSamples {
    pub(crate) keys: Vec<ByteBuf>,
    pub(crate) values: Vec<ByteBuf>,
}

impl OperatorSnapshot {
    /// The keyed state in this snapshot, whether or not the function also has a broadcast input.
    pub(crate) fn keyed(&self) -> Option<&KeyedSnapshot> {
        match self {
            Self::Keyed(snapshot) => Some(snapshot),
            Self::Broadcast(snapshot) => snapshot.data.keyed(),
            _ => None,
        }
    }

    pub(crate) fn keyed_mut(&mut self) -> Option<&mut KeyedSnapshot> {
        match self {
            Self::Keyed(snapshot) => Some(snapshot),
            Self::Broadcast(snapshot) => snapshot.data.keyed_mut(),
            _ => None,
        }
    }

    pub(crate) fn files(&self) -> Vec<&FileRef> {
        match self {
            Self::Source(partitions) => {
                partitions.iter().flat_map(|it| &it.shared).flat_map(|it| &it.files).collect()
            }
            Self::Unkeyed { .. } => Vec::new(),
            Self::Staged(files) => files.iter().collect(),
            Self::Calls { unanswered, .. } => unanswered.iter().collect(),
            Self::Keyed(snapshot) => {
                let nodes = snapshot.collections.iter().flat_map(|trees| trees.nodes.files());
                let runs = snapshot.held.runs.iter().map(|run| &run.file);
                snapshot.state.files().chain(nodes).chain(runs).chain(&snapshot.backlog).collect()
            }
            Self::Broadcast(snapshot) => {
                let nodes = snapshot.collections.iter().flat_map(|trees| trees.nodes.files());
                nodes.chain(&snapshot.waiting).chain(snapshot.data.files()).collect()
            }
        }
    }
}

impl KeyedSnapshot {
    pub(crate) fn empty(groups: Range<usize>) -> Self {
        Self {
            groups,
            watermark: EventTime::MIN,
            advancing: false,
            backlog: None,
            state: StoreSnapshot::default(),
            held: ReorderSnapshot::default(),
            settled: None,
            collections: None,
            proven: None,
            purpose: None,
            settings: None,
        }
    }
}

impl StoreSnapshot {
    fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.segments.iter().map(|segment| &segment.file).chain(&self.tombstones)
    }
}

/// The key groups that two ranges share, if any.
pub(crate) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|shared| !shared.is_empty())
}
