//! The deadline rule's keyed state. The names of these types' fields and variants are part of the stored format.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

use crate::event::{Event, Kind, RecordJson};

#[derive(Serialize, Deserialize)]
pub(crate) enum Case {
    /// Ends and cancels that came before any start, oldest first. If there are many, the `early` module stores the
    /// later ones.
    Early(VecDeque<Early>),
    /// Started, and waiting for an end. Its timer is at its deadline.
    Waiting(Waiting),
    /// Waiting, but its start arrived late. Its timer is past its deadline, to let an end arrive that is just as late.
    /// It is boxed, which makes every key's state a word smaller.
    Overdue(Box<Waiting>),
    /// Under `--repeat`: a waiting case, and further starts of the current instant. If an end of that instant follows,
    /// it closes the case and the starts open the next. Otherwise they are duplicates.
    Contested(Box<(Waiting, Vec<Event>)>),
    /// Completed if `ended`, and otherwise timed out.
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
    /// Wraps any other state while `count` ends or cancels of the key have been rejected. Each makes one later timeout
    /// `undecided`.
    WithRejectedEnds {
        count: u32,
        case: Option<Box<Self>>,
    },
}

/// An end or a cancel that came before its start.
#[derive(Serialize, Deserialize)]
pub(crate) struct Early {
    pub(crate) time: EventTime,
    pub(crate) kind: Kind,
    pub(crate) event: RecordJson,
}

/// An open case, with the JSON of its start record.
#[derive(Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub(crate) term: Term,
    pub(crate) event: RecordJson,
}

/// When a case started, and when it is due.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Term {
    pub(crate) start: EventTime,
    pub(crate) deadline: EventTime,
}

impl Case {
    /// `None` before the case has started.
    pub(crate) fn term(&self) -> Option<Term> {
        match self {
            Self::Early(_) => None,
            Self::Waiting(waiting) => Some(waiting.term),
            Self::Overdue(waiting) => Some(waiting.term),
            Self::Contested(contested) => Some(contested.0.term),
            Self::Closed { term, .. } | Self::Cancelled { term } | Self::Undecided { term } => Some(*term),
            Self::WithRejectedEnds { case, .. } => case.as_ref()?.term(),
        }
    }

    /// Leaves only the case in a key's state, and returns its number of rejected ends.
    #[inline(always)]
    pub(crate) fn take_rejected_ends(state: &mut Option<Self>) -> u32 {
        let Some(Self::WithRejectedEnds { count, case }) = state else { return 0 };
        let count = *count;
        *state = case.take().map(|case| *case);
        count
    }

    #[inline(always)]
    pub(crate) fn put_rejected_ends(state: &mut Option<Self>, rejected_ends: u32) {
        if rejected_ends > 0 {
            *state = Some(Self::WithRejectedEnds { count: rejected_ends, case: state.take().map(Box::new) });
        }
    }

    /// The JSON of the start record or of the early records that it holds.
    pub(crate) fn records_mut(&mut self) -> Vec<&mut RecordJson> {
        match self {
            Self::Early(records) => records.iter_mut().map(|early| &mut early.event).collect(),
            Self::Waiting(waiting) => vec![&mut waiting.event],
            Self::Overdue(waiting) => vec![&mut waiting.event],
            Self::Contested(contested) => vec![&mut contested.0.event],
            Self::Closed { .. } | Self::Cancelled { .. } | Self::Undecided { .. } => Vec::new(),
            Self::WithRejectedEnds { case, .. } => case.iter_mut().flat_map(|it| it.records_mut()).collect(),
        }
    }
}
