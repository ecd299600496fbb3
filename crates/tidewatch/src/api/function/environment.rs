//! The part of a callback's context that doesn't depend on the key.

use std::sync::Arc;

use super::named_values::NamedValues;
use super::{Outputs, WorkerContext};
use crate::error::Result;
use crate::metrics::{CallbackProbe, EventKind, EventSampler, Note, RenewalWatch, TaskMetrics};
use crate::notice::Notifier;
use crate::report::Counts;
use crate::state::collection::CollectionStore;
use crate::time::timer::ByClock;
use crate::time::{EventTime, WallClock};
use crate::topology::Worker;
use crate::util::repeatability::Repeatability;

/// The outputs, clock and metrics of one operator on one worker. Every context borrows it.
pub(crate) struct Environment<T> {
    pub(crate) outputs: Outputs<T>,
    pub(crate) worker: WorkerContext,
    pub(crate) clock: Arc<dyn WallClock>,
    /// The broadcast state, if the function has a broadcast input.
    pub(crate) broadcast: Option<CollectionStore>,
    pub(crate) counts: Counts,
    /// The event time that records have proven. A later watermark comes from the wall clock; see `is_quiet`.
    pub(crate) proven: EventTime,
    pub(crate) timers_fired: ByClock<u64>,
    /// Set only in a job that is observed.
    pub(crate) probe: Option<Arc<CallbackProbe>>,
    pub(crate) sampler: EventSampler,
    pub(crate) renewals: RenewalWatch,
    /// The operator's id, and where its notices go. `None` in a function's harness.
    pub(crate) notify: Option<(String, Notifier)>,
    pub(crate) repeatability: Arc<Repeatability>,
    pub(super) counters: NamedValues<u64>,
    pub(super) moved_gauges: NamedValues<i64>,
    pub(super) set_gauges: NamedValues<f64>,
}

impl<T> Environment<T> {
    pub(crate) fn new(outputs: Outputs<T>, worker: Worker, clock: Arc<dyn WallClock>) -> Self {
        Self {
            outputs,
            worker: WorkerContext { worker, kept: Vec::new() },
            clock,
            broadcast: None,
            counts: Counts::default(),
            proven: EventTime::MAX,
            timers_fired: ByClock::default(),
            probe: None,
            sampler: EventSampler::default(),
            renewals: RenewalWatch::default(),
            notify: None,
            repeatability: Arc::default(),
            counters: NamedValues::default(),
            moved_gauges: NamedValues::default(),
            set_gauges: NamedValues::default(),
        }
    }

    pub(crate) fn all_counts(&self) -> Counts {
        Counts { counters: self.counters.owned(), gauges: self.moved_gauges.owned(), ..self.counts.clone() }
    }

    pub(crate) fn metrics(&mut self, watermark: EventTime) -> TaskMetrics {
        let mut gauges: Vec<_> = self.set_gauges.owned();
        gauges.retain(|(_, value)| value.is_finite());
        TaskMetrics {
            outputs: self.outputs.written_by_port(),
            timers_fired: self.timers_fired,
            watermark: watermark.if_any(),
            gauges,
            notes: self.sampler.drain(),
            ..TaskMetrics::default()
        }
    }

    /// Offers a timeout or a rejected record to the sampler, which calls `key_and_text` only if it takes it.
    #[inline]
    pub(crate) fn note(&mut self, kind: EventKind, key_and_text: impl FnOnce() -> (Option<String>, String)) {
        self.sampler.add(kind, || {
            let (key, text) = key_and_text();
            Note::new(self.clock.now(), key, text)
        });
    }

    /// Whether an observer's query is waiting, so that the worker should end its step.
    #[inline]
    pub(crate) fn should_yield(&self) -> bool {
        self.probe.as_ref().is_some_and(|probe| probe.should_yield())
    }

    /// Returns any error that a context method could not, such as a write to an unconnected side output.
    #[inline(always)]
    pub(crate) fn check(&self) -> Result<()> {
        self.broadcast.as_ref().map_or(Ok(()), CollectionStore::end_callback)?;
        self.outputs.check()
    }
}

/// The timestamp and the watermark that one callback sees.
#[derive(Clone, Copy)]
pub(crate) struct CallbackTime {
    pub(crate) timestamp: EventTime,
    pub(crate) watermark: EventTime,
    pub(crate) late: bool,
    /// Whether the key is known to have no further record with this timestamp, unless it is late.
    pub(crate) is_last: bool,
}

impl CallbackTime {
    #[inline]
    pub(crate) fn of_record(timestamp: EventTime, watermark: EventTime) -> Self {
        // The minimum stands for "no watermark yet", behind which nothing is late.
        Self {
            timestamp,
            watermark,
            late: timestamp <= watermark && watermark > EventTime::MIN,
            is_last: false,
        }
    }

    #[inline]
    pub(crate) fn of_timer(timestamp: EventTime, watermark: EventTime) -> Self {
        Self { timestamp, watermark, late: false, is_last: false }
    }

    /// The time of a callback with no timestamp of its own: just after the watermark, so that its outputs are not late.
    #[inline]
    pub(crate) fn just_after(watermark: EventTime) -> Self {
        Self::of_timer(watermark.just_after(), watermark)
    }
}
