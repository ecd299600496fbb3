//! The silence rule's table of states and events. `row` and `is_listed` say whether the key is on the `--expect` list.

use std::time::Duration;

use tidewatch::{Context, EventTime, Result};

use super::series::{Gap, ListRow, Series};
use super::{EXPIRY, SILENT_KEYS, Silence, stop_watching};
use crate::calendar::Schedule;
use crate::event::{Basis, Event, Payload, RecordJson};
use crate::outcome::{Decision, Details, Outcome};

impl Silence {
    #[inline(always)]
    pub(super) fn on_sign_of_life(
        &self,
        event: Event,
        state: &mut Option<Series>,
        row: Option<ListRow>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let (now, deadline) = self.gap_after(&event, row, cx)?;
        let record = self.retention.record_of(event.text.json, cx.timestamp());
        match state {
            Some(Series::Delisted { at }) if cx.timestamp() <= *at => return Ok(()),
            // Of several records at one instant, the one with the longest limit counts.
            Some(Series::Alive { gap, .. })
                if !self.is_plain && gap.last_seen == now && Some(gap.deadline) > deadline =>
            {
                return Ok(());
            }
            Some(silent) if silent.silent_since().is_some() => {
                cx.move_gauge(SILENT_KEYS, -1);
                self.writer.write(line(silent, (Outcome::Recovered, now), record.clone(), cx), cx);
            }
            _ => {}
        }
        // A key has no limit only if it has just been taken off the list that gave it one.
        let deadline = deadline.unwrap_or(EventTime::MAX);
        *state = Some(Series::Alive { gap: Gap { last_seen: now, deadline }, event: record });
        cx.set_timer(EXPIRY, deadline);
        Ok(())
    }

    /// A marker that a key is watched before it has sent, or that it no longer is.
    #[inline(never)]
    pub(super) fn on_marker(
        &self,
        marker: &Event,
        state: &mut Option<Series>,
        row: &mut Option<ListRow>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        match (marker.basis, marker.payload.as_deref()) {
            (Basis::Delisted, _) => {
                row.take().inspect(|_| stop_watching(state, marker.deadline, cx));
                return Ok(());
            }
            (Basis::Listed, Some(&Payload::Limit(limit))) => *row = Some(ListRow { limit: Some(limit) }),
            (Basis::Listed, _) => *row = Some(ListRow { limit: None }),
            _ => {}
        }
        state.take_if(|it| matches!(it, Series::Delisted { .. }));
        let Some(deadline) = self.gap_after(marker, None, cx)?.1 else { return Ok(()) };
        // The series with no key is watched from the earliest of its markers.
        let is_later =
            |it: &Series| row.is_none() && matches!(*it, Series::Awaited { deadline: due } if due > deadline);
        if state.as_ref().is_none_or(is_later) {
            *state = Some(Series::Awaited { deadline });
            cx.set_timer(EXPIRY, deadline);
        }
        Ok(())
    }

    /// The key's timer.
    #[inline(always)]
    pub(super) fn on_expiry(
        &self,
        mut series: Series,
        is_listed: bool,
        cx: &mut Context<Self>,
    ) -> Option<Series> {
        let now = cx.timestamp();
        if !self.clock.has_passed(now, cx.key()) {
            self.on_end_of_input(series, is_listed, cx);
            return None;
        }
        let (outcome, record) = match series {
            // The key may well have sent while nobody listened, so it gets its whole limit again.
            Series::Alive { ref mut gap, .. } if let Some(end) = self.clock.end_of_gap_at(now) => {
                gap.deadline = end + gap.deadline.since(gap.last_seen);
                cx.set_timer(EXPIRY, gap.deadline);
                return Some(series);
            }
            Series::Alive { gap, event } => {
                let is_reminded = self.remind.is_some();
                let last = (is_reminded || self.clock.is_endless()).then(|| Box::new(event.clone()));
                series = Series::Silent { gap, event: last, is_reminded };
                (Outcome::Silent, Some(event))
            }
            Series::Awaited { deadline } => {
                series = Series::NeverSeen { deadline, is_reminded: self.remind.is_some() };
                (Outcome::Silent, None)
            }
            Series::Delisted { .. } => return None,
            _ if self.reminder_after(series.silent_since()?, now.just_before()) == Some(now) => {
                (Outcome::StillSilent, series.last_record_mut().cloned())
            }
            _ => return self.stay_silent(series, now, cx),
        };
        cx.move_gauge(SILENT_KEYS, i64::from(outcome == Outcome::Silent));
        let line = gap_line(&series, (outcome, now), record, is_listed, cx);
        self.writer.write(Decision { quiet: cx.is_quiet(), ..line }, cx);
        self.stay_silent(series, now, cx)
    }

    /// Nothing more will come for the key. It is `open` unless it has been reported silent.
    pub(super) fn on_end_of_input(&self, mut series: Series, is_listed: bool, cx: &mut Context<Self>) {
        match (series.silent_since(), series.gap().1) {
            (None, Some(deadline)) => {
                let record = series.last_record_mut().map(RecordJson::take);
                self.writer.write(gap_line(&series, (Outcome::Open, deadline), record, is_listed, cx), cx);
            }
            (since, _) => cx.move_gauge(SILENT_KEYS, -i64::from(since.is_some())),
        }
    }

    /// Sets a silent key's timer for what comes after `now`, or forgets the key if `--remember` has passed.
    pub(super) fn stay_silent(
        &self,
        silent: Series,
        now: EventTime,
        cx: &mut Context<Self>,
    ) -> Option<Series> {
        let since = silent.silent_since()?;
        let forgotten_at = self.retention.settings.remember.map(|remember| since + remember);
        let is_forgotten = forgotten_at.is_some_and(|time| time <= now);
        match self.reminder_after(since, now).into_iter().chain(forgotten_at).min() {
            Some(next) if !is_forgotten => cx.set_timer(EXPIRY, next),
            _ => cx.cancel_timer(EXPIRY),
        }
        if !is_forgotten {
            return Some(silent);
        }
        cx.move_gauge(SILENT_KEYS, -1);
        cx.key().is_empty().then_some(Series::Forgotten)
    }

    /// The first reminder after `now`, for a key that has been silent `since` then.
    fn reminder_after(&self, since: EventTime, now: EventTime) -> Option<EventTime> {
        let every_ms = self.remind?.as_millis().max(1);
        let after_ms = (now.since(since).as_millis() / every_ms + 1) * every_ms;
        Some(since + Duration::from_millis(after_ms.try_into().ok()?)).filter(|&time| time < EventTime::MAX)
    }

    /// When an event counts as a sign of life, and when the next is due if any limit is known.
    #[inline(always)]
    fn gap_after(
        &self,
        event: &Event,
        row: Option<ListRow>,
        cx: &mut Context<Self>,
    ) -> Result<(EventTime, Option<EventTime>)> {
        // A late record counts as a sign of life at the watermark, or a sender whose clock is slow would flap.
        let now = event.deadline.max(cx.timestamp()).max(cx.watermark());
        let from = event.limit_counts_from(now);
        if self.is_plain {
            return Ok((now, self.within.map(|within| from + within)));
        }
        let limit = match event.payload.as_deref() {
            Some(&Payload::NextBy(due)) => return Ok((now, Some(due + now.since(event.deadline)))),
            Some(&Payload::Limit(limit)) => Some(limit),
            _ => row.and_then(|row| row.limit).or(self.within),
        };
        let (from, limit) = match self.timing.schedule {
            Some(_) => (cx.worker().kept::<Schedule>()?.next_after(from), limit.or(Some(Duration::ZERO))),
            None => (from, limit),
        };
        Ok((now, limit.map(|limit| self.timing.calendar.add(from, limit))))
    }
}

/// A line about a gap that still lasts. It shows the last `record`, if there has been one.
fn gap_line(
    series: &Series,
    what: (Outcome, EventTime),
    record: Option<RecordJson>,
    is_listed: bool,
    cx: &Context<Silence>,
) -> Decision {
    let line = line(series, what, record.unwrap_or_else(|| Decision::NO_EVENT.into()), cx);
    let never_seen = is_listed && line.since.get().is_none();
    Decision { details: never_seen.then(|| Box::new(Details { never_seen, ..Details::default() })), ..line }
}

fn line(
    series: &Series,
    (outcome, time): (Outcome, EventTime),
    record: RecordJson,
    cx: &Context<Silence>,
) -> Decision {
    let (since, deadline) = series.gap();
    Decision {
        deadline: deadline.into(),
        since: since.into(),
        is_of_silence: true,
        ..Decision::new(outcome, cx.key(), time, record)
    }
}
