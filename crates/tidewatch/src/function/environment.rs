//! What an operator lends to the callbacks of its function.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Outputs, WorkerContext};
use crate::clock::Clock;
use crate::collection::Shelf;
use crate::error::Result;
use crate::report::Counts;
use crate::time::EventTime;
use crate::worker::Worker;

pub(crate) struct Environment<T> {
    pub(crate) outputs: Outputs<T>,
    pub(crate) worker: WorkerContext,
    pub(crate) clock: Arc<dyn Clock>,
    /// For a function with a broadcast input.
    pub(crate) broadcast: Option<Shelf>,
    pub(crate) counts: Counts,
    /// How far records alone have brought time.
    pub(crate) proven: EventTime,
    counters: Vec<(&'static str, u64)>,
}

impl<T> Environment<T> {
    pub(crate) fn new(outputs: Outputs<T>, worker: Worker, clock: Arc<dyn Clock>) -> Self {
        let (worker, counts) = (WorkerContext::new(worker), Counts::default());
        Self { outputs, worker, clock, broadcast: None, counts, proven: EventTime::MAX, counters: Vec::new() }
    }

    #[inline]
    pub(super) fn count(&mut self, counter: &'static str) {
        match self.counters.iter_mut().find(|(name, _)| std::ptr::eq(*name, counter) || *name == counter) {
            Some((_, count)) => *count += 1,
            None => self.counters.push((counter, 1)),
        }
    }

    pub(crate) fn all_counts(&self) -> Counts {
        let counters: BTreeMap<_, _> =
            self.counters.iter().map(|&(name, count)| (name.to_owned(), count)).collect();
        Counts { counters, ..self.counts.clone() }
    }

    /// Fails if something went wrong in a callback that could not be returned there.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.broadcast.as_ref().map_or(Ok(()), Shelf::end_callback)?;
        self.outputs.check()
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

    /// For a callback with no event time of its own, so that its outputs are not late.
    #[inline]
    pub(crate) fn just_after(watermark: EventTime) -> Self {
        Self::of_timer(watermark.just_after(), watermark)
    }
}
