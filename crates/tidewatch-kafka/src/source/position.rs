//! A partition's checkpointed position, and the check that the broker still has the messages after it.

use serde::{Deserialize, Serialize};
use tidewatch::{Cause, ProcessingTime, Remedy};

use crate::message::Partition;
use crate::topic_id::TopicId;

pub(super) const RECREATED: &str = "its topic was deleted and made again";

/// How far a partition has been read, as stored in a checkpoint.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// The next offset to read.
    pub(super) next: i64,
    /// The offset at which a bounded read stops.
    pub(super) end: Option<i64>,
    /// The last end offset that was fetched, and when it was requested.
    pub(super) seen: Option<(i64, ProcessingTime)>,
    /// The last end offset before an outage that is yet to be reported. The backlog before it is read as usual.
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

/// A partition's offsets when the source connected: the oldest, the one at which a first run starts, and the end.
#[derive(Clone, Copy)]
pub(super) struct OffsetRange {
    pub(super) first: i64,
    pub(super) start: i64,
    pub(super) end: i64,
    pub(super) topic_id: Option<TopicId>,
}

impl OffsetRange {
    /// Whether the position belongs to an earlier topic of the same name.
    pub(super) fn is_recreated_since(&self, position: &Position) -> bool {
        self.topic_id.zip(position.topic_id).is_some_and(|(today, stored)| today != stored)
    }

    /// Describes the loss, if messages from `position` on are gone.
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
