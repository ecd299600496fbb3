//! The function with keyed state and timers.

use std::cmp::Ordering;

use super::KeyedContext;
use super::hooks::{declare_state, open_and_close, timer_callbacks};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::timer::Timer;

/// What happens to pending event timers when a finite input ends.
///
/// Either way, the watermark first rises to just before the input's latest timestamp. Every timer that then
/// stays unfired, on either clock, goes to [`KeyedProcessFunction::on_unfired_timer`] and is counted in the
/// job's [`Report`](crate::Report).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EndOfInput {
    /// Fire them, as if time ran out. Timers that these set are not fired, so one that renews itself still ends.
    #[default]
    FireTimers,
    /// Leave them unfired. Choose this when a timer means "it didn't happen": the end of a log doesn't show that.
    StopClock,
}

/// The [`KeyedContext`] of a [`KeyedProcessFunction`], so that its callbacks can say `Context<Self>`.
pub type Context<'a, F> =
    KeyedContext<'a, <F as KeyedProcessFunction>::Key, <F as KeyedProcessFunction>::Out>;

/// Handles a keyed stream, with a state value and timers for each key.
///
/// All workers share the one function, so it holds settings only. A key's callbacks run on one thread and never
/// overlap. An error or a panic in any of them ends the job with an [`Error`](crate::Error) that names the
/// operator and the key.
///
/// The [crate's front page](crate) has an example.
#[allow(unused_variables)]
pub trait KeyedProcessFunction: Sized + Send + Sync + 'static {
    /// What the stream is keyed by.
    type Key: Key;
    /// The records taken in.
    type In: Data;
    /// The records of the main output.
    type Out: Send + 'static;
    /// The value kept for each key.
    type State: Data;

    /// Handles one record. `state` is `None` for a new key; leave `None` there to free it.
    fn process_element(
        &self,
        record: Self::In,
        state: &mut Option<Self::State>,
        cx: &mut Context<Self>,
    ) -> Result<()>;

    timer_callbacks!();

    /// Orders one key's records that share a timestamp, under
    /// [`process_in_time_order`](crate::KeyedStream::process_in_time_order). Equal ones stay in order of arrival.
    fn order_at_one_instant(&self, a: &Self::In, b: &Self::In) -> Ordering {
        Ordering::Equal
    }

    declare_state!();
    open_and_close!();
}
