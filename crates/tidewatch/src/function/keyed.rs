//! The function with keyed state and timers.

use super::KeyedContext;
use super::hooks::{declare_state, open_and_close, order_at_one_instant, timer_callbacks};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::timer::Timer;

/// What happens to pending event timers when a finite input ends.
///
/// Either way, the watermark first rises to just before the latest timestamp of all the inputs. Every timer that then
/// stays unfired, on either clock, goes to [`KeyedProcessFunction::on_unfired_timer`] and is counted in the
/// job's [`Report`](crate::Report).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndOfInput {
    /// Fire them, as if time ran out. Timers that these set are not fired, so one that renews itself still ends.
    #[default]
    FireTimers,
    /// Leave them unfired. Choose this when a timer means "it didn't happen": the end of a log doesn't show that.
    /// Nor does a broadcast record stamped after it, so that is left unhandled in time order, and moves no clock.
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
#[diagnostic::on_unimplemented(
    note = "`Context<Self>` is for a `KeyedProcessFunction`; in the other keyed traits write `KeyedContext<Self::Key, Self::Out>`"
)]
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

    order_at_one_instant!(order_at_one_instant, In);

    /// In time order: is shown a record shortly before it is handled, and may ask the processor for memory that it points to.
    /// It is only for speed, and some records are never shown.
    #[inline]
    fn prefetch(&self, record: &Self::In) {}

    declare_state!();
    open_and_close!();
}
