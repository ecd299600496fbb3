//! Adapts the broadcast functions to ordinary ones, and gives their operators a way to take broadcast records.

use std::cmp::Ordering;
use std::ops::Range;

use super::BroadcastReceiver;
use crate::api::function::hooks::{declare_state, open_and_close, timer_callbacks};
use crate::api::function::{
    BroadcastContext, BroadcastProcessFunction, CallbackTime, Context, EndOfInput, KeyedBroadcastContext,
    KeyedBroadcastProcessFunction, KeyedProcessFunction, ProcessContext, ProcessFunction,
};
use crate::error::{Error, Result, guarded};
use crate::operator::{KeyedOperator, UnkeyedOperator};
use crate::time::EventTime;
use crate::time::timer::Timer;

pub(crate) struct BroadcastAdapter<F>(pub(crate) F);

impl<F: BroadcastProcessFunction> ProcessFunction for BroadcastAdapter<F> {
    type In = F::In;
    type Out = F::Out;

    #[inline]
    fn process_element(&self, record: F::In, cx: &mut ProcessContext<F::Out>) -> Result<()> {
        self.0.process_element(record, cx)
    }

    open_and_close!(of 0);
}

impl<F: BroadcastProcessFunction> BroadcastReceiver for UnkeyedOperator<BroadcastAdapter<F>> {
    type Broadcast = F::Broadcast;

    fn watermark(&self) -> EventTime {
        self.watermark
    }

    fn on_broadcast(
        &mut self,
        record: F::Broadcast,
        when: CallbackTime,
        _: &[Range<usize>],
    ) -> Result<(), Error> {
        let mut cx = BroadcastContext { env: &mut self.env, when };
        guarded(|| self.function.0.process_broadcast_element(record, &mut cx))?;
        Ok(self.env.check()?)
    }
}

pub(crate) struct KeyedBroadcastAdapter<F>(pub(crate) F);

impl<F: KeyedBroadcastProcessFunction> KeyedProcessFunction for KeyedBroadcastAdapter<F> {
    type Key = F::Key;
    type In = F::In;
    type Out = F::Out;
    type State = F::State;

    #[inline]
    fn process_element(
        &self,
        record: F::In,
        state: &mut Option<F::State>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        self.0.process_element(record, state, cx)
    }

    fn order_at_one_instant(&self, a: &F::In, b: &F::In) -> Ordering {
        self.0.order_at_one_instant(a, b)
    }

    timer_callbacks!(of 0);
    declare_state!(of 0);
    open_and_close!(of 0);
}

impl<F: KeyedBroadcastProcessFunction> BroadcastReceiver for KeyedOperator<KeyedBroadcastAdapter<F>> {
    type Broadcast = F::Broadcast;

    fn watermark(&self) -> EventTime {
        self.watermark
    }

    fn on_broadcast(
        &mut self,
        record: F::Broadcast,
        when: CallbackTime,
        visited: &[Range<usize>],
    ) -> Result<(), Error> {
        let Self { function, env, keys, .. } = self;
        let mut cx = KeyedBroadcastContext { env, when, keys, visited };
        let result = guarded(|| function.0.process_broadcast_element(record, &mut cx));
        // An error in `for_each_key` is recorded in the store with its key, so report that one first.
        keys.collections.end_callback()?;
        result.and(env.check().map_err(Error::from))
    }
}
