//! What the monitors write.
//!
//! A [`Line`] is a [`Decision`] about a case, a key or a partition, or the [`Rejection`] of a record. Its [`Outcome`]
//! is what `--only` filters by, and what the rules count.
//!
//! May import: `event`.

mod duration_bucket;
mod json;
mod line;

pub(crate) use duration_bucket::DurationBucket;
pub use line::{Decision, Details, Line, Position, Rejection};
use serde::{Deserialize, Serialize};

/// The kinds of line that a monitor writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Outcome {
    /// An end came by the deadline.
    Completed,
    /// No end came by the deadline.
    TimedOut,
    /// An end came for a case that had timed out or been cancelled.
    CompletedLate,
    /// A cancel came by the deadline.
    Cancelled,
    /// No end came by the deadline, but a record that may have ended the case in time was rejected.
    Undecided,
    /// A case's deadline is near.
    DueSoon,
    /// An end came, and the case's amount is not reached yet.
    Partial,
    /// A case that had timed out was given a new deadline.
    Reopened,
    /// A start or an end came again.
    Duplicate,
    /// An end or a cancel had no case to apply to.
    Unmatched,
    /// A key sent nothing for longer than the limit.
    Silent,
    /// A silent key has still sent nothing.
    StillSilent,
    /// A silent key sent again.
    Recovered,
    /// The input ended before the deadline had passed.
    Open,
    /// A record could not be used.
    Rejected,
    /// A partition of a live input stopped sending, although its recent pace says that it should have sent.
    InputStalled,
    /// A stalled partition sent again.
    InputResumed,
}

impl Outcome {
    /// The outcomes of both monitors.
    pub const ALL: &[Self] = &[
        Self::Completed,
        Self::TimedOut,
        Self::CompletedLate,
        Self::Cancelled,
        Self::Undecided,
        Self::DueSoon,
        Self::Partial,
        Self::Reopened,
        Self::Duplicate,
        Self::Unmatched,
        Self::Silent,
        Self::StillSilent,
        Self::Recovered,
        Self::Open,
        Self::Rejected,
        Self::InputStalled,
        Self::InputResumed,
    ];

    /// The outcomes of `tidewatch deadline`.
    pub const OF_DEADLINE: &[Self] = &[
        Self::Completed,
        Self::TimedOut,
        Self::CompletedLate,
        Self::Cancelled,
        Self::Undecided,
        Self::DueSoon,
        Self::Partial,
        Self::Reopened,
        Self::Duplicate,
        Self::Unmatched,
        Self::Open,
        Self::Rejected,
        Self::InputStalled,
        Self::InputResumed,
    ];

    /// The outcomes that can be a case's final state, which `--per-case` writes.
    pub const OF_CASES: &[Self] =
        &[Self::Completed, Self::TimedOut, Self::CompletedLate, Self::Cancelled, Self::Undecided, Self::Open];

    /// The outcomes of `tidewatch silence`.
    pub const OF_SILENCE: &[Self] = &[
        Self::Silent,
        Self::StillSilent,
        Self::Recovered,
        Self::Open,
        Self::Rejected,
        Self::InputStalled,
        Self::InputResumed,
    ];

    /// Whether its line may show the record of an end or a cancel, other than under `--per-case`.
    pub(crate) fn may_show_an_end(self) -> bool {
        match self {
            Self::CompletedLate | Self::Partial | Self::Duplicate | Self::Unmatched => true,
            Self::DueSoon | Self::Reopened | Self::StillSilent => false,
            Self::Completed | Self::TimedOut | Self::Cancelled | Self::Undecided | Self::Open => false,
            Self::Silent | Self::Recovered | Self::Rejected | Self::InputStalled | Self::InputResumed => {
                false
            }
        }
    }

    /// Whether it is about a partition of the input, and not a key. Such lines go only where they are asked for by name.
    pub const fn is_about_input(self) -> bool {
        matches!(self, Self::InputStalled | Self::InputResumed)
    }

    /// Whether a filter such as `--only` lets it through. `None` is the default filter.
    #[inline]
    pub fn passes(self, only: Option<&[Self]>) -> bool {
        only.map_or(!self.is_about_input(), |named| named.contains(&self))
    }

    /// The outcomes' names with commas between, as `--only` takes them.
    pub fn names_of(outcomes: &[Self]) -> String {
        Vec::from_iter(outcomes.iter().map(|it| it.name())).join(",")
    }

    /// Its name in the output.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::TimedOut => "timed_out",
            Self::CompletedLate => "completed_late",
            Self::Cancelled => "cancelled",
            Self::Undecided => "undecided",
            Self::DueSoon => "due_soon",
            Self::Partial => "partial",
            Self::Reopened => "reopened",
            Self::StillSilent => "still_silent",
            Self::Duplicate => "duplicate",
            Self::Unmatched => "unmatched",
            Self::Silent => "silent",
            Self::Recovered => "recovered",
            Self::Open => "open",
            Self::Rejected => "rejected",
            Self::InputStalled => "input_stalled",
            Self::InputResumed => "input_resumed",
        }
    }
}
