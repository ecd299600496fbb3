//! What a callback can see and do.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{KeyedProcessFunction, Outputs, SideOutput, WorkerContext};
use crate::clock::Clock;
use crate::key::KeyHash;
use crate::time::{EventTime, ProcessingTime, TimerTime};
use crate::timer::{Agenda, KeyTimers, Timer, TimerName};
use crate::worker::Worker;

/// What an operator lends to every callback of its function.
pub(crate) struct Environment<T> {
    pub(crate) outputs: Outputs<T>,
    pub(crate) worker: WorkerContext,
    pub(crate) clock: Arc<dyn Clock>,
    counters: Vec<(&'static str, u64)>,
}

impl<T> Environment<T> {
    pub(crate) fn new(outputs: Outputs<T>, worker: Worker, clock: Arc<dyn Clock>) -> Self {
        Self { outputs, worker: WorkerContext::new(worker), clock, counters: Vec::new() }
    }

    #[inline]
    fn count(&mut self, counter: &'static str) {
        match self.counters.iter_mut().find(|(name, _)| std::ptr::eq(*name, counter) || *name == counter) {
            Some((_, count)) => *count += 1,
            None => self.counters.push((counter, 1)),
        }
    }

    pub(crate) fn counters(&self) -> BTreeMap<String, u64> {
        self.counters.iter().map(|&(name, count)| (name.to_owned(), count)).collect()
    }
}

/// Where one callback stands in event time.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) timestamp: EventTime,
    pub(crate) watermark: EventTime,
    pub(crate) late: bool,
}

impl Moment {
    #[inline]
    pub(crate) fn of_record(timestamp: EventTime, watermark: EventTime) -> Self {
        // The minimum stands for "no watermark yet", behind which nothing is late.
        Self { timestamp, watermark, late: timestamp <= watermark && watermark > EventTime::MIN }
    }

    #[inline]
    pub(crate) fn of_timer(timestamp: EventTime, watermark: EventTime) -> Self {
        Self { timestamp, watermark, late: false }
    }
}

/// The context of a [`ProcessFunction`](super::ProcessFunction) whose main output is `T`.
pub struct ProcessContext<'a, T> {
    pub(crate) environment: &'a mut Environment<T>,
    pub(crate) moment: Moment,
}

/// The context of a [`KeyedProcessFunction`]: time, outputs, the current key and its timers.
pub struct Context<'a, F: KeyedProcessFunction> {
    pub(crate) environment: &'a mut Environment<F::Out>,
    pub(crate) moment: Moment,
    pub(crate) key: &'a F::Key,
    pub(crate) hash: KeyHash,
    pub(crate) slot: usize,
    pub(crate) timers: &'a mut KeyTimers,
    pub(crate) agenda: &'a mut Agenda,
}

/// Written into both contexts, rather than shared by a trait, so that users need no import to call them.
macro_rules! time_and_outputs {
    ($out:ty) => {
        /// The timestamp that this callback's outputs get: the record's, or an event timer's instant.
        ///
        /// For a processing timer it is just after the watermark, so that its outputs are not late downstream.
        pub fn timestamp(&self) -> EventTime {
            self.moment.timestamp
        }

        /// The current watermark; [`EventTime::MIN`] before the first.
        ///
        /// In time order it moves record by record, so that a replay sees the same values: it is just before a
        /// record's timestamp, and at an event timer's instant.
        pub fn watermark(&self) -> EventTime {
            self.moment.watermark
        }

        /// Whether this callback is for a record that came stamped at or behind the watermark.
        pub fn is_late(&self) -> bool {
            self.moment.late
        }

        /// The wall clock.
        pub fn processing_time(&self) -> ProcessingTime {
            self.environment.clock.now()
        }

        /// Writes a record to the main output. Call it any number of times.
        #[inline]
        pub fn collect(&mut self, record: $out) {
            self.environment.outputs.collect(self.moment.timestamp, record);
        }

        /// Writes a record to a side output.
        pub fn output<S: Send + 'static>(&mut self, side: &SideOutput<S>, record: S) {
            self.environment.outputs.output(side, self.moment.timestamp, record);
        }

        /// Adds one to a counter of this operator. It is checkpointed, and the job's [`Report`](crate::Report) has it.
        #[inline]
        pub fn count(&mut self, counter: &'static str) {
            self.environment.count(counter);
        }

        /// This worker, and what `open` kept on it.
        pub fn worker(&mut self) -> &mut WorkerContext {
            &mut self.environment.worker
        }
    };
}

impl<T> ProcessContext<'_, T> {
    time_and_outputs!(T);
}

impl<'a, F: KeyedProcessFunction> Context<'a, F> {
    time_and_outputs!(F::Out);

    /// The key of the record or timer being handled.
    pub fn key(&self) -> &'a F::Key {
        self.key
    }

    /// Sets the key's timer of this name, or moves it if it is set. The instant's type picks the clock.
    #[inline]
    pub fn set_timer(&mut self, name: TimerName, at: impl Into<TimerTime>) {
        self.agenda.set(self.timers, self.hash, self.slot, Timer { time: at.into(), name: Some(name) });
    }

    /// Cancels the key's timer of this name, if it is set.
    #[inline]
    pub fn cancel_timer(&mut self, name: TimerName) {
        self.agenda.cancel(self.timers, name);
    }

    /// When the key's timer of this name is due, if it is set.
    pub fn timer(&self, name: TimerName) -> Option<TimerTime> {
        self.timers.named(name).map(|timer| Timer::from(timer).time)
    }

    /// Sets an unnamed timer, as in Flink: a key has one for each instant and clock, so a repeat adds nothing.
    pub fn register_timer(&mut self, at: impl Into<TimerTime>) {
        self.agenda.set(self.timers, self.hash, self.slot, Timer { time: at.into(), name: None });
    }

    /// Deletes the unnamed timer at exactly this instant, if there is one.
    pub fn delete_timer(&mut self, at: impl Into<TimerTime>) {
        self.agenda.delete(self.timers, Timer { time: at.into(), name: None });
    }
}
