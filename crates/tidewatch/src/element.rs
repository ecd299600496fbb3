//! What flows along a stream: records, and marks that say how far time has come.

use serde::{Deserialize, Serialize};

use crate::key::KeyHash;
use crate::time::EventTime;

/// Its tag is a word of its own. One hidden in a byte of the record has it copied in odd pieces, which stalls the processor.
#[derive(Debug, Serialize, Deserialize)]
#[repr(u64)]
pub(crate) enum Element<T> {
    Record(EventTime, T),
    #[serde(rename = "Mark")]
    Marker(Marker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Marker {
    /// No record stamped at or before this instant is still expected.
    Watermark(EventTime),
    /// The sender stops holding time back.
    Idle,
    /// The sender holds time back again.
    Active,
    /// Nothing follows. `latest` is the highest timestamp of any record upstream.
    End { latest: EventTime },
    /// Records have brought time only this far. Any watermark beyond it comes from time running on while a source was quiet.
    Proven(EventTime),
    /// The watermark as it would be if time waited for no stalled or lagging partition. It passes only through functions
    /// with no key, so it is never stored.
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

    #[inline]
    pub(crate) fn map<U>(self, map: impl FnOnce(T) -> U) -> Element<U> {
        match self {
            Self::Record(time, record) => Element::Record(time, map(record)),
            Self::Marker(mark) => Element::Marker(mark),
        }
    }
}

/// A broadcast record.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Announcement<T> {
    /// Its place in time order, the same for every worker: its timestamp, unless it came late.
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
