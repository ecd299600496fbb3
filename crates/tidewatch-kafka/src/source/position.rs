//! How far a partition has been read, and whether it still holds what comes next.

use serde::{Deserialize, Serialize};
use tidewatch::{Cause, ProcessingTime, Remedy};

use crate::message::Partition;
use crate::topic_id::TopicId;

pub(super) const RECREATED: &str = "its topic was deleted and made again";

/// How far a partition has been read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    pub(super) next: i64,
    /// For a read that stops.
    pub(super) end: Option<i64>,
    /// The last end that the broker named, and when it was asked.
    pub(super) seen: Option<(i64, ProcessingTime)>,
    /// An outage began at this offset or later. A backlog before it is read as usual.
    pub(super) outage_at: Option<i64>,
    /// `None` if the broker has no ids, or if version 0.1.0 stored the position.
    #[serde(default)]
    pub(super) topic_id: Option<TopicId>,
}

impl Position {
    pub(super) fn at(next: i64) -> Self {
        Self { next, ..Self::default() }
    }

    pub(super) fn advance_to(&mut self, offset: i64) {
        self.next = self.next.max(offset);
    }

    pub(super) fn is_at_outage(&self) -> bool {
        self.outage_at.is_some_and(|offset| self.next >= offset)
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.end.is_some_and(|end| self.next >= end)
    }
}

/// A partition as it was when the connection was made.
#[derive(Clone, Copy)]
pub(super) struct OffsetRange {
    pub(super) first: i64,
    pub(super) start: i64,
    pub(super) end: i64,
    pub(super) topic_id: Option<TopicId>,
}

impl OffsetRange {
    /// Whether the position is in an earlier topic of the same name.
    pub(super) fn is_recreated_since(&self, position: &Position) -> bool {
        self.topic_id.zip(position.topic_id).is_some_and(|(today, stored)| today != stored)
    }

    /// What has become of the messages from `position` on, if they are gone.
    pub(super) fn loss(&self, position: &Position) -> Option<String> {
        let Self { first, end, .. } = *self;
        match position.next {
            _ if position.is_at_end() => None,
            _ if self.is_recreated_since(position) => Some(RECREATED.to_owned()),
            next if next < first => {
                Some(format!("up to {} messages were deleted before they were read", first - next))
            }
            next if next > end => {
                Some(format!("it now ends at {end}, so it was made anew or has lost its last messages"))
            }
            _ => None,
        }
    }
}

pub(super) fn lost_offset_error(partition: &Partition, offset: i64, detail: &str) -> Cause {
    loss_error(format_args!("{partition} no longer has offset {offset}, where the job is to go on{detail}"))
}

pub(super) fn loss_error(loss: std::fmt::Arguments) -> Cause {
    Remedy::SkipLostRecords.error(format!(
        "{loss}. Timeouts could be false, so the job goes on only if it is told to skip lost messages"
    ))
}
