//! Jumps: records so far ahead of their partition's clock that later records must confirm them by a vote.

use serde::{Deserialize, Serialize};

use super::step::ClockStep;
use crate::time::{EventTime, ProcessingTime};

/// A jump is accepted when this many later records agree with it, and dropped when this many don't.
const VOTES: u8 = 3;

/// A record's timestamp, and when it was written.
pub(super) type RecordTimes = (EventTime, ProcessingTime);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Jump {
    pub(super) record: RecordTimes,
    agreeing: u8,
    opposing: u8,
    /// Whether the record was stamped after it was written, which shows that some clock is wrong.
    #[serde(default)]
    pub(super) is_from_the_future: bool,
    /// Whether the reader vouches for its time. If it is outvoted, it still limits how far the clock may lag.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_known: bool,
}

/// A partition's undecided jumps, in the order in which they were read.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Jumps(Vec<Jump>);

impl Jumps {
    pub(super) fn first(&self) -> Option<RecordTimes> {
        self.0.first().map(|jump| jump.record)
    }

    pub(super) fn push(&mut self, record: RecordTimes, is_from_the_future: bool) {
        self.0.push(Jump { record, agreeing: 0, opposing: 0, is_from_the_future, is_known: false });
    }

    pub(super) fn mark_known(&mut self, time: EventTime) {
        self.0.iter_mut().for_each(|jump| jump.is_known |= jump.record.0 == time);
    }

    /// Counts a later record's vote: for the jumps stamped up to `reach`, and against those beyond it.
    #[inline]
    pub(super) fn vote(&mut self, reach: EventTime) {
        self.0.retain_mut(|jump| {
            let votes = if jump.record.0 <= reach { &mut jump.agreeing } else { &mut jump.opposing };
            *votes = votes.saturating_add(1);
            jump.opposing < VOTES || jump.is_known
        });
    }

    #[inline]
    pub(super) fn take_confirmed(&mut self) -> Option<RecordTimes> {
        self.take(|jump| jump.agreeing >= VOTES)
    }

    /// Takes a jump that `is_credible` and has no majority against it. For when no more votes can be expected.
    pub(super) fn take_unopposed(&mut self, is_credible: impl Fn(&Jump) -> bool) -> Option<RecordTimes> {
        self.take(|jump| jump.agreeing >= jump.opposing && is_credible(jump))
    }

    /// Takes a known time that has a majority against it.
    pub(super) fn take_outvoted(&mut self) -> Option<EventTime> {
        Some(self.take(|jump| jump.is_known && jump.opposing > jump.agreeing)?.0)
    }

    pub(super) fn shift(&mut self, step: ClockStep) {
        self.0.iter_mut().for_each(|jump| step.shift(&mut jump.record.1));
    }

    #[inline]
    fn take(&mut self, is_taken: impl Fn(&Jump) -> bool) -> Option<RecordTimes> {
        Some(self.0.remove(self.0.iter().position(is_taken)?).record)
    }
}
