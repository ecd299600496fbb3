//! Timer methods for the contexts that have no timers. They can't be called, and exist so that the compiler's error
//! says what to do.

use super::{BroadcastContext, JoinContext, KeyedBroadcastContext, ProcessContext, WindowContext};
use crate::time::TimerTime;
use crate::time::timer::TimerName;

/// No type implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no timers: a timer belongs to a key of a keyed function",
    label = "this callback can't set a timer",
    note = "call `key_by` on the stream, and set the timer in a `KeyedProcessFunction` or in `on_record`",
    note = "for a broadcast record, set each key's timer in `cx.for_each_key`"
)]
pub trait HasTimers {}

macro_rules! no_timers {
    ($($context:ident<$($parameter:ident),*>),*) => {$(
        #[doc(hidden)]
        impl<$($parameter),*> $context<'_, $($parameter),*> {
            pub fn set_timer(&mut self, _: TimerName, _: impl Into<TimerTime>) where Self: HasTimers {}

            pub fn register_timer(&mut self, _: impl Into<TimerTime>) where Self: HasTimers {}
        }
    )*};
}

no_timers!(ProcessContext<T>, BroadcastContext<T>, KeyedBroadcastContext<K, S, T>, WindowContext<K, T>, JoinContext<K, T>);
