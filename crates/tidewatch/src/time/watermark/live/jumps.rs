//! Records that are too far ahead of their partition's clock to be believed at once.

use serde::{Deserialize, Serialize};

use super::wall::ClockStep;
use crate::time::{EventTime, ProcessingTime};

/// A jump is believed, or forgotten, as soon as this many later records agree with it, or don't.
const VOTES: u8 = 3;

/// A record's timestamp, and when it was written.
pub(super) type Sighting = (EventTime, ProcessingTime);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Jump {
    pub(super) record: Sighting,
    agreeing: u8,
    opposing: u8,
    /// Whether it was stamped after it was written, which shows that some clock is wrong.
    #[serde(default)]
    pub(super) is_from_the_future: bool,
}

/// In the order in which they were read.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Jumps(Vec<Jump>);

impl Jumps {
    pub(super) fn first(&self) -> Option<Sighting> {
        self.0.first().map(|jump| jump.record)
    }

    pub(super) fn doubt(&mut self, record: Sighting, is_from_the_future: bool) {
        self.0.push(Jump { record, agreeing: 0, opposing: 0, is_from_the_future });
    }

    /// Lets a later record vote. It agrees with the jumps up to `reach`.
    #[inline]
    pub(super) fn vote(&mut self, reach: EventTime) {
        self.0.retain_mut(|jump| {
            let votes = if jump.record.0 <= reach { &mut jump.agreeing } else { &mut jump.opposing };
            *votes = votes.saturating_add(1);
            jump.opposing < VOTES
        });
    }

    #[inline]
    pub(super) fn take_confirmed(&mut self) -> Option<Sighting> {
        self.take(|jump| jump.agreeing >= VOTES)
    }

    /// For when no more votes are to be had: a jump that most records don't contradict, and that `is_credible`.
    pub(super) fn take_unopposed(&mut self, is_credible: impl Fn(&Jump) -> bool) -> Option<Sighting> {
        self.take(|jump| jump.agreeing >= jump.opposing && is_credible(jump))
    }

    pub(super) fn shift(&mut self, step: ClockStep) {
        self.0.iter_mut().for_each(|jump| step.shift(&mut jump.record.1));
    }

    #[inline]
    fn take(&mut self, is_taken: impl Fn(&Jump) -> bool) -> Option<Sighting> {
        Some(self.0.remove(self.0.iter().position(is_taken)?).record)
    }
}
