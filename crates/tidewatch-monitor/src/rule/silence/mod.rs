//! The silence rule: a key must send again within its limit.
//!
//! This file has the callbacks, `series` the state of a key, and `transitions` what each event or timer does to that state.

pub(super) mod series;
mod transitions;

use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use tidewatch::{Context, EventTime, KeyedProcessFunction, Result, Timer, TimerName, WorkerContext};

use self::series::Series;
use super::retention::{Retention, RetentionSettings};
use super::{LineWriter, RuleClock, common_rule_items};
use crate::event::{Basis, Event};
use crate::spec::SilenceRule;
use crate::watch::{ExpectedKeys, ExtractConfig, Timing, now};

/// A key's one timer: when it falls silent or, once it has, its next reminder or when it is forgotten.
const EXPIRY: TimerName = TimerName::new("expiry");
/// How long a key's removal from the list is remembered, for its late records.
const DELISTING_KEPT_FOR: Duration = Duration::from_hours(1);
pub(crate) const SILENT_KEYS: &str = "silent keys";

pub(crate) struct Silence {
    within: Option<Duration>,
    remind: Option<Duration>,
    timing: Timing,
    /// Whether every gap's limit is just `within`.
    is_plain: bool,
    expected: Option<Arc<ExpectedKeys>>,
    /// Whether some source's records have no key, and so are one series.
    has_one_series: bool,
    retention: Retention,
    clock: RuleClock,
    writer: LineWriter,
}

/// What the stored keys depend on. Checkpoints record it as JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct SilenceSettings {
    #[serde(flatten)]
    retention: RetentionSettings,
    #[serde(skip_serializing_if = "Option::is_none")]
    remind: Option<Duration>,
    /// For a live job with `--expect`: the time of the checkpoint. It makes the settings differ at each start, so that the keys
    /// are compared with the list, which may have changed while the job was stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    list_as_of: Option<EventTime>,
}

impl KeyedProcessFunction for Silence {
    type State = Series;

    common_rule_items!();

    fn open(&self, worker: &mut WorkerContext) -> Result<()> {
        self.timing.schedule.iter().for_each(|schedule| worker.keep(schedule.clone()));
        Ok(())
    }

    #[inline(always)]
    fn process_element(
        &self,
        event: Event,
        state: &mut Option<Series>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let mut row = Series::take_row(state);
        match event.basis {
            Basis::WatchBegins | Basis::Listed | Basis::Delisted => {
                self.on_marker(&event, state, &mut row, cx)?
            }
            _ => self.on_sign_of_life(event, state, row, cx)?,
        }
        Series::put_row(state, row);
        Ok(())
    }

    fn on_timer(&self, _: Timer, state: &mut Option<Series>, cx: &mut Context<Self>) -> Result<()> {
        let row = Series::take_row(state);
        *state = state.take().and_then(|series| self.on_expiry(series, row.is_some(), cx));
        Series::put_row(state, row);
        Ok(())
    }

    fn on_unfired_timer(&self, _: Timer, state: &mut Option<Series>, cx: &mut Context<Self>) -> Result<()> {
        let is_listed = Series::take_row(state).is_some();
        state.take().into_iter().for_each(|series| self.on_end_of_input(series, is_listed, cx));
        Ok(())
    }

    fn first_records(&self) -> Vec<(CompactString, Event)> {
        let marker = || (CompactString::default(), Event::watch_marker(Basis::WatchBegins, now()));
        Vec::from_iter((self.has_one_series && self.clock.is_endless()).then(marker))
    }

    /// Reminders and schedules go on for as long as a key is silent.
    fn has_endless_timers(&self) -> bool {
        true
    }

    fn settings(&self) -> Option<String> {
        let (retention, list_as_of) = (self.retention.settings.clone(), self.changing_list().map(|_| now()));
        serde_json::to_string(&SilenceSettings { retention, remind: self.remind, list_as_of }).ok()
    }

    fn revision(
        &self,
        earlier: Option<&str>,
    ) -> Option<Box<dyn Fn(&mut Option<Series>, &mut Context<Self>) -> Result<()> + '_>> {
        let (change, list) =
            (self.retention.change_from(earlier, None), self.changing_list().map(ExpectedKeys::current));
        let earlier_remind =
            earlier.and_then(|json| serde_json::from_str::<SilenceSettings>(json).ok()?.remind);
        let moves_timers = change.is_some() || earlier_remind != self.remind;
        (moves_timers || list.is_some()).then_some(())?;
        Some(Box::new(move |state, cx| {
            let mut row = Series::take_row(state);
            if row.is_some() && list.as_ref().is_some_and(|list| list.get(cx.key()).is_none()) {
                row = None;
                stop_watching(state, now(), cx);
            }
            let record = state.as_mut().and_then(Series::last_record_mut);
            change.iter().zip(record).for_each(|(change, record)| change.project(record));
            if let Some(silent) = state.take_if(|it| moves_timers && it.silent_since().is_some()) {
                *state = self.stay_silent(silent, cx.watermark(), cx);
            }
            Series::put_row(state, row);
            Ok(())
        }))
    }

    fn forgetting_order(&self, series: &Series, _: EventTime) -> Option<(u8, EventTime)> {
        if let Series::Silent { gap, .. } = series { Some((0, gap.deadline)) } else { None }
    }

    fn on_forgotten(&self, _: Series, cx: &mut Context<Self>) -> Result<()> {
        cx.move_gauge(SILENT_KEYS, -1);
        Ok(())
    }

    #[inline]
    fn prefetch(&self, event: &Event) {
        event.text.prefetch();
    }
}

impl Silence {
    pub(crate) fn new(
        rule: &SilenceRule,
        ExtractConfig { timing, expected, .. }: &ExtractConfig,
        has_one_series: bool,
        keep: Option<Vec<String>>,
        clock: RuleClock,
        writer: LineWriter,
    ) -> Self {
        Self {
            within: rule.within.map(|limit| limit.length),
            remind: rule.remind,
            timing: timing.clone(),
            is_plain: rule.due.is_none() && timing.schedule.is_none() && timing.calendar.counts_all_time(),
            expected: expected.clone(),
            has_one_series,
            retention: Retention::new(RetentionSettings { remember: rule.remember, keep }),
            clock,
            writer,
        }
    }

    /// The `--expect` list, if it may change during the job.
    fn changing_list(&self) -> Option<&ExpectedKeys> {
        self.expected.as_deref().filter(|_| self.clock.is_endless())
    }
}

/// Takes note that a key is off the list since `at`, and writes no line.
fn stop_watching(state: &mut Option<Series>, at: EventTime, cx: &mut Context<Silence>) {
    let earlier = state.replace(Series::Delisted { at });
    cx.move_gauge(SILENT_KEYS, -i64::from(earlier.is_some_and(|it| it.silent_since().is_some())));
    cx.set_timer(EXPIRY, at + DELISTING_KEPT_FOR);
}
