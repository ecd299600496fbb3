//! Adapts a function of two inputs to a function of one, whose records are of either type.

use std::cmp::Ordering;

use crate::api::function::hooks::{declare_state, open_and_close, timer_callbacks};
use crate::api::function::{
    CoProcessFunction, Context, EndOfInput, KeyedCoProcessFunction, KeyedContext, KeyedProcessFunction,
    LateOutput, ProcessContext, ProcessFunction,
};
use crate::error::Result;
use crate::time::element::Either;
use crate::time::timer::Timer;

pub(crate) struct CoAdapter<F>(pub(crate) F);

impl<F: CoProcessFunction> ProcessFunction for CoAdapter<F> {
    type In = Either<F::In1, F::In2>;
    type Out = F::Out;

    #[inline]
    fn process_element(&self, record: Self::In, cx: &mut ProcessContext<F::Out>) -> Result<()> {
        match record {
            Either::First(record) => self.0.process_element1(record, cx),
            Either::Second(record) => self.0.process_element2(record, cx),
        }
    }

    open_and_close!(of 0);
}

pub(crate) struct KeyedCoAdapter<F: KeyedCoProcessFunction> {
    pub(crate) function: F,
    pub(crate) late_outputs: LateOutputs<F::In1, F::In2>,
}

impl<F: KeyedCoProcessFunction> KeyedProcessFunction for KeyedCoAdapter<F> {
    type Key = F::Key;
    type In = Either<F::In1, F::In2>;
    type Out = F::Out;
    type State = F::State;

    #[inline]
    fn process_element(
        &self,
        record: Self::In,
        state: &mut Option<F::State>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        match if cx.is_late() { divert(record, &self.late_outputs, cx) } else { Some(record) } {
            Some(Either::First(record)) => self.function.process_element1(record, state, cx),
            Some(Either::Second(record)) => self.function.process_element2(record, state, cx),
            None => Ok(()),
        }
    }

    /// The first input goes first at a tie: which input arrives first is a race, and a replay must not depend on it.
    fn order_at_one_instant(&self, a: &Self::In, b: &Self::In) -> Ordering {
        match (a, b) {
            (Either::First(a), Either::First(b)) => self.function.order_at_one_instant1(a, b),
            (Either::Second(a), Either::Second(b)) => self.function.order_at_one_instant2(a, b),
            (Either::First(_), Either::Second(_)) => Ordering::Less,
            (Either::Second(_), Either::First(_)) => Ordering::Greater,
        }
    }

    timer_callbacks!(of function);
    declare_state!(of function);
    open_and_close!(of function);
}

/// The side outputs for the late records of the first and the second input.
pub(super) type LateOutputs<A, B> = (LateOutput<A>, LateOutput<B>);

/// Sends a late record to its input's side output, or gives it back if there is none.
pub(super) fn divert<A: Send + 'static, B: Send + 'static, K, T>(
    record: Either<A, B>,
    outputs: &LateOutputs<A, B>,
    cx: &mut KeyedContext<K, T>,
) -> Option<Either<A, B>> {
    match (record, outputs) {
        (Either::First(record), (Some(side), _)) => cx.output(side, record),
        (Either::Second(record), (_, Some(side))) => cx.output(side, record),
        (record, _) => return Some(record),
    }
    None
}
