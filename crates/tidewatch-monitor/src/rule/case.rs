//! What the deadline rule keeps for a key. These types are part of the stored format.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

use crate::event::{Event, Kind};

#[derive(Serialize, Deserialize)]
pub(crate) enum Case {
    /// Ends and cancels that came before any start, oldest first.
    Early(VecDeque<Early>),
    Waiting(Waiting),
    /// Its start came so late that its timer is past its deadline, to let an end arrive that is just as late.
    Overdue(Waiting),
    /// Under `--repeat`: starts came for a waiting case at this instant, and an end at the same instant would go
    /// first. It lasts until that end, or until the instant's records are over.
    Contested(Box<(Waiting, Vec<Event>)>),
    /// With no end, it has timed out.
    Closed {
        term: Term,
        ended: bool,
    },
    Cancelled {
        term: Term,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Early {
    pub(super) time: EventTime,
    pub(super) kind: Kind,
    pub(super) event: Box<str>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub(super) term: Term,
    pub(super) event: Box<str>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Term {
    pub(super) start: EventTime,
    pub(super) deadline: EventTime,
}

impl Case {
    /// `None` before its start.
    pub(super) fn term(&self) -> Option<Term> {
        match self {
            Self::Early(_) => None,
            Self::Waiting(waiting) | Self::Overdue(waiting) => Some(waiting.term),
            Self::Contested(contested) => Some(contested.0.term),
            Self::Closed { term, .. } | Self::Cancelled { term } => Some(*term),
        }
    }
}
