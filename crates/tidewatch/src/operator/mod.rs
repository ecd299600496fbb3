//! Drives one function over the core. The runtime and the test harness both call this code.

mod broadcast;
#[cfg(feature = "async")]
pub(crate) mod calls;
mod in_flight;
mod interval_join;
mod keyed;
mod reorder_buffer;
mod two_inputs;
mod unkeyed;
pub(crate) mod window;

pub(crate) use broadcast::{BroadcastAdapter, BroadcastOperator, BroadcastTiming, KeyedBroadcastAdapter};
pub(crate) use interval_join::IntervalJoin;
pub use interval_join::Offset;
pub(crate) use keyed::{KeyedOperator, KeyedOptions, RecordOrder};
pub(crate) use two_inputs::{CoAdapter, KeyedCoAdapter};
pub(crate) use unkeyed::UnkeyedOperator;
pub use window::Windows;

use crate::api::function::Outputs;
use crate::element::{Element, Marker};
use crate::error::{Error, Result};
use crate::metrics::{KeyInspector, TaskMetrics};
use crate::report::Counts;
use crate::state::storage::StoreContext;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::{EventTime, ProcessingTime};
use crate::topology::Worker;

/// What an operator starts from.
pub(crate) struct RestoreContext<'a> {
    pub(crate) worker: Worker,
    pub(crate) space: StoreContext,
    /// What each worker had of this operator in the checkpoint, if there is one.
    pub(crate) parts: &'a [OperatorSnapshot],
    /// Whether the user lets stored fields be dropped.
    pub(crate) may_drop: bool,
}

#[derive(Default)]
pub(crate) struct Maintenance {
    pub(crate) more_to_do: bool,
    /// The memory that can't be freed by spilling.
    pub(crate) index_bytes: usize,
}

/// One function on one worker, fed with a stream whose inputs are already merged.
pub(crate) trait Operator {
    type In;
    type Out;

    /// Shows the operator input that it will get soon.
    fn expect(&self, _elements: &[Element<Self::In>]) {}

    /// The same, for the next few elements and the few after those.
    fn prefetch(&self, _near: &[Element<Self::In>], _far: &[Element<Self::In>]) {}

    fn on_record(&mut self, time: EventTime, record: Self::In) -> Result<(), Error>;

    /// Takes a mark. Until `catch_up` has returned true, the operator must be given nothing else.
    fn on_mark(&mut self, marker: Marker) -> Result<(), Error>;

    /// Does the work that the last mark made due, a callback for each unit of `budget`. Returns whether it is all
    /// done. The budget lets backpressure and failures interrupt a storm of timers.
    fn catch_up(&mut self, _budget: &mut usize) -> Result<bool, Error> {
        Ok(true)
    }

    /// Whether it has passed on the end of its input.
    fn is_finished(&self) -> bool;

    /// Takes input to handle later, as part of `catch_up`, and puts it in any snapshot meanwhile. Returns false, and
    /// takes nothing, if the operator can't.
    fn set_aside(&mut self, _elements: &mut dyn Iterator<Item = Element<Self::In>>) -> Result<bool, Error> {
        Ok(false)
    }

    /// Does a bounded amount of housekeeping.
    fn keep_up(&mut self) -> Result<Maintenance> {
        Ok(Maintenance::default())
    }

    fn snapshot(&mut self) -> Result<OperatorSnapshot>;

    /// Fires the processing timers that are due, within `budget`. Returns when to call again.
    fn fire_processing_timers(&mut self, _budget: usize) -> Result<Option<ProcessingTime>, Error> {
        Ok(None)
    }

    fn outputs(&mut self) -> &mut Outputs<Self::Out>;

    fn counts(&self) -> Counts;

    /// All but its counts.
    fn reading(&mut self) -> TaskMetrics;

    fn with_keys(&mut self) -> Option<&mut dyn KeyInspector> {
        None
    }
}
