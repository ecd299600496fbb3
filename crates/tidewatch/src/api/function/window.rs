//! The functions that are given a window's records.

use serde::{Deserialize, Serialize};

use super::hooks::{declare_state, open_and_close};
use super::{CallbackTime, Environment};
use crate::api::handle::{StateScope, States};
use crate::error::Result;
use crate::key::Key;
use crate::state::collection::CollectionStore;
use crate::time::{EventTime, TimeDomain};

/// A span of time on one clock, from `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window<Time = EventTime> {
    /// The first instant in the window.
    pub start: Time,
    /// The first instant after the window.
    pub end: Time,
}

/// Handles one key's [window](crate::KeyedStream::window) when it fires.
#[allow(unused_variables)]
pub trait ProcessWindowFunction: Sized + Send + Sync + 'static {
    /// What the stream is keyed by.
    type Key: Key;
    /// The window's records or, after `reduce_and_process` or `aggregate_and_process`, the result of that step.
    type In;
    /// The records of the main output.
    type Out: Send + 'static;
    /// The clock of the windows: [`EventTime`] or [`ProcessingTime`](crate::ProcessingTime).
    type Time: TimeDomain;

    /// Handles a window that has ended, and again with all its records for each late one that is allowed in.
    ///
    /// There is at least one record. After a reduce or an aggregate there is exactly one: its result.
    fn process(
        &self,
        window: Window<Self::Time>,
        records: impl Iterator<Item = Self::In>,
        cx: &mut WindowContext<Self::Key, Self::Out>,
    ) -> Result<()>;

    /// Called when a window can fire no more. Its records and its window state are removed afterwards.
    fn clear(&self, window: Window<Self::Time>, cx: &mut WindowContext<Self::Key, Self::Out>) -> Result<()> {
        Ok(())
    }

    declare_state!();
    open_and_close!();
}

/// The key of [windows over all records](crate::Stream::window_all).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllRecords;

/// Handles a [window over all records](crate::Stream::window_all) when it fires.
///
/// It is a [`ProcessWindowFunction`] whose one key is [`AllRecords`].
#[allow(unused_variables)]
pub trait ProcessAllWindowFunction: Sized + Send + Sync + 'static {
    /// The window's records or, after `reduce_and_process` or `aggregate_and_process`, the result of that step.
    type In;
    /// The records of the main output.
    type Out: Send + 'static;
    /// The clock of the windows: [`EventTime`] or [`ProcessingTime`](crate::ProcessingTime).
    type Time: TimeDomain;

    /// As [`ProcessWindowFunction::process`].
    fn process(
        &self,
        window: Window<Self::Time>,
        records: impl Iterator<Item = Self::In>,
        cx: &mut WindowContext<AllRecords, Self::Out>,
    ) -> Result<()>;

    /// As [`ProcessWindowFunction::clear`].
    fn clear(&self, window: Window<Self::Time>, cx: &mut WindowContext<AllRecords, Self::Out>) -> Result<()> {
        Ok(())
    }

    declare_state!();
    open_and_close!();
}

#[diagnostic::do_not_recommend]
impl<F: ProcessAllWindowFunction> ProcessWindowFunction for F {
    type Key = AllRecords;
    type In = F::In;
    type Out = F::Out;
    type Time = F::Time;

    fn process(
        &self,
        window: Window<F::Time>,
        records: impl Iterator<Item = F::In>,
        cx: &mut WindowContext<AllRecords, F::Out>,
    ) -> Result<()> {
        ProcessAllWindowFunction::process(self, window, records, cx)
    }

    fn clear(&self, window: Window<F::Time>, cx: &mut WindowContext<AllRecords, F::Out>) -> Result<()> {
        ProcessAllWindowFunction::clear(self, window, cx)
    }

    fn declare_state(&self, states: &mut States) {
        ProcessAllWindowFunction::declare_state(self, states);
    }

    fn open(&self, worker: &mut super::WorkerContext) -> Result<()> {
        ProcessAllWindowFunction::open(self, worker)
    }

    fn close(&self, worker: &mut super::WorkerContext) -> Result<()> {
        ProcessAllWindowFunction::close(self, worker)
    }
}

/// The context of a window function with keys `K` and main output `T`.
///
/// Given to a state handle, it means the key's state across all its windows. Outputs are stamped with the window's last
/// instant or, by processing time, just after the watermark.
pub struct WindowContext<'a, K, T> {
    pub(crate) env: &'a mut Environment<T>,
    pub(crate) when: CallbackTime,
    pub(crate) key: &'a K,
    pub(crate) collections: &'a CollectionStore,
    pub(crate) window: i64,
}

impl<'a, K, T> WindowContext<'a, K, T> {
    /// The state of this key in this window, which is removed with the window: `FIRINGS.get(&cx.window_state())`.
    ///
    /// When sessions merge, their lists are concatenated. Any other state comes from the earliest session that has it.
    pub fn window_state(&self) -> StateScope<'a> {
        StateScope::new(self.collections, Some(self.window))
    }
}
