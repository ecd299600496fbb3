//! Where timers fire: event timers as the watermark advances, processing timers by the wall clock, and the last
//! ones at the end of the input. All of them pass through [`KeyedOperator::fire`].

use std::ops::Range;

use super::{KeyedOperator, Progress, RecordOrder};
use crate::api::function::{CallbackTime, EndOfInput, KeyedContext, KeyedProcessFunction};
use crate::codec::{self, Shape};
use crate::error::{Error, guarded};
use crate::key::Key;
use crate::metrics::key_text;
use crate::notice::{Notice, NoticeKind};
use crate::time::element::Marker;
use crate::time::timer::{Timer, TimerKind, TimerPolicy};
use crate::time::{EventTime, ProcessingTime, TimerTime};
use crate::util::tuning::PREFETCH_BATCH as BATCH;

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    /// Calls `on_timer` for a timer that has been popped from the store.
    #[inline(always)]
    fn fire(&mut self, (slot, timer): (usize, Timer), watermark: EventTime) -> Result<(), Error> {
        let when = match (timer.time, self.options.order) {
            (TimerTime::Event(time), RecordOrder::Arrival) => CallbackTime::of_timer(time, watermark),
            (TimerTime::Event(time), RecordOrder::Time) => CallbackTime::of_timer(time, time),
            (TimerTime::Processing(_), _) => CallbackTime::just_after(watermark),
        };
        let fired = &mut self.env.timers_fired;
        *if let TimerTime::Event(_) = timer.time { &mut fired.event } else { &mut fired.processing } += 1;
        self.call(slot, when, |function, state, cx| {
            let (written, timers) = (cx.env.outputs.written, cx.timers.len());
            cx.env.sampler.has_outcome = false;
            function.on_timer(timer, state, cx)?;
            match cx.env.renewals.is_enabled && cx.timers.len() > timers {
                true => note_renewal(timer, cx),
                false => cx.env.renewals.reset(cx.hash),
            }
            // A timer that wrote output is sampled as a timeout, unless the function has said what happened.
            if !cx.env.sampler.has_outcome && cx.env.outputs.written > written {
                cx.note_timeout(|| {
                    let name = timer.name.map(|name| format!(" `{}`", name.as_str())).unwrap_or_default();
                    format!("The timer{name} for {} fired.", timer.time)
                });
            }
            Ok(())
        })
    }

    /// [`Self::fire`] for the rarer callers, which then share one copy of the function's code.
    #[inline(never)]
    fn fire_one(&mut self, due: (usize, Timer), watermark: EventTime) -> Result<(), Error> {
        self.fire(due, watermark)
    }

    /// Fires the event timers that the watermark has reached, and handles the buffered records up to `records_to`, in time
    /// order. At one instant, records come before timers. Returns false if the budget ran out first.
    #[inline(never)]
    pub(super) fn handle_due(&mut self, records_to: EventTime, budget: &mut usize) -> Result<bool, Error> {
        let watermark = self.watermark;
        self.keys.store.timer_service().reach_ms = watermark.unix_millis();
        while *budget > 0 {
            if self.buffer.due().is_empty() && self.buffer.has_due(records_to) {
                self.release_slice(records_to)?;
            }
            let record_time = self.buffer.due().last().map(|due| EventTime::from_unix_millis(due.at_ms));
            let timers_to = record_time.map_or(watermark, |time| time.just_before().min(watermark));
            if let Some(due) = self.keys.store.pop_timer(TimerKind::Event, timers_to.unix_millis())? {
                if let TimerTime::Event(time) = due.1.time {
                    self.keys.processed_to = self.keys.processed_to.max(time.just_before());
                }
                self.fire(due, watermark)?;
            } else if let Some(time) = record_time {
                if self.buffer.due().len().is_multiple_of(BATCH) {
                    self.prefetch_due(BATCH..2 * BATCH, 2 * BATCH..3 * BATCH)?;
                }
                let is_last = !matches!(self.buffer.due(), [.., next, this] if next.rank() == this.rank());
                let keyed = self.buffer.take_next()?;
                self.keys.processed_to = self.keys.processed_to.max(time.just_before());
                self.process(
                    keyed,
                    CallbackTime { is_last, ..CallbackTime::of_record(time, time.just_before()) },
                )?;
            } else {
                return Ok(true);
            }
            *budget = if self.env.should_yield() { 0 } else { *budget - 1 };
        }
        Ok(false)
    }

    /// Has the reorder buffer sort its next records up to `records_to`, and starts to fetch their keys.
    #[inline(never)]
    fn release_slice(&mut self, records_to: EventTime) -> Result<(), Error> {
        self.buffer.release_slice(records_to, |a, b| self.function.order_at_one_instant(a, b))?;
        self.keys.store.read_ahead(self.buffer.due().iter().rev().map(|due| due.hash));
        let first = self.buffer.due().last().and_then(|due| self.buffer.get(due));
        self.has_long_keys =
            first.is_some_and(|it| Shape::of(&it.key, None).is_ok_and(|key| key.has_distant_text));
        self.prefetch_due(0..0, 0..3 * BATCH)?;
        self.prefetch_due(0..2 * BATCH, 0..0)
    }

    /// Prefetches in two stages: the records that are `far` ahead with their keys' index buckets, and for the `near` ones,
    /// what those point to.
    #[inline(never)]
    fn prefetch_due(&self, near: Range<usize>, far: Range<usize>) -> Result<(), Error> {
        let due = self.buffer.due();
        let ahead = |by: Range<usize>| {
            due[due.len().saturating_sub(by.end)..due.len().saturating_sub(by.start)].iter()
        };
        let (near, far) = (ahead(near), ahead(far));
        self.keys.store.prefetch(near.clone().map(|due| due.hash), far.clone().map(|due| due.hash));
        far.for_each(|due| self.buffer.prefetch(due));
        if self.has_long_keys {
            near.clone().filter_map(|due| self.buffer.get(due)).for_each(|it| codec::prefetch_texts(&it.key));
            ahead(0..BATCH).for_each(|due| self.keys.store.prefetch_key_text(due.hash));
        }
        guarded(|| {
            near.filter_map(|due| self.buffer.get(due))
                .for_each(|keyed| self.function.prefetch(&keyed.record));
            Ok::<_, Error>(())
        })
    }

    /// Fires up to `budget` processing timers. Returns when the next one, or the next expiry by TTL, is due.
    pub(super) fn fire_wall_clock_timers(&mut self, budget: usize) -> Result<Option<ProcessingTime>, Error> {
        if self.keys.store.earliest_ms(TimerKind::Processing).is_some() {
            let now_ms = self.env.clock.now().unix_millis();
            for _ in 0..budget {
                let Some(due) = self.keys.store.pop_timer(TimerKind::Processing, now_ms)? else { break };
                self.fire_one(due, self.watermark)?;
                if self.env.should_yield() {
                    break;
                }
            }
        }
        let kinds = [TimerKind::Processing, TimerKind::ProcessingExpiry];
        let next_ms = kinds.into_iter().filter_map(|kind| self.keys.store.earliest_ms(kind)).min();
        Ok(next_ms.map(ProcessingTime::from_unix_millis))
    }

    /// First stage of the end of the input: handles the buffered records, and the timers that are already due.
    pub(super) fn release_last_records(&mut self, budget: &mut usize) -> Result<(), Error> {
        if self.handle_due(EventTime::MAX, budget)? {
            let policy = if self.options.drains { TimerPolicy::Normal } else { TimerPolicy::Defer };
            (self.progress, self.keys.store.timer_service().policy) = match self.function.end_of_input() {
                EndOfInput::FireTimers => (Progress::FiringLastTimers, policy),
                EndOfInput::StopClock => (Progress::ReportingUnfiredTimers, TimerPolicy::Count(0)),
            };
        }
        Ok(())
    }

    /// Second stage, with [`EndOfInput::FireTimers`]: fires one of the remaining timers.
    pub(super) fn fire_last_timer(&mut self) -> Result<(), Error> {
        let Some(due) = self.keys.store.pop_timer(TimerKind::Event, i64::MAX)? else {
            if self.options.drains
                && let Some(due) = self.keys.store.pop_timer(TimerKind::Processing, i64::MAX)?
            {
                return self.fire_one(due, self.watermark);
            }
            (self.progress, self.keys.store.timer_service().policy) =
                (Progress::ReportingUnfiredTimers, TimerPolicy::Count(0));
            return Ok(());
        };
        let written = self.env.outputs.written;
        self.fire_one(due, EventTime::MAX)?;
        // Only real outputs move the clocks downstream: a far timer that writes nothing must not time anyone out.
        if let TimerTime::Event(time) = due.1.time
            && self.env.outputs.written > written
        {
            self.latest = self.latest.max(time);
        }
        Ok(())
    }

    /// Last stage: reports one timer that will never fire. When none is left, closes the function and sends the end on.
    pub(super) fn report_unfired_timer(&mut self) -> Result<(), Error> {
        for kind in TimerKind::OF_FUNCTIONS {
            if let Some((slot, timer)) = self.keys.store.pop_timer(kind, i64::MAX)? {
                let when = CallbackTime::just_after(self.watermark);
                self.call(slot, when, |function, state, cx| function.on_unfired_timer(timer, state, cx))?;
                if let TimerPolicy::Count(set_since) = &mut self.keys.store.timer_service().policy {
                    self.env.counts.unfired_timers += 1 + std::mem::take(set_since);
                }
                return Ok(());
            }
        }
        if self.expire()? {
            return Ok(());
        }
        guarded(|| self.function.close(&mut self.env.worker))?;
        self.env.outputs.mark(Marker::End { latest: self.latest });
        self.progress = Progress::Finished;
        Ok(())
    }
}

/// Counts a timer that has set another, and warns of the first that seems endless.
#[inline(never)]
fn note_renewal<K: Key, T>(timer: Timer, cx: &mut KeyedContext<K, T>) {
    let (key, name) = (cx.key, || timer.name.map(|name| name.as_str().to_owned()));
    let endless = cx.env.renewals.renew(cx.hash, &|| (key_text(key), name()));
    if let Some((endless, (id, notify))) = endless.zip(cx.env.notify.as_ref()) {
        notify.send(Notice::from(format!("{}.", endless.in_words(id))).about(NoticeKind::EndlessTimer, id));
    }
}
