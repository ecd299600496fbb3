//! Counts of what became of an input's records.

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

use super::classify::Kinds;
use crate::watch::EventSelector;

/// What became of some records. Each is counted in exactly one of the first four fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecordCounts {
    /// Records that gave an event.
    pub used: u64,
    /// Records that matched no condition, and lines that `--pattern` didn't match.
    pub skipped: u64,
    /// Records that were rejected, whole or in part.
    pub rejected: u64,
    /// Records stamped after `--until`.
    pub after_until: u64,
    /// The earliest and latest time of the records used or skipped.
    pub span: Option<(EventTime, EventTime)>,
    /// Local times that occur twice, and were read as the earlier.
    pub repeated_local_times: u64,
    /// Local times that daylight saving skips, and were read with the offset from before.
    pub skipped_local_times: u64,
    /// The kinds of event whose condition some record met.
    pub(super) matched: Kinds,
}

/// What became of one record as a whole, which decides how it is counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Disposition {
    Used,
    Skipped,
    Rejected,
    AfterUntil,
}

impl Disposition {
    pub(crate) const ALL: [Self; 4] = [Self::Used, Self::Skipped, Self::Rejected, Self::AfterUntil];

    /// That of a record with a finding of each.
    #[inline]
    pub(super) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Rejected, _) | (_, Self::Rejected) => Self::Rejected,
            (Self::Used, _) | (_, Self::Used) => Self::Used,
            (Self::AfterUntil, _) | (_, Self::AfterUntil) => Self::AfterUntil,
            (Self::Skipped, Self::Skipped) => Self::Skipped,
        }
    }

    /// The name of the counter for a live source's records. It has the rule's name, since the rule's index may differ
    /// in the next run.
    pub(crate) fn counter(self, rule: &str) -> String {
        format!("records {} {rule}", ["used", "skipped", "rejected", "after until"][self as usize])
    }
}

impl RecordCounts {
    #[inline]
    pub(crate) fn of(&mut self, disposition: Disposition) -> &mut u64 {
        match disposition {
            Disposition::Used => &mut self.used,
            Disposition::Skipped => &mut self.skipped,
            Disposition::Rejected => &mut self.rejected,
            Disposition::AfterUntil => &mut self.after_until,
        }
    }

    /// The number of records in all.
    pub fn records(&self) -> u64 {
        self.used + self.skipped + self.rejected + self.after_until
    }

    /// Adds another's counts and span to these.
    pub fn merge(&mut self, other: &Self) {
        self.matched.add(other.matched);
        self.used += other.used;
        self.skipped += other.skipped;
        self.rejected += other.rejected;
        self.after_until += other.after_until;
        self.repeated_local_times += other.repeated_local_times;
        self.skipped_local_times += other.skipped_local_times;
        other.span.into_iter().flat_map(<[_; 2]>::from).for_each(|time| self.widen(time));
    }

    pub(crate) fn has_matched(&self, selector: &EventSelector) -> bool {
        self.matched.has_met(selector)
    }

    fn widen(&mut self, time: EventTime) {
        let (earliest, latest) = self.span.unwrap_or((time, time));
        self.span = Some((earliest.min(time), latest.max(time)));
    }
}
