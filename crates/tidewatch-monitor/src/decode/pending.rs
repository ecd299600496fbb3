//! The events of a few records, which are emitted together: reading text that was just written stalls the processor.

use std::time::Duration;

use compact_str::CompactString;
use tidewatch::EventTime;
use tidewatch::connector::SourceOutput;

use super::Decoded;
use super::text::{PendingText, TextWriter};
use crate::event::{Basis, Event, Kind, Payload};

pub(super) struct PendingEvents {
    pub(super) texts: TextWriter,
    pub(super) events: Vec<PendingEvent>,
}

pub(super) struct PendingEvent {
    pub(super) key: CompactString,
    pub(super) time: EventTime,
    pub(super) deadline: EventTime,
    pub(super) text: PendingText,
    pub(super) kind: Kind,
    pub(super) basis: Basis,
    pub(super) payload: Option<Box<Payload>>,
}

impl PendingEvents {
    #[inline(never)]
    pub(super) fn emit(&mut self, out: &mut SourceOutput<Decoded>) {
        let Some(shared_to) = self.latest_to_share() else { return };
        self.texts.with_texts(|mut texts| {
            out.emit_batch(self.events.iter_mut().map(
                #[inline(always)]
                |it| {
                    let event =
                        Event::new(it.kind, it.time, it.deadline, texts.get(&it.text, it.time <= shared_to));
                    (
                        it.time,
                        Decoded::Event(
                            std::mem::take(&mut it.key),
                            Event { basis: it.basis, payload: it.payload.take(), ..event },
                        ),
                    )
                },
            ));
        });
        self.events.clear();
    }

    /// Events far later than the middle one get a text of their own. Such an event waits long for the watermark, and
    /// would keep the whole batch's text in memory, outside the budget.
    fn latest_to_share(&self) -> Option<EventTime> {
        let last = self.events.len().checked_sub(1)?;
        let mut sample = [0, 1, 2, 3, 4].map(|quarter| self.events[last * quarter / 4].time);
        sample.sort_unstable();
        let [earliest, _, middle, ..] = sample;
        Some(middle + (middle.since(earliest) + Duration::from_secs(1)).saturating_mul(8))
    }
}
