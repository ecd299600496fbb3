//! What to read, and where to start.

use tidewatch::EventTime;

use crate::cluster::Cluster;

/// Where a job's first run starts. Later runs resume from a checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the end, so that nobody acts on last week's records by accident.
    #[default]
    Latest,
    /// At the oldest message that is kept.
    Earliest,
    /// At each partition's first message with this timestamp or a later one.
    At(EventTime),
}

/// The topics to read and how, before connecting.
#[derive(Clone, Debug)]
pub struct Subscription {
    pub(super) cluster: Cluster,
    pub(super) topics: Vec<String>,
    pub(super) start: Start,
    pub(super) group: Option<String>,
    pub(super) is_bounded: bool,
    pub(super) skips_lost: bool,
}

impl Subscription {
    /// Reads these topics from their end, for ever.
    pub fn new(cluster: Cluster, topics: impl IntoIterator<Item: Into<String>>) -> Self {
        let mut topics: Vec<_> = topics.into_iter().map(Into::into).collect();
        topics.sort();
        topics.dedup();
        Self { cluster, topics, start: Start::default(), group: None, is_bounded: false, skips_lost: false }
    }

    /// Sets where the first run begins.
    #[must_use]
    pub fn from(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Commits each checkpoint's offsets to this consumer group, so that tools can show the lag. The job never reads
    /// them back. By default nothing is committed, whatever the cluster's `group.id`.
    #[must_use]
    pub fn committing_to(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// Ends where the topics end when the job first connects. A resumed job ends at the same place.
    #[must_use]
    pub fn to_current_end(self) -> Self {
        Self { is_bounded: true, ..self }
    }

    /// Lets a job resume, with a warning, although unread messages have been deleted or their topic recreated.
    /// Otherwise that is an error, since a payment that was lost looks like one that never came.
    #[must_use]
    pub fn skipping_lost_messages(self) -> Self {
        Self { skips_lost: true, ..self }
    }
}
