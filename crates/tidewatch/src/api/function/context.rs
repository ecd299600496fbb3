//! The two basic contexts, and the methods that all contexts share.

use serde::Serialize;

use super::{
    BroadcastContext, CallbackTime, Environment, JoinContext, KeyedBroadcastContext, SideOutput,
    WindowContext, WorkerContext,
};
use crate::api::handle::{BroadcastScope, HasState, KeyedScope, ReadsBroadcast, StateScope};
use crate::codec::Json;
use crate::error::Result;
use crate::key::KeyHash;
use crate::metrics::EventKind;
use crate::state::collection::CollectionStore;
use crate::time::timer::{KeyTimers, Timer, TimerName, TimerService};
use crate::time::{EventTime, ProcessingTime, TimerTime};

/// The context of a function with no key, whose main output is `T`.
pub struct ProcessContext<'a, T> {
    pub(crate) env: &'a mut Environment<T>,
    pub(crate) when: CallbackTime,
}

/// The context of a function with keys `K` and main output `T`: time, outputs, the current key, its timers and its
/// state handles.
pub struct KeyedContext<'a, K, T> {
    pub(crate) env: &'a mut Environment<T>,
    pub(crate) when: CallbackTime,
    pub(crate) key: &'a K,
    pub(crate) collections: &'a CollectionStore,
    pub(crate) hash: KeyHash,
    pub(crate) slot: usize,
    pub(crate) timers: &'a mut KeyTimers,
    pub(crate) timer_service: &'a mut TimerService,
}

/// Adds the shared methods to a context. They are inherent, not of a trait, so that users need no import to call them.
macro_rules! context_methods {
    ($context:ident<K, T> with a key) => {
        context_methods!($context<K, T>);

        impl<'a, K, T> $context<'a, K, T> {
            /// The key being handled.
            pub fn key(&self) -> &'a K {
                self.key
            }
        }

        impl<'a, K, T> HasState<'a> for $context<'a, K, T> {}

        impl<'a, K, T> KeyedScope<'a> for $context<'a, K, T> {
            #[inline]
            fn scope(&self) -> StateScope<'a> {
                StateScope::new(self.collections, None)
            }
        }
    };
    ($context:ident<$($parameter:ident),*>) => {
        impl<'a, $($parameter),*> ReadsBroadcast<'a> for $context<'a, $($parameter),*> {}

        impl<'a, $($parameter),*> BroadcastScope<'a> for $context<'a, $($parameter),*> {
            #[inline]
            fn broadcast_scope(&self) -> Result<StateScope<'a>> {
                let store = self.env.broadcast.as_ref().ok_or("it uses broadcast state, but has no broadcast input")?;
                Ok(StateScope::new(store, None))
            }
        }

        impl<$($parameter),*> $context<'_, $($parameter),*> {
            /// The timestamp that this callback's outputs get: the record's, or an event timer's instant.
            ///
            /// For a processing timer it is just after the watermark, so that its outputs are not late downstream.
            pub fn timestamp(&self) -> EventTime {
                self.when.timestamp
            }

            /// The current watermark; [`EventTime::MIN`] before the first.
            ///
            /// In time order it moves record by record, so that a replay sees the same values: it is just before a
            /// record's timestamp, and at an event timer's instant.
            pub fn watermark(&self) -> EventTime {
                self.when.watermark
            }

            /// Whether this callback is for a late record: one that arrived with a timestamp at or behind the
            /// watermark.
            pub fn is_late(&self) -> bool {
                self.when.late
            }

            /// Whether this callback's timestamp was reached only by [following the wall clock](crate::Watermarks)
            /// while a live source was quiet, so that no record shows the producers got that far.
            pub fn is_quiet(&self) -> bool {
                self.when.timestamp.min(self.when.watermark.just_after()) > self.env.proven
            }

            /// The current time on the job's wall clock.
            pub fn processing_time(&self) -> ProcessingTime {
                self.env.clock.now()
            }

            /// Writes a record to the main output. Call it any number of times.
            #[inline(always)]
            pub fn collect(&mut self, record: T) {
                self.env.outputs.collect(self.when.timestamp, record);
            }

            /// Writes a record to a side output.
            pub fn output<U: Send + 'static>(&mut self, side: &SideOutput<U, impl AsRef<str>>, record: U) {
                self.env.outputs.output(side, self.when.timestamp, record);
            }

            /// Adds one to a counter of this operator. Counters are checkpointed, and are in the job's
            /// [`Report`](crate::Report).
            #[inline]
            pub fn count(&mut self, counter: &str) {
                self.count_by(counter, 1);
            }

            /// Adds `amount` to a counter, as [`count`](Self::count) adds one.
            #[inline]
            pub fn count_by(&mut self, counter: &str, amount: u64) {
                self.env.counters.change(counter, |count| count.saturating_add(amount));
            }

            /// Moves a gauge of this operator up or down, such as its number of open orders. Like a counter, it is summed
            /// over the workers and checkpointed.
            #[inline]
            pub fn move_gauge(&mut self, gauge: &str, by: i64) {
                self.env.moved_gauges.change(gauge, |level| level.saturating_add(by));
            }

            /// Sets a gauge of this worker, such as the size of a cache. Only an [observer](crate::observe) sees it.
            #[inline]
            pub fn set_gauge(&mut self, gauge: &str, value: f64) {
                self.env.set_gauges.change(gauge, |_| value);
            }

            /// Counts a record as one that can't be used. An [observer](crate::observe) gets the reasons of a few each
            /// second, and `why` is called only for those. It should quote the record.
            pub fn reject(&mut self, why: impl FnOnce() -> String) {
                self.reject_of(None, why);
            }

            /// Like [`reject`](Self::reject), for a record whose key may be known. `explain` shows the reason for that
            /// key.
            pub fn reject_of(&mut self, key: Option<&str>, why: impl FnOnce() -> String) {
                self.env.counts.rejected_records += 1;
                self.env.note(EventKind::Reject, || (key.map(str::to_owned), why()));
            }

            /// The context of this worker, with the values that `open` kept on it.
            pub fn worker(&mut self) -> &mut WorkerContext {
                &mut self.env.worker
            }
        }
    };
}

context_methods!(ProcessContext<T>);
context_methods!(KeyedContext<K, T> with a key);
context_methods!(WindowContext<K, T> with a key);
context_methods!(JoinContext<K, T> with a key);
context_methods!(BroadcastContext<T>);
context_methods!(KeyedBroadcastContext<K, S, T>);

impl<K, T> KeyedContext<'_, K, T> {
    /// Sets the key's timer of this name, or moves it if it is set. The type of `at` picks event or processing time.
    #[inline(always)]
    pub fn set_timer(&mut self, name: TimerName, at: impl Into<TimerTime>) {
        let timer = Timer { time: at.into(), name: Some(name) };
        self.timer_service.set(self.timers, self.hash, self.slot, timer);
    }

    /// Cancels the key's timer of this name, if it is set.
    #[inline(always)]
    pub fn cancel_timer(&mut self, name: TimerName) {
        self.timer_service.cancel(self.timers, self.slot, name);
    }

    /// Whether this callback is known to be for the key's last record with its timestamp. It is false in arrival order, for
    /// a late record and for a timer. It saves a timer at this very instant that would only wait for the key's other records.
    #[inline]
    pub fn is_last_at_instant(&self) -> bool {
        self.when.is_last
    }

    /// When the key's timer of this name is due, if it is set.
    pub fn timer(&self, name: TimerName) -> Option<TimerTime> {
        self.timers.named(name).map(|timer| Timer::from(timer).time)
    }

    /// All the key's timers: those of event time first, and each clock's earliest first.
    pub fn timers(&self) -> Vec<Timer> {
        self.timers.of_functions()
    }

    /// Reports to an [observer](crate::observe) that the key has timed out. A few reports are sampled each second, and
    /// `text` is called only for those. Without this, the observer is shown the timers that wrote some output.
    #[inline]
    pub fn note_timeout(&mut self, text: impl FnOnce() -> String)
    where
        K: Serialize,
    {
        self.note_of_key(EventKind::Timeout, text);
    }

    /// Like [`note_timeout`](Self::note_timeout), for an outcome that is no timeout, such as a reminder. `explain` shows it, and
    /// a timer that calls this is not listed among the timeouts.
    #[inline]
    pub fn note_outcome(&mut self, text: impl FnOnce() -> String)
    where
        K: Serialize,
    {
        self.note_of_key(EventKind::Outcome, text);
    }

    #[inline]
    fn note_of_key(&mut self, kind: EventKind, text: impl FnOnce() -> String)
    where
        K: Serialize,
    {
        let key = || Json::of_typed(self.key).ok().map(|key| key.to_text());
        self.env.note(kind, || (key(), text()));
    }

    /// Sets an unnamed timer, as in Flink: a key has one for each instant and clock, so a repeat adds nothing.
    pub fn register_timer(&mut self, at: impl Into<TimerTime>) {
        self.timer_service.set(self.timers, self.hash, self.slot, Timer { time: at.into(), name: None });
    }

    /// Deletes the unnamed timer at exactly this instant, if there is one.
    pub fn delete_timer(&mut self, at: impl Into<TimerTime>) {
        self.timer_service.delete(self.timers, self.slot, Timer { time: at.into(), name: None });
    }
}
