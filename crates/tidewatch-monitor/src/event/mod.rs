//! Events: what is left of a record once it has been decoded, and all that a rule is given.
//!
//! A rule knows nothing of formats or fields. It gets starts, ends, cancels and signs of life, each with its key, its
//! deadline and the JSON that lines show for it. One record may give several, such as a row with a start and an end time.
//!
//! May import: nothing.

mod json;
mod shared;
mod text;

use std::cmp::Ordering;
use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tidewatch::EventTime;

pub(crate) use self::json::INLINE_BYTES;
pub use self::json::RecordJson;
pub(crate) use self::shared::SharedText;
pub(crate) use self::text::RecordText;

/// An event with its key, as a source emits it.
pub(crate) type KeyedEvent = (CompactString, Event);

/// What an event is to its rule. The variants are in the order in which a key's events of one instant are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
// Together with `basis` and `limit_shift_s` it fills a word, so that an event is copied in whole words.
#[repr(u16)]
pub(crate) enum Kind {
    Start,
    End,
    Cancel,
    SignOfLife,
}

impl Kind {
    /// Whether it is an end or a cancel.
    #[inline]
    pub(crate) fn is_closing(self) -> bool {
        matches!(self, Self::End | Self::Cancel)
    }
}

/// Whether an event is a record as it stands, or a marker that the decoder derived from one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u16)]
pub(crate) enum Basis {
    #[default]
    Record,
    /// Under `--repeat`: an end or a cancel whose record is also a start. It closes the previous case, before that
    /// start.
    AlsoStart,
    /// An end or a cancel whose record was rejected. It closes nothing, and makes the key's next timeout `undecided`.
    Rejected,
    /// No sign of life, but the instant from which a series with no key is watched.
    WatchBegins,
}

impl Basis {
    fn is_record(&self) -> bool {
        *self == Self::Record
    }
}

/// A rule's input. Checkpoints store the events that wait for the watermark, so the field names are a stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) kind: Kind,
    #[serde(default, skip_serializing_if = "Basis::is_record")]
    pub(crate) basis: Basis,
    /// How much later than the event's time its limit begins. A sign of life is shifted when daylight saving changes
    /// the clocks, and a start when it arrives late.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) limit_shift_s: i32,
    /// A start's deadline. For other kinds, the event's own time.
    pub(crate) deadline: EventTime,
    pub(crate) text: RecordText,
}

fn is_zero(seconds: &i32) -> bool {
    *seconds == 0
}

impl Event {
    /// For a sign of life, `deadline` is the instant from which the limit counts.
    #[inline]
    pub(crate) fn new(kind: Kind, time: EventTime, deadline: EventTime, text: RecordText) -> Self {
        if kind != Kind::SignOfLife {
            return Self { kind, basis: Basis::Record, limit_shift_s: 0, deadline, text };
        }
        let limit_shift_s = (deadline.unix_millis().saturating_sub(time.unix_millis()) / 1000) as i32;
        Self { kind, basis: Basis::Record, limit_shift_s, deadline: time, text }
    }

    /// Shifts the limit of a live start that is more than `max_delay` behind its partition's `clock`, so that its end
    /// gets the whole limit to arrive. The watermark can't show such lateness, since another partition may be holding
    /// it back.
    #[inline]
    pub(crate) fn read_at(mut self, time: EventTime, clock: Option<EventTime>, max_delay: Duration) -> Self {
        let late_by = clock.map_or(Duration::ZERO, |clock| clock.since(time));
        if self.kind == Kind::Start && late_by > max_delay {
            self.limit_shift_s = i32::try_from(late_by.as_secs() + 1).unwrap_or(i32::MAX);
        }
        self
    }

    /// A marker for a rejected end or cancel, whose time is at best an estimate.
    pub(crate) fn rejected_end(time: EventTime) -> Self {
        Self { basis: Basis::Rejected, ..Self::new(Kind::End, time, time, "{}".into()) }
    }

    /// A marker that starts watching the series with no key at `time`, unless it is watched already.
    pub(crate) fn watch_begins(time: EventTime) -> Self {
        Self { basis: Basis::WatchBegins, ..Self::new(Kind::SignOfLife, time, time, "{}".into()) }
    }

    /// When the limit after this sign of life begins. `now` is when the rule applies it, which is later than its own
    /// time if it is late.
    #[inline]
    pub(crate) fn limit_counts_from(&self, now: EventTime) -> EventTime {
        let shift_ms = i64::from(self.limit_shift_s) * 1000;
        let own = EventTime::from_unix_millis(self.deadline.unix_millis().saturating_add(shift_ms));
        if now > self.deadline { own.max(now) } else { own }
    }

    /// A total order for one key's events of one instant, so that outcomes don't depend on the order of arrival.
    pub(crate) fn order_at_one_instant(&self, other: &Self) -> Ordering {
        let rank = |it: &Self| (it.basis != Basis::AlsoStart, it.kind, it.deadline, it.limit_shift_s);
        rank(self).cmp(&rank(other)).then_with(|| self.text.rank().cmp(&other.text.rank()))
    }
}
