//! Drives one function over the core. The runtime and the test harness both call this code.

mod held;
mod keyed;
mod unkeyed;

pub(crate) use keyed::{KeyedOperator, RecordOrder};
pub(crate) use unkeyed::UnkeyedOperator;

use crate::element::Mark;
use crate::error::{Error, Result};
use crate::function::Outputs;
use crate::report::Counts;
use crate::time::{EventTime, ProcessingTime};

/// One function on one worker, fed with a stream whose inputs are already merged.
pub(crate) trait Operator {
    type In;
    type Out;

    fn on_record(&mut self, time: EventTime, record: Self::In) -> Result<(), Error>;

    /// Takes a mark. Until `catch_up` has returned true, the operator must be given nothing else.
    fn on_mark(&mut self, mark: Mark) -> Result<(), Error>;

    /// Does the work that the last mark made due, a callback for each unit of `budget`. Returns whether it is all
    /// done. The budget lets backpressure and failures interrupt a storm of timers.
    fn catch_up(&mut self, _budget: &mut usize) -> Result<bool, Error> {
        Ok(true)
    }

    /// Fires the processing timers that are due, within `budget`. Returns when to call again.
    fn fire_processing_timers(&mut self, _budget: usize) -> Result<Option<ProcessingTime>, Error> {
        Ok(None)
    }

    fn outputs(&mut self) -> &mut Outputs<Self::Out>;

    fn counts(&self) -> Counts;
}
