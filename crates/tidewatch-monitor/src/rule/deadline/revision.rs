//! Brings a stored case in line with settings that have changed since it was stored.

use std::time::Duration;

use tidewatch::{Context, EventTime, Result, TimerTime};

use super::case::{Annotations, Case, Term};
use super::{Deadline, EXPIRY, REMEMBERED_LIVE, early};
use crate::rule::retention::SettingsChange;

impl Deadline {
    /// Applies a changed `--keep` and `--remember` to a stored key.
    pub(super) fn revise(
        &self,
        change: &SettingsChange,
        state: &mut Option<Case>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let (mut notes, mut case) = (Annotations::take(state), state.take());
        early::gather(&mut case, cx)?;
        let of_progress = notes.progress.iter_mut().flat_map(|it| &mut it.start_record);
        case.iter_mut()
            .flat_map(Case::records_mut)
            .chain(of_progress)
            .for_each(|record| change.project(record));
        *state = match case {
            Some(Case::Early(records)) => self.await_start(records, cx),
            Some(Case::Closed { term, .. } | Case::Cancelled { term } | Case::Undecided { term }) => {
                let expiry = self.retention.settings.remember.map(|it| closed_at(term, change, it, cx) + it);
                cx.cancel_timer(EXPIRY);
                let is_kept = expiry.is_none_or(|expiry| expiry > cx.watermark());
                expiry.filter(|_| is_kept).inspect(|&expiry| cx.set_timer(EXPIRY, expiry));
                case.filter(|_| is_kept)
            }
            open => open,
        };
        early::rebalance(state, cx)?;
        notes.put(state);
        Ok(())
    }
}

/// When a closed case last changed. That follows from its timer, if the `--remember` that set the timer is known.
/// Release 0.1.0 didn't store it, and used `REMEMBERED_LIVE`. `remember` is this run's.
fn closed_at(term: Term, change: &SettingsChange, remember: Duration, cx: &Context<Deadline>) -> EventTime {
    let by_timer = match cx.timer(EXPIRY) {
        Some(TimerTime::Event(expiry)) => match &change.earlier {
            Some(earlier) => earlier.remember.map(|earlier| expiry - earlier),
            // A timer that today's setting could have set is left where it is.
            None if expiry <= cx.watermark() + remember => return expiry - remember,
            None => Some(expiry - REMEMBERED_LIVE),
        },
        _ => None,
    };
    let is_possible = |time: &EventTime| (term.start..=cx.timestamp()).contains(time);
    by_timer.filter(is_possible).unwrap_or(term.deadline.min(cx.watermark()))
}
