//! The silence rule's keyed state. The names of these types' fields and variants are part of the stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

use crate::event::RecordJson;
use crate::rule::CaseStatus;

#[derive(Serialize, Deserialize)]
pub(crate) enum Series {
    Alive {
        gap: Gap,
        event: RecordJson,
    },
    Silent {
        gap: Gap,
        /// The last record, for reminders and for a live job's list of silent keys.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        event: Option<Box<RecordJson>>,
        /// Whether its timer is a reminder's, for `explain`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_reminded: bool,
    },
    /// An expected key, or the series with no key, before its first sign of life.
    Awaited {
        deadline: EventTime,
    },
    /// `Awaited`, once it has been reported silent.
    NeverSeen {
        deadline: EventTime,
        /// Whether its timer is a reminder's, for `explain`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_reminded: bool,
    },
    /// Such a key, once `--remember` has passed. With no state at all it would be awaited again.
    Forgotten,
    /// It was taken off the `--expect` list. Records from before then may still be on their way, and must not have it watched
    /// again.
    Delisted {
        at: EventTime,
    },
    /// Wraps any other state while the key is on the `--expect` list.
    Expected {
        row: ListRow,
        series: Box<Self>,
    },
}

/// The time since a key's last record. The deadline is stored, because `--within` may change between two runs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub(crate) last_seen: EventTime,
    pub(crate) deadline: EventTime,
}

/// What the `--expect` list says of a key.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ListRow {
    pub(crate) limit: Option<Duration>,
}

impl Series {
    /// Leaves only the bare series in a key's state, and returns its row if it is expected.
    #[inline(always)]
    pub(crate) fn take_row(state: &mut Option<Self>) -> Option<ListRow> {
        let Some(Self::Expected { row, series }) = state else { return None };
        let (row, bare) = (*row, std::mem::replace(&mut **series, Self::Forgotten));
        *state = Some(bare);
        Some(row)
    }

    #[inline(always)]
    pub(super) fn put_row(state: &mut Option<Self>, row: Option<ListRow>) {
        if let Some(row) = row {
            *state = Some(Self::Expected { row, series: Box::new(state.take().unwrap_or(Self::Forgotten)) });
        }
    }

    /// When it fell silent, if it has been reported so.
    #[inline]
    pub(super) fn silent_since(&self) -> Option<EventTime> {
        match *self {
            Self::Silent { gap: Gap { deadline, .. }, .. } | Self::NeverSeen { deadline, .. } => {
                Some(deadline)
            }
            _ => None,
        }
    }

    /// The status and the deadline of a key that is watched.
    pub(crate) fn status(&self) -> Option<(CaseStatus, EventTime)> {
        match self {
            Self::Expected { series, .. } => series.status(),
            _ if let Some(since) = self.silent_since() => Some((CaseStatus::Silent, since)),
            _ => Some((CaseStatus::Open, self.gap().1?)),
        }
    }

    /// The last sign of life and the deadline of its current gap, as far as it has them.
    pub(crate) fn gap(&self) -> (Option<EventTime>, Option<EventTime>) {
        match self {
            Self::Alive { gap, .. } | Self::Silent { gap, .. } => (Some(gap.last_seen), Some(gap.deadline)),
            Self::Awaited { deadline } | Self::NeverSeen { deadline, .. } => (None, Some(*deadline)),
            Self::Forgotten | Self::Delisted { .. } => (None, None),
            Self::Expected { series, .. } => series.gap(),
        }
    }

    pub(crate) fn last_record_mut(&mut self) -> Option<&mut RecordJson> {
        match self {
            Self::Alive { event, .. } => Some(event),
            Self::Silent { event, .. } => event.as_deref_mut(),
            _ => None,
        }
    }
}
