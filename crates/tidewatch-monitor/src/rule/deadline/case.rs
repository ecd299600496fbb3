//! The deadline rule's keyed state. The names of these types' fields and variants are part of the stored format.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

use super::balance::Balance;
use super::case_clock::CaseClock;
use crate::event::{Event, Kind, Payload, RecordJson};
use crate::outcome::Outcome;
use crate::rule::CaseStatus;

#[derive(Serialize, Deserialize)]
pub(crate) enum Case {
    /// Ends and cancels that came before any start, oldest first. If there are many, the `early` module stores the
    /// later ones.
    Early(VecDeque<Closing>),
    /// Started, and waiting for an end. Its timer is at its deadline, unless it is paused.
    Waiting(Waiting),
    /// Waiting, but its start arrived late. Its timer is past its deadline, to let an end arrive that is just as late.
    /// It is boxed, which makes every key's state a word smaller.
    #[serde(rename = "Overdue")]
    StartedLate(Box<Waiting>),
    /// Under `--repeat`: a waiting case, and further starts of the current instant with the pauses and their like after them.
    /// If an end of that instant follows, it closes the case and they are the next one's. Otherwise the starts are duplicates.
    Contested(Box<(Waiting, Vec<Event>)>),
    /// Completed if `ended`, and otherwise timed out.
    Closed {
        term: Term,
        ended: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        detail: Option<Box<ClosedDetail>>,
    },
    Cancelled {
        term: Term,
    },
    /// Its deadline passed after an end or a cancel of its key had been rejected.
    Undecided {
        term: Term,
    },
    /// Wraps any other state while `count` ends or cancels of the key have been rejected. Each makes one later timeout
    /// `undecided`. So does one that was `refused` over HTTP, until another end comes.
    WithRejectedEnds {
        count: u32,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        refused: bool,
        case: Option<Box<Self>>,
    },
    /// Wraps a case that has started, if it has more to it than its term.
    WithProgress {
        progress: Box<Progress>,
        case: Box<Self>,
    },
}

/// What operators are shown of a case that did not end in time. The rule's outcomes don't depend on it.
#[derive(Serialize, Deserialize)]
pub(crate) enum ClosedDetail {
    /// The start record of a case that has timed out, for the list of overdue cases.
    StartRecord(RecordJson),
    /// The time of an end that came when the case had already been closed with the outcome `after`.
    LateEnd { time: EventTime, after: Outcome },
    /// The time of a cancel that came after the timeout. Nobody needs to chase the case any more.
    LateCancel { time: EventTime },
}

/// An end or a cancel. It is stored if it comes before its start.
#[derive(Serialize, Deserialize)]
pub(crate) struct Closing {
    pub(crate) time: EventTime,
    pub(crate) kind: Kind,
    pub(crate) event: RecordJson,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) payload: Option<Box<Payload>>,
}

/// What pauses, extensions, warnings and amounts add to a case. A plain one has none, which keeps it small.
#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) clock: CaseClock,
    pub(crate) balance: Option<Balance>,
    /// The start record of a case that has timed out, and may be reopened.
    pub(crate) start_record: Option<RecordJson>,
}

/// What the wrapping variants of [`Case`] hold. A callback takes them off first, so that the transitions see a bare case.
#[derive(Default)]
pub(crate) struct Annotations {
    pub(crate) rejected_ends: u32,
    pub(crate) has_refused_end: bool,
    pub(crate) progress: Option<Box<Progress>>,
}

impl Annotations {
    #[inline(always)]
    pub(crate) fn take(state: &mut Option<Case>) -> Self {
        match state {
            Some(Case::WithRejectedEnds { .. } | Case::WithProgress { .. }) => Self::unwrap(state),
            _ => Self::default(),
        }
    }

    #[inline(never)]
    fn unwrap(state: &mut Option<Case>) -> Self {
        let mut taken = Self::default();
        loop {
            match state.take() {
                Some(Case::WithRejectedEnds { count, refused, case }) => {
                    (taken.rejected_ends, taken.has_refused_end, *state) =
                        (count, refused, case.map(|it| *it))
                }
                Some(Case::WithProgress { progress, case }) => {
                    (taken.progress, *state) = (Some(progress), Some(*case))
                }
                bare => break *state = bare,
            }
        }
        taken
    }

    #[inline(always)]
    pub(crate) fn put(self, state: &mut Option<Case>) {
        if self.may_lack_an_end() || self.progress.is_some() {
            self.wrap(state);
        }
    }

    #[inline(never)]
    fn wrap(mut self, state: &mut Option<Case>) {
        if let Some(progress) = self.progress.take() {
            *state = state.take().map(|case| Case::WithProgress { progress, case: Box::new(case) });
        }
        if self.may_lack_an_end() {
            let (count, refused) = (self.rejected_ends, self.has_refused_end);
            *state = Some(Case::WithRejectedEnds { count, refused, case: state.take().map(Box::new) });
        }
    }

    /// The progress of the case that has this term, which begins now if it has had none.
    pub(crate) fn progress(&mut self, Term { start, deadline }: Term) -> &mut Progress {
        let begin = || {
            Box::new(Progress { clock: CaseClock::new(start, deadline), balance: None, start_record: None })
        };
        self.progress.get_or_insert_with(begin)
    }

    /// Whether an end of the key could not be used, so that a timeout may be false.
    #[inline(always)]
    pub(crate) fn may_lack_an_end(&self) -> bool {
        self.rejected_ends > 0 || self.has_refused_end
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.progress.as_ref().is_some_and(|it| it.clock.paused().is_some())
    }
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
            Self::StartedLate(waiting) => Some(waiting.term),
            Self::Contested(contested) => Some(contested.0.term),
            Self::Closed { term, .. } | Self::Cancelled { term } | Self::Undecided { term } => Some(*term),
            Self::WithRejectedEnds { case, .. } => case.as_ref()?.term(),
            Self::WithProgress { case, .. } => case.term(),
        }
    }

    #[inline(always)]
    pub(crate) fn closed_by(kind: Kind, term: Term) -> Self {
        if kind == Kind::End {
            Self::Closed { term, ended: true, detail: None }
        } else {
            Self::Cancelled { term }
        }
    }

    /// The open case, whether or not its start came late.
    pub(crate) fn waiting(&self) -> Option<&Waiting> {
        match self {
            Self::Waiting(waiting) => Some(waiting),
            Self::StartedLate(waiting) => Some(waiting),
            _ => None,
        }
    }

    pub(crate) fn into_waiting(self) -> Option<Waiting> {
        match self {
            Self::Waiting(waiting) => Some(waiting),
            Self::StartedLate(waiting) => Some(*waiting),
            _ => None,
        }
    }

    /// Takes note of a cancel, if the case has timed out.
    pub(crate) fn with_late_cancel(self, time: EventTime) -> Self {
        match self {
            Self::Closed { term, ended: false, .. } => {
                Self::Closed { term, ended: false, detail: Some(Box::new(ClosedDetail::LateCancel { time })) }
            }
            other => other,
        }
    }

    /// The status and the deadline of a case that is open, paused or timed out.
    pub(crate) fn status(&self) -> Option<(CaseStatus, EventTime)> {
        match self {
            Self::Waiting(_) | Self::StartedLate(_) | Self::Contested(_) => {
                Some((CaseStatus::Open, self.term()?.deadline))
            }
            Self::Closed { detail: Some(detail), .. }
                if matches!(**detail, ClosedDetail::LateCancel { .. }) =>
            {
                None
            }
            Self::Closed { term, ended: false, .. } => Some((CaseStatus::TimedOut, term.deadline)),
            Self::WithRejectedEnds { case, .. } => case.as_ref()?.status(),
            Self::WithProgress { progress, case } => match case.status()? {
                (CaseStatus::Open, _) if progress.clock.paused().is_some() => {
                    Some((CaseStatus::Paused, EventTime::MAX))
                }
                unpaused => Some(unpaused),
            },
            Self::Early(_) | Self::Closed { .. } | Self::Cancelled { .. } | Self::Undecided { .. } => None,
        }
    }

    /// The JSON of the start record or of the early records that it holds.
    pub(crate) fn records_mut(&mut self) -> Vec<&mut RecordJson> {
        match self {
            Self::Early(records) => records.iter_mut().map(|early| &mut early.event).collect(),
            Self::Waiting(waiting) => vec![&mut waiting.event],
            Self::StartedLate(waiting) => vec![&mut waiting.event],
            Self::Contested(contested) => vec![&mut contested.0.event],
            Self::Closed { detail: Some(detail), .. } => match &mut **detail {
                ClosedDetail::StartRecord(record) => vec![record],
                ClosedDetail::LateEnd { .. } | ClosedDetail::LateCancel { .. } => Vec::new(),
            },
            Self::Closed { .. } | Self::Cancelled { .. } | Self::Undecided { .. } => Vec::new(),
            Self::WithRejectedEnds { case, .. } => case.iter_mut().flat_map(|it| it.records_mut()).collect(),
            Self::WithProgress { progress, case } => {
                case.records_mut().into_iter().chain(&mut progress.start_record).collect()
            }
        }
    }
}
