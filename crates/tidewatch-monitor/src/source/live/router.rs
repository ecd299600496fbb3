//! Counts a live source's records, and sends each rule its events and its rejects.

use std::sync::Arc;

use tidewatch::{ProcessContext, ProcessFunction, Result, SideOutput};

use crate::decode::Disposition;
use crate::decode::live::{Content, Item};
use crate::event::{Basis, Event, Kind};
use crate::outcome::Line;
use crate::rule::EndTracker;

pub(super) struct Outlets {
    pub(super) events: SideOutput<Event>,
    pub(super) rejects: SideOutput<Line>,
    /// These lines pass by the rule, whose time may be waiting.
    pub(super) about_input: SideOutput<Line>,
    pub(super) ends: Arc<EndTracker>,
    /// For each fate. They go by the rule's name, since its place may be another in the next run.
    counters: [&'static str; Disposition::ALL.len()],
}

impl Outlets {
    pub(super) fn new(
        events: SideOutput<Event>,
        [rejects, about_input]: [SideOutput<Line>; 2],
        ends: Arc<EndTracker>,
        rule: &str,
    ) -> Self {
        Self {
            events,
            rejects,
            about_input,
            ends,
            counters: Disposition::ALL.map(|disposition| &*disposition.counter(rule).leak()),
        }
    }
}

pub(super) struct Sift(pub(super) Vec<Outlets>);

impl ProcessFunction for Sift {
    type In = Item;
    type Out = ();

    fn process_element(&self, item: Item, cx: &mut ProcessContext<()>) -> Result<()> {
        let outlets = &self.0[item.watch];
        item.disposition.inspect(|&disposition| cx.count(outlets.counters[disposition as usize]));
        match item.content {
            Content::Event(event) => {
                if event.kind == Kind::End && event.basis != Basis::Rejected {
                    outlets.ends.on_end();
                }
                cx.output(&outlets.events, event);
            }
            Content::Rejected(rejection) => {
                cx.reject_of(rejection.key.as_deref(), || rejection.in_words());
                cx.output(&outlets.rejects, Line::Rejection(rejection));
            }
            Content::AboutInput(line) => cx.output(&outlets.about_input, Line::Decision(*line)),
            Content::Nothing => {}
        }
        Ok(())
    }
}
