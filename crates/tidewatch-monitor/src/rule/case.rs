//! What the deadline rule keeps for a key. These types are part of the stored format.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

use crate::event::{Event, Kind};

#[derive(Serialize, Deserialize)]
pub(crate) enum Case {
    /// Ends and cancels that came before any start, oldest first. If there are many, the `early` module has the later ones.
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
    /// Its deadline passed after an end or a cancel of its key had been rejected.
    Undecided {
        term: Term,
    },
    /// Some ends or cancels of the key were rejected. Each makes one later timeout `undecided`.
    WithRejectedEnds {
        count: u32,
        case: Option<Box<Self>>,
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
            Self::Closed { term, .. } | Self::Cancelled { term } | Self::Undecided { term } => Some(*term),
            Self::WithRejectedEnds { case, .. } => case.as_ref()?.term(),
        }
    }

    /// Takes a key's state apart, into its case and its number of rejected ends.
    #[inline(always)]
    pub(super) fn unpack(state: Option<Self>) -> (Option<Self>, u32) {
        match state {
            Some(Self::WithRejectedEnds { count, case }) => (case.map(|case| *case), count),
            case => (case, 0),
        }
    }

    #[inline(always)]
    pub(super) fn pack(case: Option<Self>, rejected_ends: u32) -> Option<Self> {
        match rejected_ends {
            0 => case,
            count => Some(Self::WithRejectedEnds { count, case: case.map(Box::new) }),
        }
    }

    /// The start records and early records that it holds.
    pub(super) fn records_mut(&mut self) -> Vec<&mut Box<str>> {
        match self {
            Self::Early(records) => records.iter_mut().map(|early| &mut early.event).collect(),
            Self::Waiting(waiting) | Self::Overdue(waiting) => vec![&mut waiting.event],
            Self::Contested(contested) => vec![&mut contested.0.event],
            Self::Closed { .. } | Self::Cancelled { .. } | Self::Undecided { .. } => Vec::new(),
            Self::WithRejectedEnds { case, .. } => {
                case.iter_mut().flat_map(|case| case.records_mut()).collect()
            }
        }
    }
}
