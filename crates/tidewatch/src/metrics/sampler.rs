//! Samples a function's timeouts, other outcomes and rejected records, so that an observer can show a few at little cost.

use serde::{Deserialize, Serialize};

use crate::codec::Json;
use crate::time::ProcessingTime;
use crate::util::display::{on_one_line, shortened};

/// The most events of each kind that are kept between two reports of metrics.
const MAX_EVENTS: u8 = 20;
const MAX_TEXT: usize = 600;

/// A recent event that an observer shows: a timeout, another outcome, a rejected record or a notice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// When the event happened, by the wall clock.
    pub at: ProcessingTime,
    /// The key that the event is about, if any.
    pub key: Option<String>,
    /// What happened. It may quote a record.
    pub text: String,
}

impl Note {
    pub(crate) fn new(at: ProcessingTime, key: Option<String>, text: String) -> Self {
        let key = key.map(|key| shortened(key, MAX_TEXT));
        Self { at, key, text: on_one_line(shortened(text, MAX_TEXT)) }
    }
}

/// A key as `explain` takes it, shortened if it is very long.
pub(crate) fn key_text(key: &impl Serialize) -> String {
    shortened(Json::of_typed(key).map(|key| key.to_text()).unwrap_or_default(), MAX_TEXT)
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum EventKind {
    Timeout,
    Reject,
    Outcome,
}

/// Keeps the first few events of each kind. It has no room until the first `drain`, so an unobserved job keeps none.
#[derive(Default)]
pub(crate) struct EventSampler {
    room: [u8; 3],
    /// Whether a timeout or another outcome has been offered since this was last cleared.
    pub(crate) has_outcome: bool,
    events: Vec<(EventKind, Note)>,
}

impl EventSampler {
    #[inline]
    pub(crate) fn add(&mut self, kind: EventKind, note: impl FnOnce() -> Note) {
        self.has_outcome |= kind != EventKind::Reject;
        if let Some(room) = self.room[kind as usize].checked_sub(1) {
            self.room[kind as usize] = room;
            self.events.push((kind, note()));
        }
    }

    /// Takes the sampled events, and makes room for more.
    pub(crate) fn drain(&mut self) -> Vec<(EventKind, Note)> {
        self.room = [MAX_EVENTS; 3];
        std::mem::take(&mut self.events)
    }
}
