//! What the two function harnesses share: one operator, driven by hand.

use std::sync::Arc;

use crate::api::function::{Environment, Outputs, SideOutput};
use crate::error::{Error, Result};
use crate::operator::Operator;
use crate::time::element::Marker;
use crate::time::elements::Elements;
use crate::time::watermark::Valve;
use crate::time::{EventTime, ManualClock, ProcessingTime};
use crate::topology::Worker;

pub(super) const ONLY_WORKER: Worker = Worker { index: 0, count: 1 };

pub(super) struct Driver<O> {
    pub(super) operator: O,
    clock: Arc<ManualClock>,
    valve: Valve,
    latest: EventTime,
    /// The last watermark in the output that has been taken.
    watermark: Option<EventTime>,
}

impl<O: Operator> Driver<O> {
    pub(super) fn open(open: impl FnOnce(Environment<O::Out>) -> Result<O, Error>) -> Result<Self, Error> {
        let clock = Arc::new(ManualClock::default());
        let operator = open(Environment::new(Outputs::with_any_side_output(), ONLY_WORKER, clock.clone()))?;
        Ok(Self { operator, clock, valve: Valve::new(1), latest: EventTime::MIN, watermark: None })
    }

    pub(super) fn record(&mut self, time: EventTime, record: O::In) -> Result<(), Error> {
        self.check_open()?;
        self.latest = self.latest.max(time);
        self.operator.on_record(time, record)?;
        self.maintain()
    }

    pub(super) fn mark(&mut self, mark: Marker) -> Result<(), Error> {
        self.check_open()?;
        let mut marks = Vec::new();
        self.valve.push(0, mark, |mark| marks.push(mark));
        for mark in marks {
            self.operator.on_marker(mark)?;
            let mut unlimited = usize::MAX;
            self.operator.run_pending(&mut unlimited)?;
        }
        self.maintain()
    }

    pub(super) fn end_input(&mut self) -> Result<(), Error> {
        self.mark(Marker::End { latest: self.latest })
    }

    pub(super) fn set_processing_time(&mut self, now: ProcessingTime) -> Result<(), Error> {
        self.check_open()?;
        self.clock.set(now);
        self.operator.fire_processing_timers(usize::MAX)?;
        self.maintain()
    }

    pub(super) fn take_output(&mut self) -> Vec<(EventTime, O::Out)> {
        self.watermark = self.output_watermark();
        take_records(&mut self.operator.outputs().main)
    }

    pub(super) fn output_watermark(&mut self) -> Option<EventTime> {
        let watermarks = self.operator.outputs().main.markers.iter().filter_map(|(_, marker)| match marker {
            Marker::Watermark(watermark) => Some(*watermark),
            _ => None,
        });
        watermarks.max().max(self.watermark)
    }

    pub(super) fn take_side<S: Send + 'static>(
        &mut self,
        side: &SideOutput<S, impl AsRef<str>>,
    ) -> Vec<(EventTime, S)> {
        self.operator.outputs().side(side).map(take_records).unwrap_or_default()
    }

    fn maintain(&mut self) -> Result<(), Error> {
        while self.operator.maintain()?.more_to_do {}
        Ok(())
    }

    fn check_open(&self) -> Result<(), Error> {
        let has_ended = self.operator.is_finished();
        if has_ended { Err(Error::new("the harness's input has already ended")) } else { Ok(()) }
    }
}

fn take_records<T>(elements: &mut Elements<T>) -> Vec<(EventTime, T)> {
    std::mem::take(elements).records
}

/// The methods that both harnesses have. Each that returns a `Result` fails as the function's callbacks do.
macro_rules! time_and_outputs {
    () => {
        /// Raises the watermark, and makes every callback that is then due. A lower one is ignored.
        pub fn advance_watermark(&mut self, watermark: $crate::time::EventTime) -> Result<(), Error> {
            self.driver.mark($crate::time::element::Marker::Watermark(watermark))
        }

        /// Sets the wall clock, which starts at the Unix epoch, and fires the processing timers that are then due.
        pub fn set_processing_time(&mut self, now: $crate::time::ProcessingTime) -> Result<(), Error> {
            self.driver.set_processing_time(now)
        }

        /// Ends the input as a finite source does, and closes the function.
        pub fn end_input(&mut self) -> Result<(), Error> {
            self.driver.end_input()
        }

        /// Takes the main output so far, each record with its timestamp.
        pub fn take_output(&mut self) -> Vec<($crate::time::EventTime, F::Out)> {
            self.driver.take_output()
        }

        /// The last watermark that the function has passed on, if there has been one.
        pub fn watermark(&mut self) -> Option<$crate::time::EventTime> {
            self.driver.output_watermark()
        }

        /// Takes a side output so far, each record with its timestamp.
        pub fn take_side_output<S: Send + 'static>(
            &mut self,
            side: &$crate::api::function::SideOutput<S, impl AsRef<str>>,
        ) -> Vec<($crate::time::EventTime, S)> {
            self.driver.take_side(side)
        }

        /// The counts that a job's report would give.
        pub fn counts(&self) -> $crate::report::Counts {
            $crate::operator::Operator::counts(&self.driver.operator)
        }
    };
}

pub(super) use time_and_outputs;
