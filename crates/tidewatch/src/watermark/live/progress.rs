//! What partitions tell each other of their time. It holds no reading of a wall clock, since each process has its own.

use serde::{Deserialize, Serialize};

use super::pace::is_dense;
use crate::time::EventTime;

/// Whether records are still coming to some partitions, from the least sure to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Traffic {
    /// They have been read to their ends, and have never had a record.
    Never,
    Stopped,
    /// They have not been read to their ends yet, or their backlog ends just now.
    Possible,
    Witnessed,
}

/// How far some of one source's partitions have come.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The newest timestamp among them, and how far time has run on from it.
    pub(super) newest: Option<(EventTime, EventTime)>,
    pub(super) traffic: Traffic,
    /// The sum of their paces.
    pub(super) hourly: u64,
}

impl Progress {
    /// Of partitions that have not reported yet.
    pub(crate) const UNKNOWN: Self = Self { newest: None, traffic: Traffic::Possible, hourly: 0 };
    /// Of no partitions, or of those that are not live.
    pub(crate) const NONE: Self = Self { traffic: Traffic::Never, ..Self::UNKNOWN };

    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            newest: self.newest.max(other.newest),
            traffic: self.traffic.max(other.traffic),
            hourly: self.hourly.saturating_add(other.hourly),
        }
    }
}

/// What a partition knows of all those whose records meet its own, itself included.
#[derive(Clone, Copy)]
pub(crate) struct Others {
    /// The most advanced source's clock.
    pub(super) clock: Option<EventTime>,
    /// The newest timestamp of any.
    pub(super) newest: Option<EventTime>,
    pub(super) traffic: Traffic,
    /// The newest timestamp of its own source, if that is dense as a whole.
    pub(super) dense_source_at: Option<EventTime>,
}

impl Others {
    pub(crate) const UNKNOWN: Self =
        Self { clock: None, newest: None, traffic: Traffic::Possible, dense_source_at: None };

    pub(crate) fn of(own_source: Progress, other_sources: impl Iterator<Item = Progress>) -> Self {
        let dense_source_at = own_source.newest.filter(|_| is_dense(own_source.hourly)).map(|it| it.0);
        let none = Self { clock: None, newest: None, traffic: Traffic::Never, dense_source_at };
        other_sources.chain([own_source]).fold(none, |all, source| Self {
            clock: all.clock.max(source.newest.map(|it| it.1)),
            newest: all.newest.max(source.newest.map(|it| it.0)),
            traffic: all.traffic.max(source.traffic),
            ..all
        })
    }
}
