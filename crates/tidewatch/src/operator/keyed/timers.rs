//! Where timers fire: event timers as the watermark advances, processing timers by the wall clock, and the last
//! ones at the end of the input. All of them pass through [`KeyedOperator::fire`].

use super::{KeyedOperator, Progress, RecordOrder};
use crate::api::function::{CallbackTime, EndOfInput, KeyedProcessFunction};
use crate::error::{Error, guarded};
use crate::metrics::EventKind;
use crate::time::element::Marker;
use crate::time::timer::{Lookahead, Timer, TimerKind, TimerPolicy};
use crate::time::{EventTime, ProcessingTime, TimerTime};

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    /// Calls `on_timer` for a timer that has been popped from the store.
    fn fire(&mut self, (slot, timer): (usize, Timer), watermark: EventTime) -> Result<(), Error> {
        let when = match (timer.time, self.options.order) {
            (TimerTime::Event(time), RecordOrder::Arrival) => CallbackTime::of_timer(time, watermark),
            (TimerTime::Event(time), RecordOrder::Time) => CallbackTime::of_timer(time, time),
            (TimerTime::Processing(_), _) => CallbackTime::just_after(watermark),
        };
        let fired = &mut self.env.timers_fired;
        *if let TimerTime::Event(_) = timer.time { &mut fired.event } else { &mut fired.processing } += 1;
        self.call(slot, when, |function, state, cx| {
            let (written, room) = (cx.env.outputs.written, cx.env.sampler.room_for(EventKind::Timeout));
            function.on_timer(timer, state, cx)?;
            // A timer that wrote output is sampled as a timeout, unless the function has noted one itself.
            let is_unnoted = room > 0 && cx.env.sampler.room_for(EventKind::Timeout) == room;
            if is_unnoted && cx.env.outputs.written > written {
                let name = timer.name.map(|name| format!(" `{}`", name.as_str())).unwrap_or_default();
                cx.note_timeout(|| format!("The timer{name} for {} fired.", timer.time));
            }
            Ok(())
        })
    }

    /// Fires the next event timer that the watermark has reached, or handles the next buffered record up to
    /// `records_to`, whichever is earlier. At one instant, records come before timers. Returns false if none is due.
    #[inline]
    pub(super) fn handle_next_due(&mut self, records_to: EventTime) -> Result<bool, Error> {
        let record_time = self.buffer.next_time(records_to)?;
        let timers_to = record_time.map_or(self.watermark, |time| time.just_before().min(self.watermark));
        if let Some(due) = self.keys.store.pop_timer(TimerKind::Event, timers_to.unix_millis())? {
            if let TimerTime::Event(time) = due.1.time {
                self.keys.processed_to = self.keys.processed_to.max(time.just_before());
            }
            self.fire(due, self.watermark)?;
        } else if let Some(time) = record_time {
            let slot = self.buffer.next_slot(time, |a, b| self.function.order_at_one_instant(a, b))?;
            if self.buffer.has_upcoming() {
                self.prefetch_buffered()?;
            }
            let keyed = self.buffer.take(slot)?;
            self.keys.processed_to = self.keys.processed_to.max(time.just_before());
            self.process(keyed, CallbackTime::of_record(time, time.just_before()))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    #[inline(never)]
    fn prefetch_buffered(&mut self) -> Result<(), Error> {
        guarded(|| {
            let prefetch = |record: &F::In| self.function.prefetch(record);
            if let Some(Lookahead { near, far }) = self.buffer.look_ahead(prefetch) {
                self.keys.store.prefetch(near.iter().map(|due| due.hash), far.iter().map(|due| due.hash));
            }
            Ok::<_, Error>(())
        })
    }

    /// Fires up to `budget` processing timers. Returns when the next one, or the next expiry by TTL, is due.
    pub(super) fn fire_wall_clock_timers(&mut self, budget: usize) -> Result<Option<ProcessingTime>, Error> {
        if self.keys.store.earliest_ms(TimerKind::Processing).is_some() {
            let now_ms = self.env.clock.now().unix_millis();
            for _ in 0..budget {
                let Some(due) = self.keys.store.pop_timer(TimerKind::Processing, now_ms)? else { break };
                self.fire(due, self.watermark)?;
                if self.env.should_yield() {
                    break;
                }
            }
        }
        let kinds = [TimerKind::Processing, TimerKind::ProcessingExpiry];
        let next_ms = kinds.into_iter().filter_map(|kind| self.keys.store.earliest_ms(kind)).min();
        Ok(next_ms.map(ProcessingTime::from_unix_millis))
    }

    /// First stage of the end of the input: handles one buffered record, or a timer that is already due.
    pub(super) fn release_last_record(&mut self) -> Result<(), Error> {
        if !self.handle_next_due(EventTime::MAX)? {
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
                return self.fire(due, self.watermark);
            }
            (self.progress, self.keys.store.timer_service().policy) =
                (Progress::ReportingUnfiredTimers, TimerPolicy::Count(0));
            return Ok(());
        };
        let written = self.env.outputs.written;
        self.fire(due, EventTime::MAX)?;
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
