//! What flows along a stream: records, and markers that say how far event time has come.

use serde::{Deserialize, Serialize};

use crate::key::KeyHash;
use crate::time::EventTime;

/// A record or a marker, where they are handled one by one, and in checkpoints.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Element<T> {
    Record(EventTime, T),
    #[serde(rename = "Mark")]
    Marker(Marker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Marker {
    /// No record stamped at or before this instant is still expected.
    Watermark(EventTime),
    /// The sender is idle, and stops holding the watermark back.
    Idle,
    /// The sender is no longer idle, and holds the watermark back again.
    Active,
    /// The sender has ended. `latest` is the highest timestamp of any record upstream.
    End { latest: EventTime },
    /// Records prove the watermark only this far. Beyond it, time has run on by the wall clock in a quiet source.
    Proven(EventTime),
    /// The watermark as it would be if it waited for no stalled or lagging partition. Only unkeyed functions pass it
    /// on, so it is never stored.
    PastStalls(EventTime),
}

/// A record of one of two inputs.
#[derive(Serialize, Deserialize)]
pub(crate) enum Either<A, B> {
    First(A),
    Second(B),
}

impl<T> Element<T> {
    #[inline]
    pub(crate) fn record(&self) -> Option<&T> {
        match self {
            Self::Record(_, record) => Some(record),
            Self::Marker(_) => None,
        }
    }
}

/// A record of a broadcast stream, on its way to every worker.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BroadcastRecord<T> {
    /// The time at which every worker handles the record: its timestamp, or a later time if it came late.
    pub(crate) due: EventTime,
    pub(crate) record: T,
}

/// A record with its key, which is computed and hashed once.
#[derive(Serialize, Deserialize)]
pub(crate) struct Keyed<K, T> {
    pub(crate) hash: KeyHash,
    pub(crate) key: K,
    pub(crate) record: T,
}
