//! Drives a [`KeyedProcessFunction`]: decides when each record and timer gets its callback.

use std::sync::Arc;

use super::Operator;
use super::held::HeldRecords;
use crate::element::{Keyed, Mark};
use crate::error::{Error, Result, guarded};
use crate::function::{Context, EndOfInput, Environment, KeyedProcessFunction, Moment, Outputs, SideOutput};
use crate::report::Counts;
use crate::state::{FrozenTimers, Store};
use crate::time::{EventTime, ProcessingTime, TimerTime};
use crate::timer::Timer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordOrder {
    Arrival,
    Time,
}

/// The work that a mark has left to do. The end of the input passes through the last three in turn.
enum Phase {
    CaughtUp,
    Advancing,
    ReleasingLastRecords,
    FiringLastTimers(FrozenTimers),
    ReportingUnfiredTimers(FrozenTimers),
}

pub(crate) struct KeyedOperator<F: KeyedProcessFunction> {
    function: Arc<F>,
    environment: Environment<F::Out>,
    store: Store<F::Key, F::State>,
    order: RecordOrder,
    held: HeldRecords<F::Key, F::In>,
    late_output: Option<SideOutput<F::In>>,
    watermark: EventTime,
    /// Once the input has ended: the highest timestamp in it, or in the output since.
    latest: EventTime,
    phase: Phase,
    counts: Counts,
}

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    pub(crate) fn open(
        function: Arc<F>,
        order: RecordOrder,
        late_output: Option<SideOutput<F::In>>,
        mut environment: Environment<F::Out>,
    ) -> Result<Self, Error> {
        guarded(|| function.open(&mut environment.worker))?;
        Ok(Self {
            function,
            environment,
            store: Store::new(),
            order,
            held: HeldRecords::new(),
            late_output,
            watermark: EventTime::MIN,
            latest: EventTime::MIN,
            phase: Phase::CaughtUp,
            counts: Counts::default(),
        })
    }

    pub(crate) fn store(&self) -> &Store<F::Key, F::State> {
        &self.store
    }

    #[inline]
    fn call(
        &mut self,
        slot: usize,
        moment: Moment,
        callback: impl FnOnce(&F, &mut Option<F::State>, &mut Context<F>) -> Result<()>,
    ) -> Result<(), Error> {
        let (state, agenda) = self.store.open(slot);
        let mut cx = Context {
            environment: &mut self.environment,
            moment,
            key: &state.key,
            hash: state.hash,
            slot,
            timers: &mut state.timers,
            agenda,
        };
        guarded(|| {
            callback(&self.function, &mut state.value, &mut cx)?;
            cx.environment.outputs.check()
        })
        .map_err(|error| error.for_key(&state.key))?;
        self.store.release(slot);
        Ok(())
    }

    #[inline]
    fn process(&mut self, keyed: Keyed<F::Key, F::In>, moment: Moment) -> Result<(), Error> {
        let slot = self.store.claim(keyed.hash, keyed.key);
        self.call(slot, moment, |function, state, cx| function.process_element(keyed.record, state, cx))
    }

    fn fire(&mut self, (slot, timer): (usize, Timer)) -> Result<(), Error> {
        let moment = match (timer.time, self.order) {
            (TimerTime::Event(time), RecordOrder::Arrival) => Moment::of_timer(time, self.watermark),
            (TimerTime::Event(time), RecordOrder::Time) => Moment::of_timer(time, time),
            (TimerTime::Processing(_), _) => Moment::of_timer(self.watermark.just_after(), self.watermark),
        };
        self.call(slot, moment, |function, state, cx| function.on_timer(timer, state, cx))
    }

    /// Makes the next callback for a held record up to `records_to` or a timer that the watermark has reached.
    /// At one instant, records come before timers. Returns whether there was one.
    #[inline]
    fn step_towards(&mut self, records_to: EventTime) -> Result<bool, Error> {
        let record_time = self.held.next_time(records_to);
        let timers_to = record_time.map_or(self.watermark, |time| time.just_before().min(self.watermark));
        if let Some(due) = self.store.pop_event_timer(timers_to) {
            self.fire(due)?;
        } else if let Some(time) = record_time
            && let Some(keyed) = self.held.take(time, |a, b| self.function.order_at_one_instant(a, b))?
        {
            let (near, far) = self.held.look_ahead();
            self.store.prefetch(near, far);
            self.process(keyed, Moment::of_record(time, time.just_before()))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Makes the next callback of the end of the input, or moves to its next phase.
    fn step_towards_end(&mut self) -> Result<(), Error> {
        match &mut self.phase {
            Phase::CaughtUp | Phase::Advancing => {}
            Phase::ReleasingLastRecords => {
                if !self.step_towards(EventTime::MAX)? {
                    let timers = self.store.freeze_timers();
                    self.phase = match self.function.end_of_input() {
                        EndOfInput::FireTimers => Phase::FiringLastTimers(timers),
                        EndOfInput::StopClock => Phase::ReportingUnfiredTimers(timers),
                    };
                }
            }
            Phase::FiringLastTimers(timers) => match self.store.pop_frozen_event_timer(timers) {
                Some(due) => self.fire_last(due)?,
                None => self.phase = Phase::ReportingUnfiredTimers(self.store.freeze_timers()),
            },
            Phase::ReportingUnfiredTimers(timers) => match self.store.pop_frozen_timer(timers) {
                Some((slot, timer)) => {
                    self.counts.unfired_timers += 1;
                    let moment = Moment::of_timer(self.watermark.just_after(), self.watermark);
                    self.call(slot, moment, |function, state, cx| {
                        function.on_unfired_timer(timer, state, cx)
                    })?;
                }
                None => {
                    self.counts.unfired_timers += self.store.timer_count() as u64;
                    guarded(|| self.function.close(&mut self.environment.worker))?;
                    self.environment.outputs.mark(Mark::End { latest: self.latest });
                    self.phase = Phase::CaughtUp;
                }
            },
        }
        Ok(())
    }

    fn fire_last(&mut self, due: (usize, Timer)) -> Result<(), Error> {
        let written = self.environment.outputs.written;
        let stop = std::mem::replace(&mut self.watermark, EventTime::MAX);
        self.fire(due)?;
        self.watermark = stop;
        // Only real outputs move the clocks downstream: a far timer that writes nothing must not time anyone out.
        if let TimerTime::Event(time) = due.1.time
            && self.environment.outputs.written > written
        {
            self.latest = self.latest.max(time);
        }
        Ok(())
    }
}

impl<F: KeyedProcessFunction> Operator for KeyedOperator<F> {
    type In = Keyed<F::Key, F::In>;
    type Out = F::Out;

    #[inline]
    fn on_record(&mut self, time: EventTime, keyed: Self::In) -> Result<(), Error> {
        let moment = Moment::of_record(time, self.watermark);
        self.counts.records += 1;
        self.counts.late_records += u64::from(moment.late);
        match &self.late_output {
            Some(side) if moment.late => {
                self.environment.outputs.output(side, time, keyed.record);
                self.environment.outputs.check()?;
            }
            _ if moment.late || self.order == RecordOrder::Arrival => self.process(keyed, moment)?,
            _ => self.held.hold(time, keyed),
        }
        Ok(())
    }

    fn on_mark(&mut self, mark: Mark) -> Result<(), Error> {
        match mark {
            Mark::Watermark(watermark) => (self.watermark, self.phase) = (watermark, Phase::Advancing),
            Mark::End { latest } => (self.latest, self.phase) = (latest, Phase::ReleasingLastRecords),
            Mark::Idle | Mark::Active => self.environment.outputs.mark(mark),
        }
        Ok(())
    }

    fn catch_up(&mut self, budget: &mut usize) -> Result<bool, Error> {
        loop {
            match self.phase {
                Phase::CaughtUp => return Ok(true),
                _ if *budget == 0 => return Ok(false),
                Phase::Advancing => {
                    if !self.step_towards(self.watermark)? {
                        self.environment.outputs.mark(Mark::Watermark(self.watermark));
                        self.phase = Phase::CaughtUp;
                    }
                }
                _ => self.step_towards_end()?,
            }
            *budget -= 1;
        }
    }

    fn fire_processing_timers(&mut self, budget: usize) -> Result<Option<ProcessingTime>, Error> {
        if self.store.next_processing_time().is_some() {
            let now = self.environment.clock.now();
            for _ in 0..budget {
                let Some(due) = self.store.pop_processing_timer(now) else { break };
                self.fire(due)?;
            }
        }
        Ok(self.store.next_processing_time())
    }

    fn outputs(&mut self) -> &mut Outputs<F::Out> {
        &mut self.environment.outputs
    }

    fn counts(&self) -> Counts {
        self.counts
    }
}
