//! What one task on one worker puts in a checkpoint. These types are the stored format: see `docs/format.md`.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::storage::{Cursor, FileRef};
use crate::time::EventTime;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Part {
    Source(Vec<PartitionPart>),
    Keyed(Box<KeyedPart>),
    /// A function with no key has nothing else to remember.
    Unkeyed {
        watermark: EventTime,
    },
    /// An exactly-once sink's output of this epoch. The commit moves it to the sink's queue.
    Staged(Vec<FileRef>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PartitionPart {
    pub(crate) partition: usize,
    pub(crate) position: ByteBuf,
    pub(crate) watermark: EventTime,
    pub(crate) latest: EventTime,
    pub(crate) ended: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeyedPart {
    pub(crate) groups: Range<usize>,
    pub(crate) watermark: EventTime,
    /// Whether callbacks that the watermark made due were still to be made.
    pub(crate) advancing: bool,
    /// Input that had arrived and not been handled, since the checkpoint could not wait.
    pub(crate) backlog: Option<FileRef>,
    pub(crate) state: StatePart,
    pub(crate) held: HeldPart,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StatePart {
    pub(crate) segments: Vec<SegmentRef>,
    /// Which of the segments' entries are dead.
    pub(crate) kills: Vec<FileRef>,
    pub(crate) keys: usize,
    pub(crate) samples: SampleSet,
}

/// The entries of a segment file that are in some key groups. Workers share a file after their number changes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SegmentRef {
    pub(crate) file: FileRef,
    pub(crate) groups: Range<usize>,
    pub(crate) index_offset: u64,
    /// For each track of timers, the run that says when the entries are due.
    pub(crate) wakes: Vec<Option<Cursor>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct HeldPart {
    pub(crate) runs: Vec<RunRef>,
    /// Records are numbered in order of arrival, up to this.
    pub(crate) arrived: u64,
    pub(crate) samples: SampleSet,
}

/// The records of a run, from a cursor on, that are in some key groups.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunRef {
    pub(crate) file: FileRef,
    pub(crate) groups: Range<usize>,
    pub(crate) cursor: Cursor,
}

/// Stored keys, each with its hash, and stored values: enough of them to show every field and variant in use.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SampleSet {
    pub(crate) keys: Vec<ByteBuf>,
    pub(crate) values: Vec<ByteBuf>,
}

impl Part {
    pub(crate) fn files(&self) -> Vec<&FileRef> {
        match self {
            Self::Source(_) | Self::Unkeyed { .. } => Vec::new(),
            Self::Staged(files) => files.iter().collect(),
            Self::Keyed(part) => {
                let segments = part.state.segments.iter().map(|segment| &segment.file);
                let runs = part.held.runs.iter().map(|run| &run.file);
                segments.chain(&part.state.kills).chain(runs).chain(&part.backlog).collect()
            }
        }
    }
}

/// The key groups that two ranges share, if any.
pub(crate) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|shared| !shared.is_empty())
}
