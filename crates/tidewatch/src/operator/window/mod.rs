//! Windows, as a keyed function. A key's state is its open windows, with one timer for the next firing or cleanup.

mod assigner;
mod strategy;

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::assigner::Assigner;
pub use self::assigner::Windows;
pub(crate) use self::strategy::{Aggregated, EmitResult, EveryRecord, Reduced, WindowStrategy};
use crate::api::function::hooks::open_and_close;
use crate::api::function::{
    CallbackTime, Context, EndOfInput, KeyedProcessFunction, LateOutput, ProcessWindowFunction, Window,
    WindowContext,
};
use crate::api::handle::States;
use crate::codec::Data;
use crate::error::Result;
use crate::time::sealed::Domain;
use crate::time::timer::{Timer, TimerName};
use crate::time::{EventTime, TimerTime, whole_millis};

const NEXT: TimerName = TimerName::new("next window");

/// One open window of one key.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pane<Partial> {
    start: i64,
    end: i64,
    /// The namespace of the window's state. It is unique among the key's windows, and constant as a session grows.
    id: i64,
    fired: bool,
    kept: Partial,
}

/// A key's open windows, in order of their ends and so of their starts. Those that have fired come first.
type Panes<Partial> = VecDeque<Pane<Partial>>;

/// The keyed function that keeps windows by the strategy `S`, and calls the window function `F` when they fire.
pub(crate) struct WindowAdapter<T, S, F: ProcessWindowFunction> {
    pub(crate) windows: Windows<T, F::Time>,
    pub(crate) strategy: S,
    pub(crate) function: F,
    pub(crate) lateness: Duration,
    pub(crate) late_output: LateOutput<T>,
    pub(crate) end_of_input: EndOfInput,
}

impl<T: Data, S: WindowStrategy<T>, F: ProcessWindowFunction<In = S::Item>> WindowAdapter<T, S, F> {
    /// When a window fires. A watermark means that its millisecond is over, and the wall clock only that it has begun.
    fn fires_at(end: i64) -> i64 {
        end.saturating_sub(F::Time::IS_EVENT_TIME.into())
    }

    fn cleanup_at(&self, end: i64) -> i64 {
        Self::fires_at(end).saturating_add_unsigned(whole_millis(self.lateness))
    }

    /// Adds a record to its windows, and merges the sessions that it joins. Returns whether any window took it.
    #[inline]
    fn assign(
        &self,
        record: &T,
        at_ms: i64,
        now_ms: i64,
        panes: &mut Panes<S::Partial>,
        cx: &mut Context<Self>,
    ) -> Result<bool> {
        let new_pane = |(start, end), id| Pane { start, end, id, fired: false, kept: self.strategy.empty() };
        match &self.windows.assigner {
            &Assigner::Sliding { size_ms, slide_ms } => {
                let mut next = None;
                let covering = self.windows.covering(at_ms, size_ms, slide_ms);
                for bounds in covering.filter(|&(_, end)| self.cleanup_at(end) > now_ms) {
                    let index =
                        next.unwrap_or_else(|| panes.partition_point(|pane| (pane.start, pane.end) < bounds));
                    if panes.get(index).is_none_or(|pane| (pane.start, pane.end) != bounds) {
                        // At the ends of time one bound is clamped, but no two windows have the same sum.
                        panes.insert(index, new_pane(bounds, bounds.0.wrapping_add(bounds.1)));
                    }
                    self.add(record, &mut panes[index], now_ms, cx)?;
                    next = Some(index + 1);
                }
                Ok(next.is_some())
            }
            Assigner::Sessions(gap) => {
                let gap_ms = Some(whole_millis(gap(record))).filter(|&gap_ms| gap_ms > 0);
                let gap_ms = gap_ms.ok_or("a session's gap must be at least a millisecond")?;
                let end = at_ms.saturating_add_unsigned(gap_ms);
                let first = panes.partition_point(|pane| pane.end < at_ms);
                let touches = |pane: &Pane<_>| pane.start <= end;
                if !panes.get(first).is_some_and(touches) {
                    if self.cleanup_at(end) <= now_ms {
                        return Ok(false);
                    }
                    panes.insert(first, new_pane((at_ms, end), at_ms));
                }
                while panes.get(first + 1).is_some_and(touches)
                    && let Some(later) = panes.remove(first + 1)
                {
                    self.strategy.merge(&mut panes[first].kept, later.kept);
                    cx.collections.merge_windows(panes[first].id, later.id)?;
                    panes[first].end = later.end;
                }
                let pane = &mut panes[first];
                (pane.start, pane.end) = (pane.start.min(at_ms), pane.end.max(end));
                self.add(record, pane, now_ms, cx).map(|()| true)
            }
        }
    }

    #[inline]
    fn add(
        &self,
        record: &T,
        pane: &mut Pane<S::Partial>,
        now_ms: i64,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        self.strategy.add(&mut pane.kept, record, cx.collections, pane.id)?;
        pane.fired = false;
        if Self::fires_at(pane.end) <= now_ms { self.fire(pane, cx) } else { Ok(()) }
    }

    /// Fires the windows that are due by `to_ms`, and removes those whose allowed lateness has passed.
    fn advance(&self, panes: &mut Panes<S::Partial>, to_ms: i64, cx: &mut Context<Self>) -> Result<()> {
        let unfired = panes.partition_point(|pane| pane.fired);
        for pane in panes.range_mut(unfired..).take_while(|pane| Self::fires_at(pane.end) <= to_ms) {
            self.fire(pane, cx)?;
        }
        while let Some(pane) = panes.pop_front_if(|pane| self.cleanup_at(pane.end) <= to_ms) {
            let when = cx.when;
            self.function.clear(pane.window(), &mut Self::context(&pane, when, cx))?;
            cx.collections.drop_window(pane.id)?;
        }
        Ok(())
    }

    fn fire(&self, pane: &mut Pane<S::Partial>, cx: &mut Context<Self>) -> Result<()> {
        pane.fired = true;
        let timestamp = match F::Time::IS_EVENT_TIME {
            true => EventTime::from_unix_millis(pane.end).just_before(),
            false => cx.watermark().just_after(),
        };
        let mut cx = Self::context(pane, CallbackTime { timestamp, ..cx.when }, cx);
        self.function.process(pane.window(), self.strategy.items(&pane.kept, &cx.window_state())?, &mut cx)
    }

    fn context<'a>(
        pane: &Pane<S::Partial>,
        when: CallbackTime,
        cx: &'a mut Context<Self>,
    ) -> WindowContext<'a, F::Key, F::Out> {
        WindowContext { env: cx.env, when, key: cx.key, collections: cx.collections, window: pane.id }
    }

    #[inline]
    fn set_timer(&self, state: &mut Option<Panes<S::Partial>>, cx: &mut Context<Self>) {
        let next_ms = state.as_ref().and_then(|panes| {
            let (first, unfired) = (panes.front()?, || panes.get(panes.partition_point(|pane| pane.fired)));
            let fires_ms =
                if first.fired { unfired() } else { Some(first) }.map(|pane| Self::fires_at(pane.end));
            Some(self.cleanup_at(first.end).min(fires_ms.unwrap_or(i64::MAX)))
        });
        match next_ms {
            Some(next_ms) => cx.set_timer(NEXT, F::Time::from_ms(next_ms)),
            None => {
                cx.cancel_timer(NEXT);
                *state = None;
            }
        }
    }
}

impl<Partial> Pane<Partial> {
    fn window<Time: Domain>(&self) -> Window<Time> {
        Window { start: Time::from_ms(self.start), end: Time::from_ms(self.end) }
    }
}

impl<T: Data, S: WindowStrategy<T>, F: ProcessWindowFunction<In = S::Item>> KeyedProcessFunction
    for WindowAdapter<T, S, F>
{
    type Key = F::Key;
    type In = T;
    type Out = F::Out;
    type State = Panes<S::Partial>;

    #[inline]
    fn process_element(
        &self,
        record: T,
        state: &mut Option<Self::State>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let panes = state.get_or_insert_with(|| Panes::with_capacity(1));
        let (at_ms, now_ms) = if F::Time::IS_EVENT_TIME {
            (cx.timestamp().unix_millis(), cx.watermark().unix_millis())
        } else {
            // Timers wait for the end of a batch, and a session that is over by now must not take the record.
            let now_ms = cx.processing_time().unix_millis();
            self.advance(panes, now_ms, cx)?;
            (now_ms, now_ms)
        };
        let taken = self.assign(&record, at_ms, now_ms, panes, cx)?;
        // A record between two sliding windows belongs to none without being late.
        if !taken && F::Time::IS_EVENT_TIME && cx.timestamp() + self.lateness <= cx.watermark() {
            match &self.late_output {
                Some(side) => cx.output(side, record),
                None => cx.env.counts.dropped_late_records += 1,
            }
        }
        self.set_timer(state, cx);
        Ok(())
    }

    fn on_timer(&self, timer: Timer, state: &mut Option<Self::State>, cx: &mut Context<Self>) -> Result<()> {
        let due_ms = match timer.time {
            TimerTime::Event(time) => time.unix_millis(),
            TimerTime::Processing(time) => time.unix_millis(),
        };
        self.advance(state.get_or_insert_default(), due_ms, cx)?;
        self.set_timer(state, cx);
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        self.end_of_input
    }

    fn declare_state(&self, states: &mut States) {
        self.strategy.declare_state(states);
        self.function.declare_state(states);
    }

    open_and_close!(of function);
}
