//! Operators: the code that decides when each callback of a function runs, and what goes in its checkpoint.
//!
//! An [`Operator`] is one function on one worker. It has no thread and no channel: a worker's task or a test harness
//! feeds it records and markers, and takes its outputs. **Timers fire in `keyed/timers.rs`.**
//!
//! | Module | Runs |
//! |---|---|
//! | `unkeyed` | A `ProcessFunction`, and `map`, `filter` and their like |
//! | `keyed` | A `KeyedProcessFunction`, with a `reorder_buffer` for time order and an `in_flight` buffer for unaligned checkpoints |
//! | `window`, `interval_join`, `two_inputs` | Adapters onto one of those two, whose checkpoints and spilling they reuse |
//! | `broadcast` | Either of the two, with a broadcast input |
//! | `calls` | An `AsyncFunction` |
//!
//! May import: `api`, `metrics`, `state`, `time`, `codec`, `util`.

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
pub(crate) use unkeyed::{Forward, UnkeyedOperator};
pub use window::Windows;

use std::collections::VecDeque;

use crate::api::function::Outputs;
use crate::error::{Error, Result};
use crate::metrics::{KeyInspector, TaskMetrics};
use crate::report::Counts;
use crate::state::storage::StoreContext;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::time::element::{Element, Marker};
use crate::time::elements::RecordRun;
use crate::time::{EventTime, ProcessingTime};
use crate::topology::Worker;

/// What an operator needs to open its state, whether empty or from a checkpoint.
pub(crate) struct RestoreContext<'a> {
    pub(crate) worker: Worker,
    pub(crate) storage: StoreContext,
    /// Every worker's snapshot of this operator in the checkpoint; empty at a first start.
    pub(crate) parts: &'a [OperatorSnapshot],
    /// Whether the user allows stored state that the job no longer declares to be dropped.
    pub(crate) may_drop: bool,
}

/// The result of one call of `maintain`.
#[derive(Default)]
pub(crate) struct Maintenance {
    pub(crate) more_to_do: bool,
    /// The memory that can't be freed by spilling.
    pub(crate) index_bytes: usize,
}

/// One function on one worker, fed with one stream in which the watermarks of its inputs are already merged.
pub(crate) trait Operator {
    type In;
    type Out;

    /// Shows the operator a batch that it is about to get, so that it can start to read spilled keys from disk.
    fn preload(&self, _records: &[(EventTime, Self::In)]) {}

    /// Whether the order of its callbacks depends on no watermark but those that make records late.
    fn is_in_time_order(&self) -> bool {
        false
    }

    fn on_record(&mut self, time: EventTime, record: Self::In) -> Result<(), Error>;

    /// Takes records from `run`, at least one, and about one for each unit of `budget`.
    fn on_records(&mut self, run: RecordRun<Self::In>, budget: &mut usize) -> Result<(), Error> {
        self.handle_each(run, budget)
    }

    /// Gives each record to `on_record`, while the budget lasts.
    #[inline]
    fn handle_each(&mut self, mut run: RecordRun<Self::In>, budget: &mut usize) -> Result<(), Error> {
        let run = run.first(*budget);
        *budget -= run.len();
        for (time, record) in run {
            self.on_record(time, record)?;
            if self.should_yield() {
                *budget = 0;
                break;
            }
        }
        Ok(())
    }

    /// Whether an observer is waiting, who would otherwise wait for a whole step of slow callbacks.
    fn should_yield(&self) -> bool;

    /// Takes a watermark or other marker. Give the operator nothing else until `run_pending` has returned true.
    fn on_marker(&mut self, marker: Marker) -> Result<(), Error>;

    /// Makes the callbacks that the last marker made due, one for each unit of `budget`. Returns whether all are done.
    /// The budget lets backpressure and failures interrupt a burst of timers.
    fn run_pending(&mut self, _budget: &mut usize) -> Result<bool, Error> {
        Ok(true)
    }

    /// Whether the operator has sent the end of its input downstream.
    fn is_finished(&self) -> bool;

    /// The in-flight buffer, if the operator has one of its input type. Snapshots include it, and `run_pending` drains it.
    fn in_flight(&mut self) -> Option<&mut VecDeque<Element<Self::In>>> {
        None
    }

    /// For an unaligned checkpoint: moves the input that `take` gives to the in-flight buffer. With no buffer it returns
    /// false, and takes nothing.
    fn buffer_in_flight(&mut self, take: impl FnOnce() -> Vec<Element<Self::In>>) -> Result<bool, Error> {
        Ok(self.in_flight().map(|buffer| buffer.extend(take())).is_some())
    }

    /// Does a bounded amount of background work, such as expiry by TTL, forgetting keys early and compaction.
    fn maintain(&mut self) -> Result<Maintenance> {
        Ok(Maintenance::default())
    }

    fn snapshot(&mut self) -> Result<OperatorSnapshot>;

    /// Fires the processing timers that are due, within `budget`. Returns when to call again.
    fn fire_processing_timers(&mut self, _budget: usize) -> Result<Option<ProcessingTime>, Error> {
        Ok(None)
    }

    fn outputs(&mut self) -> &mut Outputs<Self::Out>;

    fn counts(&self) -> Counts;

    /// The operator's metrics, except for its counts, which the caller adds.
    fn metrics(&mut self) -> TaskMetrics;

    fn key_inspector(&mut self) -> Option<&mut dyn KeyInspector> {
        None
    }
}
