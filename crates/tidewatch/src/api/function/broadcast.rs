//! The functions with a broadcast input, and the contexts of broadcast records.

use std::ops::Range;

use super::hooks::{declare_state, open_and_close, order_at_one_instant, timer_callbacks};
use super::{CallbackTime, EndOfInput, Environment, KeyedBackend, KeyedContext, ProcessContext};
use crate::api::handle::WritesBroadcast;
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::time::timer::{Timer, TimerKind};

/// Handles a stream with no key, under the rules that a [broadcast](crate::Stream::broadcast) input keeps in
/// [`BroadcastState`](crate::BroadcastState).
#[allow(unused_variables)]
pub trait BroadcastProcessFunction: Sized + Send + Sync + 'static {
    /// The records of the ordinary input.
    type In: Send + 'static;
    /// The records of the broadcast input.
    type Broadcast: Data + Clone;
    /// The records of the main output.
    type Out: Send + 'static;

    /// Handles an ordinary record. It can read the broadcast state.
    fn process_element(&self, record: Self::In, cx: &mut ProcessContext<Self::Out>) -> Result<()>;

    /// Handles a broadcast record. Every worker does, so what this outputs comes out once for each worker.
    fn process_broadcast_element(
        &self,
        record: Self::Broadcast,
        cx: &mut BroadcastContext<Self::Out>,
    ) -> Result<()>;

    declare_state!();
    open_and_close!();
}

/// A [`KeyedProcessFunction`](super::KeyedProcessFunction) with a second, [broadcast](crate::Stream::broadcast) input,
/// which keeps [`BroadcastState`](crate::BroadcastState) and can visit every key.
#[allow(unused_variables)]
pub trait KeyedBroadcastProcessFunction: Sized + Send + Sync + 'static {
    /// What the ordinary input is keyed by.
    type Key: Key;
    /// The records of the ordinary input.
    type In: Data;
    /// The records of the broadcast input.
    type Broadcast: Data + Clone;
    /// The records of the main output.
    type Out: Send + 'static;
    /// The value kept for each key.
    type State: Data;

    /// Handles a keyed record. It can read the broadcast state, and so can the timers.
    fn process_element(
        &self,
        record: Self::In,
        state: &mut Option<Self::State>,
        cx: &mut KeyedContext<Self::Key, Self::Out>,
    ) -> Result<()>;

    /// Handles a broadcast record. Every worker does, so what this outputs comes out once for each worker, unless it is
    /// written in [`for_each_key`](KeyedBroadcastContext::for_each_key).
    fn process_broadcast_element(
        &self,
        record: Self::Broadcast,
        cx: &mut KeyedBroadcastContext<Self::Key, Self::State, Self::Out>,
    ) -> Result<()>;

    timer_callbacks!();
    order_at_one_instant!(order_at_one_instant, In);
    declare_state!();
    open_and_close!();
}

/// The context of a broadcast record in a [`BroadcastProcessFunction`] whose main output is `T`.
pub struct BroadcastContext<'a, T> {
    pub(crate) env: &'a mut Environment<T>,
    pub(crate) when: CallbackTime,
}

impl<'a, T> WritesBroadcast<'a> for BroadcastContext<'a, T> {}

/// The context of a broadcast record in a [`KeyedBroadcastProcessFunction`] with keys `K`, state `S` and output `T`.
pub struct KeyedBroadcastContext<'a, K, S, T> {
    pub(crate) env: &'a mut Environment<T>,
    pub(crate) when: CallbackTime,
    pub(crate) keys: &'a mut KeyedBackend<K, S>,
    /// Key groups that `for_each_key` skips, because another worker visited them for this record before a restore.
    pub(crate) visited: &'a [Range<usize>],
}

impl<'a, K, S, T> WritesBroadcast<'a> for KeyedBroadcastContext<'a, K, S, T> {}

impl<K: Key, S: Data, T> KeyedBroadcastContext<'_, K, S, T> {
    /// Calls `visit` for each of this worker's keys that has any state or timer, in memory or on disk, so that over all
    /// workers each key is visited once. It can change the key's state and timers, and write outputs.
    ///
    /// The worker does nothing else meanwhile, and the outputs wait in memory until the callback returns.
    ///
    /// # Errors
    /// With the first error of `visit` or of the disk. The callback then fails, even if it ignores that.
    pub fn for_each_key(
        &mut self,
        mut visit: impl FnMut(&mut Option<S>, &mut KeyedContext<K, T>) -> Result<()>,
    ) -> Result<()> {
        let is_unvisited = |group| self.visited.iter().all(|groups| !groups.contains(&group));
        // Skip keys that have only expired state, so that the result doesn't depend on when cleanup ran.
        let mut visit = |state: &mut Option<S>, cx: &mut KeyedContext<K, T>| {
            let has_timer = TimerKind::OF_FUNCTIONS.iter().any(|&kind| cx.timers.earliest_ms(kind).is_some());
            let is_live = state.is_some() || has_timer || cx.collections.has_live_item()?;
            if is_live { visit(state, cx) } else { Ok(()) }
        };
        let walked =
            self.keys.walk(is_unvisited, |keys, slot| keys.call(self.env, slot, self.when, &mut visit));
        walked.map_err(|error| {
            let message = error.to_string();
            self.keys.collections.fail(error.into());
            message.into()
        })
    }
}
