//! Runs a [`KeyedProcessFunction`]. Records and markers come in here, and `timers` fires the timers that they make due.
//!
//! In arrival order a record is handled at once. In time order it waits in the reorder buffer until the watermark
//! reaches it, and is then handled in order with the event timers.

mod forgetting;
mod inspect;
mod snapshot;
mod timers;

use std::sync::Arc;

use self::forgetting::Forgetting;
use super::in_flight::InFlightBuffer;
use super::reorder_buffer::ReorderBuffer;
use super::{Maintenance, Operator};
use crate::api::function::{
    CallbackTime, Context, Environment, KeyedBackend, KeyedProcessFunction, LateOutput, Outputs,
};
use crate::error::{Error, Result};
use crate::metrics::{HotKeySampler, KeyInspector, KeyedMetrics, TaskMetrics, key_text};
use crate::report::Counts;
use crate::state::storage::StoreContext;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::element::{Element, Keyed, Marker};
use crate::time::elements::RecordRun;
use crate::time::{EventTime, ProcessingTime};
use crate::util::tuning::PREFETCH_BATCH;

/// The order in which a keyed function gets its records: as they arrive, or by timestamp.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordOrder {
    Arrival,
    Time,
}

/// The settings of a [`KeyedOperator`].
pub(crate) struct KeyedOptions<T> {
    pub(crate) order: RecordOrder,
    pub(crate) late_output: LateOutput<T>,
    /// For a window or a join: a description of its state. A checkpoint that stores another purpose is refused.
    pub(crate) purpose: Option<String>,
    /// Whether the end of the input fires all timers, on both clocks, and also those that they set. This is only for a
    /// function whose timers are known to run out, such as a window.
    pub(crate) drains: bool,
}

impl<T> KeyedOptions<T> {
    pub(crate) fn new(order: RecordOrder) -> Self {
        Self { order, late_output: None, purpose: None, drains: false }
    }
}

impl<T> Clone for KeyedOptions<T> {
    fn clone(&self) -> Self {
        Self { late_output: self.late_output.clone(), purpose: self.purpose.clone(), ..*self }
    }
}

/// The work that the last marker has left to do. The end of the input passes through the last four states in turn.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    CaughtUp,
    Advancing,
    ReleasingLastRecords,
    FiringLastTimers,
    ReportingUnfiredTimers,
    Finished,
}

pub(crate) struct KeyedOperator<F: KeyedProcessFunction> {
    pub(super) function: Arc<F>,
    pub(crate) env: Environment<F::Out>,
    storage: StoreContext,
    pub(crate) keys: KeyedBackend<F::Key, F::State>,
    options: KeyedOptions<F::In>,
    buffer: ReorderBuffer<F::Key, F::In>,
    /// Input that an unaligned checkpoint has overtaken. It is handled before any new input.
    in_flight: InFlightBuffer<F::Key, F::In>,
    pub(crate) watermark: EventTime,
    /// Once the input has ended: the highest timestamp in it, or in the output since.
    latest: EventTime,
    progress: Progress,
    /// When the next checkpoint is expected, so that the store can write changed keys ahead of it.
    next_snapshot: ProcessingTime,
    forgetting: Forgetting<F::Key>,
    /// Whether the keys that are due have their text on the heap, going by one of them.
    has_long_keys: bool,
    hot_keys: HotKeySampler,
}

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    #[inline(always)]
    fn call(
        &mut self,
        slot: usize,
        when: CallbackTime,
        callback: impl FnOnce(&F, &mut Option<F::State>, &mut Context<F>) -> Result<()>,
    ) -> Result<(), Error> {
        self.keys.call(&mut self.env, slot, when, |state, cx| callback(&self.function, state, cx))
    }

    #[inline(always)]
    fn process(&mut self, keyed: Keyed<F::Key, F::In>, when: CallbackTime) -> Result<(), Error> {
        // The callback borrows the record, since it would be copied again with each closure that owned it.
        let (mut record, slot) = (Some(keyed.record), self.keys.store.acquire(keyed.hash, keyed.key)?);
        if self.hot_keys.is_due() {
            self.hot_keys.sample(keyed.hash, &|| key_text(&self.keys.store.peek(slot).key));
        }
        self.env.renewals.reset(keyed.hash);
        self.call(slot, when, |function, state, cx| {
            let Some(record) = record.take() else { return Ok(()) };
            function.process_element(record, state, cx)
        })
    }

    /// Whether a record with this timestamp goes to the reorder buffer. One that has no time needn't wait for a first watermark.
    #[inline(always)]
    fn must_wait(&self, time: EventTime) -> bool {
        self.is_in_time_order() && time > self.watermark
    }

    /// Handles a late record, or any record in arrival order. Not inlined, to keep the buffering path small.
    #[inline(never)]
    fn process_unbuffered(&mut self, keyed: Keyed<F::Key, F::In>, when: CallbackTime) -> Result<(), Error> {
        match &self.options.late_output {
            Some(side) if when.late => {
                self.env.outputs.output(side, when.timestamp, keyed.record);
                Ok(self.env.outputs.check()?)
            }
            _ => self.process(keyed, when),
        }
    }

    /// Removes a step's worth of state whose TTL has passed. Returns whether there is more to remove.
    fn expire(&mut self) -> Result<bool> {
        self.keys.expire(|| self.env.clock.now().unix_millis(), self.storage.tuning.callbacks_per_step)
    }
}

impl<F: KeyedProcessFunction> Operator for KeyedOperator<F> {
    type In = Keyed<F::Key, F::In>;
    type Out = F::Out;

    fn preload(&self, records: &[(EventTime, Self::In)]) {
        if !self.is_in_time_order() {
            self.keys.store.read_ahead(records.iter().map(|(_, keyed)| keyed.hash));
        }
    }

    #[inline(always)]
    fn is_in_time_order(&self) -> bool {
        self.options.order == RecordOrder::Time
    }

    #[inline(always)]
    fn on_record(&mut self, time: EventTime, keyed: Self::In) -> Result<(), Error> {
        let when = CallbackTime::of_record(time, self.watermark);
        self.env.counts.records += 1;
        self.env.counts.late_records += u64::from(when.late);
        match self.must_wait(time) {
            true => Ok(self.buffer.push(time, keyed)?),
            false => self.process_unbuffered(keyed, when),
        }
    }

    fn on_records(&mut self, mut run: RecordRun<Self::In>, budget: &mut usize) -> Result<(), Error> {
        while run.len() > 0 && *budget > 0 {
            let waiting = run.as_slice().iter().take_while(|(time, _)| self.must_wait(*time)).count();
            if waiting > 0 {
                self.env.counts.records += waiting as u64;
                self.buffer.push_run(run.first(waiting))?;
                // Buffering makes no callback, and is a small part of a record's cost.
                *budget = budget.saturating_sub(waiting / 8);
                continue;
            }
            // It counts to the batch's end, and not the run's, which a watermark after each record would keep short.
            let coming = run.with_later_ones();
            if coming.len().is_multiple_of(PREFETCH_BATCH) {
                let ahead = |by| coming.iter().skip(by).take(PREFETCH_BATCH).map(|(_, keyed)| keyed.hash);
                self.keys.store.prefetch(ahead(PREFETCH_BATCH), ahead(2 * PREFETCH_BATCH));
            }
            self.handle_each(run.first(1), budget)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn should_yield(&self) -> bool {
        self.env.should_yield()
    }

    fn on_marker(&mut self, marker: Marker) -> Result<(), Error> {
        match marker {
            // After a restore, upstream tasks repeat their watermarks.
            Marker::Watermark(watermark) if watermark <= self.watermark => {}
            Marker::Watermark(watermark) => {
                (self.watermark, self.progress) = (watermark, Progress::Advancing)
            }
            Marker::End { latest } => (self.latest, self.progress) = (latest, Progress::ReleasingLastRecords),
            Marker::Proven(proven) => {
                self.env.proven = proven;
                self.env.outputs.mark(marker);
            }
            Marker::PastStalls(_) => {}
            Marker::Idle | Marker::Active => self.env.outputs.mark(marker),
        }
        Ok(())
    }

    fn run_pending(&mut self, budget: &mut usize) -> Result<bool, Error> {
        loop {
            match self.progress {
                Progress::Finished => return Ok(true),
                Progress::CaughtUp if self.in_flight.is_empty() => return Ok(true),
                _ if *budget == 0 => return Ok(false),
                Progress::CaughtUp => match self.in_flight.pop_front() {
                    Some(Element::Record(time, keyed)) => self.on_record(time, keyed)?,
                    Some(Element::Marker(marker)) => self.on_marker(marker)?,
                    None => {}
                },
                Progress::Advancing => {
                    if self.handle_due(self.watermark, budget)? {
                        self.env.outputs.mark(Marker::Watermark(self.watermark));
                        (self.progress, self.keys.processed_to) = (Progress::CaughtUp, self.watermark);
                    }
                }
                Progress::ReleasingLastRecords => self.release_last_records(budget)?,
                Progress::FiringLastTimers => self.fire_last_timer()?,
                Progress::ReportingUnfiredTimers => self.report_unfired_timer()?,
            }
            *budget = if self.env.should_yield() { 0 } else { budget.saturating_sub(1) };
        }
    }

    fn is_finished(&self) -> bool {
        self.progress == Progress::Finished
    }

    fn in_flight(&mut self) -> Option<&mut InFlightBuffer<F::Key, F::In>> {
        Some(&mut self.in_flight)
    }

    fn fire_processing_timers(&mut self, budget: usize) -> Result<Option<ProcessingTime>, Error> {
        self.fire_wall_clock_timers(budget)
    }

    fn maintain(&mut self) -> Result<Maintenance> {
        let more_to_do = self.expire()?
            | self.forget_keys()?
            | self.keys.maintain(self.storage.memory_bytes, self.buffer.memory_bytes())?
            | self.keys.store.save_ahead(self.next_snapshot.since(self.env.clock.now()), &*self.env.clock)?;
        Ok(Maintenance { more_to_do, index_bytes: self.needed_index_bytes() })
    }

    fn snapshot(&mut self) -> Result<OperatorSnapshot> {
        Ok(OperatorSnapshot::Keyed(Box::new(self.keyed_snapshot()?)))
    }

    fn outputs(&mut self) -> &mut Outputs<F::Out> {
        &mut self.env.outputs
    }

    fn counts(&self) -> Counts {
        Counts { keys: self.keys.store.key_count() as u64, ..self.env.all_counts() }
    }

    fn metrics(&mut self) -> TaskMetrics {
        let (store, (chunk_bytes, _)) = (&self.keys.store, self.keys.collections.memory_bytes());
        let memory_bytes =
            store.hot_bytes() + chunk_bytes + self.keys.index_bytes() + self.buffer.memory_bytes();
        let keyed = KeyedMetrics {
            timers: store.timers(),
            memory_bytes,
            settled: self.keys.processed_to,
            hot_keys: self.hot_keys.counts(self.env.clock.now()),
            endless_timer: self.env.renewals.endless(),
        };
        TaskMetrics { keyed: Some(keyed), ..self.env.metrics(self.watermark) }
    }

    fn key_inspector(&mut self) -> Option<&mut dyn KeyInspector> {
        Some(self)
    }
}
