//! Drives a [`KeyedProcessFunction`]: decides when each record and timer gets its callback.

mod forgetting;
mod lifecycle;
mod observed;

use std::sync::Arc;

use self::forgetting::Forgetting;
use super::in_flight::InFlightBuffer;
use super::reorder_buffer::ReorderBuffer;
use super::{Maintenance, Operator};
use crate::api::function::{
    CallbackTime, Context, EndOfInput, Environment, KeyedProcessFunction, Keyspace, Outputs, SideOutput,
};
use crate::element::{Element, Keyed, Marker};
use crate::error::{Error, Result, guarded};
use crate::key::KeyHash;
use crate::metrics::{KeyInspector, TaskMetrics, Topic};
use crate::report::Counts;
use crate::state::storage::StoreContext;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::timer::{Intake, Timer, Track, Upcoming};
use crate::time::{EventTime, ProcessingTime, TimerTime};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordOrder {
    Arrival,
    Time,
}

/// How a keyed function is to be driven.
pub(crate) struct KeyedOptions<T> {
    pub(crate) order: RecordOrder,
    pub(crate) late_output: Option<SideOutput<T>>,
    /// For the engine's own functions: what their state means. A checkpoint made for another purpose is refused.
    pub(crate) purpose: Option<String>,
    /// For a function whose timers are known to run out: at the end of the input they all fire, on both clocks, and so
    /// do those that they set.
    pub(crate) drains: bool,
}

impl<T> KeyedOptions<T> {
    pub(crate) fn new(order: RecordOrder) -> Self {
        Self { order, late_output: None, purpose: None, drains: false }
    }
}

impl<T> Clone for KeyedOptions<T> {
    fn clone(&self) -> Self {
        Self { purpose: self.purpose.clone(), ..*self }
    }
}

/// The work that a mark has left to do. The end of the input passes through the last four in turn.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    CaughtUp,
    Advancing,
    ReleasingLastRecords,
    FiringLastTimers,
    ReportingUnfiredTimers,
    Finished,
}

type KeysOf<F> = Keyspace<<F as KeyedProcessFunction>::Key, <F as KeyedProcessFunction>::State>;

pub(crate) struct KeyedOperator<F: KeyedProcessFunction> {
    function: Arc<F>,
    environment: Environment<F::Out>,
    space: StoreContext,
    keys: KeysOf<F>,
    options: KeyedOptions<F::In>,
    held: ReorderBuffer<F::Key, F::In>,
    /// Input that was taken in unhandled, so that a checkpoint could pass. It comes before any other.
    pub(crate) backlog: InFlightBuffer<F::Key, F::In>,
    pub(crate) watermark: EventTime,
    /// Once the input has ended: the highest timestamp in it, or in the output since.
    latest: EventTime,
    phase: Phase,
    /// When it is expected.
    next_snapshot: ProcessingTime,
    forgetting: Forgetting<F::Key>,
}

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    pub(crate) fn keys(&self) -> &KeysOf<F> {
        &self.keys
    }

    /// What a callback needs that is for no one key.
    pub(crate) fn lend(&mut self) -> (&F, &mut Environment<F::Out>, &mut KeysOf<F>) {
        (&self.function, &mut self.environment, &mut self.keys)
    }

    #[inline(always)]
    fn call(
        &mut self,
        slot: usize,
        moment: CallbackTime,
        callback: impl FnOnce(&F, &mut Option<F::State>, &mut Context<F>) -> Result<()>,
    ) -> Result<(), Error> {
        self.keys.call(&mut self.environment, slot, moment, |state, cx| callback(&self.function, state, cx))
    }

    #[inline(always)]
    fn process(&mut self, keyed: Keyed<F::Key, F::In>, moment: CallbackTime) -> Result<(), Error> {
        let slot = self.keys.store.claim(keyed.hash, keyed.key)?;
        self.call(slot, moment, |function, state, cx| function.process_element(keyed.record, state, cx))
    }

    fn fire(&mut self, (slot, timer): (usize, Timer), watermark: EventTime) -> Result<(), Error> {
        let moment = match (timer.time, self.options.order) {
            (TimerTime::Event(time), RecordOrder::Arrival) => CallbackTime::of_timer(time, watermark),
            (TimerTime::Event(time), RecordOrder::Time) => CallbackTime::of_timer(time, time),
            (TimerTime::Processing(_), _) => CallbackTime::just_after(watermark),
        };
        let fired = &mut self.environment.timers_fired;
        *if let TimerTime::Event(_) = timer.time { &mut fired.event } else { &mut fired.processing } += 1;
        self.call(slot, moment, |function, state, cx| {
            let (written, room) =
                (cx.environment.outputs.written, cx.environment.sampler.room_for(Topic::Timeout));
            function.on_timer(timer, state, cx)?;
            if room > 0
                && cx.environment.sampler.room_for(Topic::Timeout) == room
                && cx.environment.outputs.written > written
            {
                let name = timer.name.map(|name| format!(" `{}`", name.as_str())).unwrap_or_default();
                cx.note_timeout(|| format!("The timer{name} for {} fired.", timer.time));
            }
            Ok(())
        })
    }

    /// Makes the next callback for a held record up to `records_to` or a timer that the watermark has reached.
    /// At one instant, records come before timers. Returns whether there was one.
    #[inline]
    fn step_towards(&mut self, records_to: EventTime) -> Result<bool, Error> {
        let record_time = self.held.next_time(records_to)?;
        let timers_to = record_time.map_or(self.watermark, |time| time.just_before().min(self.watermark));
        if let Some(due) = self.keys.store.pop_timer(Track::Event, timers_to.unix_millis())? {
            if let TimerTime::Event(time) = due.1.time {
                self.keys.settled = self.keys.settled.max(time.just_before());
            }
            self.fire(due, self.watermark)?;
        } else if let Some(time) = record_time {
            let slot = self.held.next_slot(time, |a, b| self.function.order_at_one_instant(a, b))?;
            if self.held.has_upcoming() {
                self.prefetch_held()?;
            }
            let keyed = self.held.take(slot)?;
            self.keys.settled = self.keys.settled.max(time.just_before());
            self.process(keyed, CallbackTime::of_record(time, time.just_before()))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    #[inline(never)]
    fn prefetch_held(&mut self) -> Result<(), Error> {
        guarded(|| {
            if let Some(Upcoming { near, far }) =
                self.held.look_ahead(|record| self.function.prefetch(record))
            {
                self.keys.store.prefetch(near.iter().map(|due| due.hash), far.iter().map(|due| due.hash));
            }
            Ok::<_, Error>(())
        })
    }

    /// For a record that is not held. It is apart, so that holding one stays quick.
    #[inline(never)]
    fn process_at_once(&mut self, keyed: Keyed<F::Key, F::In>, moment: CallbackTime) -> Result<(), Error> {
        match &self.options.late_output {
            Some(side) if moment.late => {
                self.environment.outputs.output(side, moment.timestamp, keyed.record);
                Ok(self.environment.outputs.check()?)
            }
            _ => self.process(keyed, moment),
        }
    }

    fn release_last_record(&mut self) -> Result<(), Error> {
        if !self.step_towards(EventTime::MAX)? {
            (self.phase, self.keys.store.timer_service().intake) = match self.function.end_of_input() {
                EndOfInput::FireTimers if self.options.drains => (Phase::FiringLastTimers, Intake::Normal),
                EndOfInput::FireTimers => (Phase::FiringLastTimers, Intake::Defer),
                EndOfInput::StopClock => (Phase::ReportingUnfiredTimers, Intake::Count(0)),
            };
        }
        Ok(())
    }

    fn fire_last_timer(&mut self) -> Result<(), Error> {
        let Some(due) = self.keys.store.pop_timer(Track::Event, i64::MAX)? else {
            if self.options.drains
                && let Some(due) = self.keys.store.pop_timer(Track::Processing, i64::MAX)?
            {
                return self.fire(due, self.watermark);
            }
            (self.phase, self.keys.store.timer_service().intake) =
                (Phase::ReportingUnfiredTimers, Intake::Count(0));
            return Ok(());
        };
        let written = self.environment.outputs.written;
        self.fire(due, EventTime::MAX)?;
        // Only real outputs move the clocks downstream: a far timer that writes nothing must not time anyone out.
        if let TimerTime::Event(time) = due.1.time
            && self.environment.outputs.written > written
        {
            self.latest = self.latest.max(time);
        }
        Ok(())
    }

    fn report_unfired_timer(&mut self) -> Result<(), Error> {
        for track in Track::OF_FUNCTIONS {
            if let Some((slot, timer)) = self.keys.store.pop_timer(track, i64::MAX)? {
                let moment = CallbackTime::just_after(self.watermark);
                self.call(slot, moment, |function, state, cx| function.on_unfired_timer(timer, state, cx))?;
                if let Intake::Count(set_since) = &mut self.keys.store.timer_service().intake {
                    self.environment.counts.unfired_timers += 1 + std::mem::take(set_since);
                }
                return Ok(());
            }
        }
        if self.expire()? {
            return Ok(());
        }
        guarded(|| self.function.close(&mut self.environment.worker))?;
        self.environment.outputs.mark(Marker::End { latest: self.latest });
        self.phase = Phase::Finished;
        Ok(())
    }

    /// Returns whether there is more to remove.
    fn expire(&mut self) -> Result<bool> {
        self.keys.expire(|| self.environment.clock.now().unix_millis(), self.space.tuning.callbacks_a_step)
    }
}

fn hashes_in<K, T>(elements: &[Element<Keyed<K, T>>]) -> impl Iterator<Item = KeyHash> + Clone {
    elements.iter().filter_map(|element| match element {
        Element::Record(_, keyed) => Some(keyed.hash),
        Element::Marker(_) => None,
    })
}

impl<F: KeyedProcessFunction> Operator for KeyedOperator<F> {
    type In = Keyed<F::Key, F::In>;
    type Out = F::Out;

    fn expect(&self, elements: &[Element<Self::In>]) {
        self.keys.store.expect(hashes_in(elements));
    }

    fn prefetch(&self, near: &[Element<Self::In>], far: &[Element<Self::In>]) {
        if self.options.order == RecordOrder::Arrival {
            self.keys.store.prefetch(hashes_in(near), hashes_in(far));
        }
    }

    #[inline(always)]
    fn on_record(&mut self, time: EventTime, keyed: Self::In) -> Result<(), Error> {
        let moment = CallbackTime::of_record(time, self.watermark);
        self.environment.counts.records += 1;
        self.environment.counts.late_records += u64::from(moment.late);
        match moment.late || self.options.order == RecordOrder::Arrival {
            true => self.process_at_once(keyed, moment),
            false => Ok(self.held.hold(time, keyed)?),
        }
    }

    fn on_mark(&mut self, mark: Marker) -> Result<(), Error> {
        match mark {
            // After a restore, the senders say again how far they had come.
            Marker::Watermark(watermark) if watermark <= self.watermark => {}
            Marker::Watermark(watermark) => (self.watermark, self.phase) = (watermark, Phase::Advancing),
            Marker::End { latest } => (self.latest, self.phase) = (latest, Phase::ReleasingLastRecords),
            Marker::Proven(proven) => {
                self.environment.proven = proven;
                self.environment.outputs.mark(mark);
            }
            Marker::PastStalls(_) => {}
            Marker::Idle | Marker::Active => self.environment.outputs.mark(mark),
        }
        Ok(())
    }

    fn catch_up(&mut self, budget: &mut usize) -> Result<bool, Error> {
        loop {
            match self.phase {
                Phase::Finished => return Ok(true),
                Phase::CaughtUp if self.backlog.is_empty() => return Ok(true),
                _ if *budget == 0 => return Ok(false),
                Phase::CaughtUp => match self.backlog.pop_front() {
                    Some(Element::Record(time, keyed)) => self.on_record(time, keyed)?,
                    Some(Element::Marker(mark)) => self.on_mark(mark)?,
                    None => {}
                },
                Phase::Advancing => {
                    if !self.step_towards(self.watermark)? {
                        self.environment.outputs.mark(Marker::Watermark(self.watermark));
                        (self.phase, self.keys.settled) = (Phase::CaughtUp, self.watermark);
                    }
                }
                Phase::ReleasingLastRecords => self.release_last_record()?,
                Phase::FiringLastTimers => self.fire_last_timer()?,
                Phase::ReportingUnfiredTimers => self.report_unfired_timer()?,
            }
            *budget = if self.environment.is_wanted() { 0 } else { *budget - 1 };
        }
    }

    fn is_finished(&self) -> bool {
        self.phase == Phase::Finished
    }

    fn set_aside(&mut self, elements: &mut dyn Iterator<Item = Element<Self::In>>) -> Result<bool, Error> {
        self.backlog.extend(elements);
        Ok(true)
    }

    fn fire_processing_timers(&mut self, budget: usize) -> Result<Option<ProcessingTime>, Error> {
        if self.keys.store.earliest_ms(Track::Processing).is_some() {
            let now = self.environment.clock.now();
            for _ in 0..budget {
                let Some(due) = self.keys.store.pop_timer(Track::Processing, now.unix_millis())? else {
                    break;
                };
                self.fire(due, self.watermark)?;
                if self.environment.is_wanted() {
                    break;
                }
            }
        }
        let tracks =
            [Track::Processing, Track::ProcessingExpiry].map(|track| self.keys.store.earliest_ms(track));
        Ok(tracks.into_iter().flatten().min().map(ProcessingTime::from_unix_millis))
    }

    fn keep_up(&mut self) -> Result<Maintenance> {
        let more_to_do = self.expire()?
            | self.forget_early()?
            | self.keys.keep_up(self.space.memory_bytes, self.held.memory_bytes())?
            | self.keys.store.save_ahead(self.next_snapshot.since(self.environment.clock.now()))?;
        Ok(Maintenance { more_to_do, index_bytes: self.needed_index_bytes() })
    }

    fn snapshot(&mut self) -> Result<OperatorSnapshot> {
        Ok(OperatorSnapshot::Keyed(Box::new(self.part()?)))
    }

    fn outputs(&mut self) -> &mut Outputs<F::Out> {
        &mut self.environment.outputs
    }

    fn counts(&self) -> Counts {
        Counts { keys: self.keys.store.key_count() as u64, ..self.environment.all_counts() }
    }

    fn reading(&mut self) -> TaskMetrics {
        self.keyed_reading()
    }

    fn with_keys(&mut self) -> Option<&mut dyn KeyInspector> {
        Some(self)
    }
}
