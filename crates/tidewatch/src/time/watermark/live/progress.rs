//! What partitions tell each other of their time. It holds no reading of a wall clock, since each process has its own.

use serde::{Deserialize, Serialize};

use super::pace::is_busy;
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

/// A source's later topics are not judged as a whole.
const MOST_TOPICS: usize = 8;

/// The records of some partitions, taken together.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Flow {
    pub(super) newest: Option<EventTime>,
    /// The sum of their paces.
    pub(super) hourly: u64,
}

impl Flow {
    const NONE: Self = Self { newest: None, hourly: 0 };

    fn merge(self, other: Self) -> Self {
        Self { newest: self.newest.max(other.newest), hourly: self.hourly.saturating_add(other.hourly) }
    }
}

/// How far some of one source's partitions have come.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    all: Flow,
    by_topic: [Flow; MOST_TOPICS],
    /// How far time has run on from the newest record.
    clock: Option<EventTime>,
    traffic: Traffic,
    /// Whether some of them have not reported yet.
    is_partial: bool,
}

impl Progress {
    /// Of no partitions, or of those that are not live.
    pub(crate) const NONE: Self = Self {
        all: Flow::NONE,
        by_topic: [Flow::NONE; MOST_TOPICS],
        clock: None,
        traffic: Traffic::Never,
        is_partial: false,
    };
    /// Of partitions that have not reported yet.
    pub(crate) const UNKNOWN: Self = Self { traffic: Traffic::Possible, is_partial: true, ..Self::NONE };

    pub(super) fn of_partition(
        all: Flow,
        clock: Option<EventTime>,
        traffic: Traffic,
        topic: Option<usize>,
    ) -> Self {
        let by_topic = std::array::from_fn(|index| if Some(index) == topic { all } else { Flow::NONE });
        Self { all, by_topic, clock, traffic, is_partial: false }
    }

    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            all: self.all.merge(other.all),
            by_topic: std::array::from_fn(|index| self.by_topic[index].merge(other.by_topic[index])),
            clock: (self.all.newest, self.clock).max((other.all.newest, other.clock)).1,
            traffic: self.traffic.max(other.traffic),
            is_partial: self.is_partial || other.is_partial,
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
    own_source: Progress,
}

impl Others {
    pub(crate) const UNKNOWN: Self =
        Self { clock: None, newest: None, traffic: Traffic::Possible, own_source: Progress::UNKNOWN };

    pub(crate) fn of(own_source: Progress, other_sources: impl Iterator<Item = Progress>) -> Self {
        let none = Self { clock: None, newest: None, traffic: Traffic::Never, own_source };
        other_sources.chain([own_source]).fold(none, |all, source| Self {
            clock: all.clock.max(source.clock),
            newest: all.newest.max(source.all.newest),
            traffic: all.traffic.max(source.traffic),
            own_source,
        })
    }

    pub(super) fn topic(&self, topic: Option<usize>) -> Flow {
        topic.and_then(|topic| self.own_source.by_topic.get(topic)).copied().unwrap_or(Flow::NONE)
    }

    /// A partition whose topic or source is busy as a whole runs on no further than their records have come.
    pub(super) fn limit_of_running_on(&self, topic: Option<usize>) -> EventTime {
        if self.own_source.is_partial {
            return EventTime::MIN;
        }
        let busy = [self.own_source.all, self.topic(topic)].into_iter().filter(|flow| is_busy(flow.hourly));
        busy.filter_map(|flow| flow.newest).fold(EventTime::MAX, EventTime::min)
    }
}
