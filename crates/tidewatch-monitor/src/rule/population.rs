//! Sizes the rules' state for a forecast, by building the values that they would store.

use tidewatch::{Error, Estimate};

use super::deadline::case::{Case, ClosedDetail, Term, Waiting};
use super::silence::series::{Gap, Series};
use crate::event::{Event, Kind};
use crate::outcome::Decision;

/// How many keys are expected in each state, and how many events are held for the watermark.
#[derive(Clone, Copy, Default)]
pub(crate) struct Population {
    pub(crate) waiting: f64,
    pub(crate) closed: f64,
    /// Cases that have timed out and keys that are silent, which keep their records.
    pub(crate) overdue: f64,
    pub(crate) alive: f64,
    pub(crate) held: f64,
}

impl Population {
    /// Adds `share` of the population to `estimate`, with the key and the record of `example`.
    pub(crate) fn add_to(self, estimate: &mut Estimate, share: f64, example: &Decision) -> Result<(), Error> {
        let Decision { key, event, time, .. } = example;
        let (term, gap) = (Term { start: *time, deadline: *time }, Gap { last_seen: *time, deadline: *time });
        let waiting = Case::Waiting(Waiting { term, event: event.clone() });
        estimate.add_keys(self.waiting * share, key, &waiting)?;
        estimate.add_keys(self.closed * share, key, &Case::closed_by(Kind::End, term))?;
        let detail = Some(Box::new(ClosedDetail::StartRecord(event.clone())));
        estimate.add_keys(self.overdue * share, key, &Case::Closed { term, ended: false, detail })?;
        estimate.add_keys(self.alive * share, key, &Series::Alive { gap, event: event.clone() })?;
        let held = Event::new(Kind::Start, *time, *time, event.as_str().into());
        estimate.add_held_records(self.held * share, key, &held)
    }
}
