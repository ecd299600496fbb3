//! The statuses in the list of current cases.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use tidewatch::EventTime;
use tidewatch::checkpoint::Listing;

/// Where a case or a sender stands now. The numbers are stored, as the classes of the keys' listings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum CaseStatus {
    /// A case that waits for its end, or a sender that is not silent
    Open = 0,
    /// A case whose clock is paused
    Paused = 1,
    /// A sender that was reported silent, and has not sent since
    Silent = 2,
    /// A case that timed out, and has had no end since
    TimedOut = 3,
}

impl CaseStatus {
    /// As in JSON and in `--status`.
    pub fn name(self) -> &'static str {
        ["open", "paused", "silent", "timed_out"][self as usize]
    }

    pub(crate) fn listing(self, deadline: EventTime) -> Listing {
        Listing { class: self as u8, time: deadline }
    }

    /// `None` for a class that no release has stored.
    #[inline]
    pub(crate) fn of(listing: Listing) -> Option<Self> {
        Self::value_variants().get(usize::from(listing.class)).copied()
    }
}
