//! The functions for two connected streams.

use super::hooks::{declare_state, open_and_close, order_at_one_instant, timer_callbacks};
use super::{EndOfInput, KeyedContext, ProcessContext};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::time::timer::Timer;

/// Handles the records of two [connected](crate::Stream::connect) streams, with no key and so no state or timers.
#[allow(unused_variables)]
pub trait CoProcessFunction: Sized + Send + Sync + 'static {
    /// The records of the first input.
    type In1: Send + 'static;
    /// The records of the second input.
    type In2: Send + 'static;
    /// The records of the main output.
    type Out: Send + 'static;

    /// Handles a record of the first input.
    fn process_element1(&self, record: Self::In1, cx: &mut ProcessContext<Self::Out>) -> Result<()>;

    /// Handles a record of the second input.
    fn process_element2(&self, record: Self::In2, cx: &mut ProcessContext<Self::Out>) -> Result<()>;

    open_and_close!();
}

/// Handles two [connected](crate::KeyedStream::connect) streams with one type of key, whose state and timers they share.
///
/// In all else it is a [`KeyedProcessFunction`](super::KeyedProcessFunction). The slower input sets the watermark.
#[allow(unused_variables)]
pub trait KeyedCoProcessFunction: Sized + Send + Sync + 'static {
    /// What both streams are keyed by.
    type Key: Key;
    /// The records of the first input.
    type In1: Data;
    /// The records of the second input.
    type In2: Data;
    /// The records of the main output.
    type Out: Send + 'static;
    /// The value kept for each key.
    type State: Data;

    /// Handles a record of the first input.
    fn process_element1(
        &self,
        record: Self::In1,
        state: &mut Option<Self::State>,
        cx: &mut KeyedContext<Self::Key, Self::Out>,
    ) -> Result<()>;

    /// Handles a record of the second input.
    fn process_element2(
        &self,
        record: Self::In2,
        state: &mut Option<Self::State>,
        cx: &mut KeyedContext<Self::Key, Self::Out>,
    ) -> Result<()>;

    timer_callbacks!();
    order_at_one_instant!(order_at_one_instant1, In1);
    order_at_one_instant!(order_at_one_instant2, In2);
    declare_state!();
    open_and_close!();
}
