//! What a window keeps of its records.

use std::marker::PhantomData;

use crate::api::function::{ProcessWindowFunction, Window, WindowContext};
use crate::api::handle::{AggregateFunction, ListState, StateScope, States};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::time::TimeDomain;

pub(crate) trait Contents<T>: Send + Sync + 'static {
    /// Kept with the window's bounds. Anything large goes in the window's state.
    type Kept: Data;
    /// What the window function is given.
    type Item;

    fn declare_state(&self, _states: &mut States) {}

    fn empty(&self) -> Self::Kept;

    fn add<'a>(
        &self,
        kept: &mut Self::Kept,
        record: &T,
        state: impl FnOnce() -> StateScope<'a>,
    ) -> Result<()>;

    /// The windows' state is merged apart from this.
    fn merge(&self, kept: &mut Self::Kept, later: Self::Kept);

    fn items<'a>(
        &self,
        kept: &Self::Kept,
        state: &StateScope<'a>,
    ) -> Result<impl Iterator<Item = Self::Item>>;
}

pub(crate) struct EveryRecord<T>(ListState<T>);

impl<T: Data> EveryRecord<T> {
    pub(crate) fn new() -> Self {
        Self(ListState::new("window records"))
    }
}

impl<T: Data> Contents<T> for EveryRecord<T> {
    type Kept = ();
    type Item = T;

    fn declare_state(&self, states: &mut States) {
        states.declare(&self.0);
    }

    fn empty(&self) {}

    fn add<'a>(&self, (): &mut (), record: &T, state: impl FnOnce() -> StateScope<'a>) -> Result<()> {
        self.0.push(&state(), record)
    }

    fn merge(&self, (): &mut (), (): ()) {}

    fn items<'a>(&self, (): &(), state: &StateScope<'a>) -> Result<impl Iterator<Item = T>> {
        self.0.iter(state)
    }
}

pub(crate) struct Reduced<R>(pub(crate) R);

impl<T: Data + Clone, R: Fn(T, T) -> T + Send + Sync + 'static> Contents<T> for Reduced<R> {
    /// The tuple lets the record itself be an `Option`.
    type Kept = Option<(T,)>;
    type Item = T;

    fn empty(&self) -> Self::Kept {
        None
    }

    #[inline]
    fn add<'a>(&self, kept: &mut Self::Kept, record: &T, _: impl FnOnce() -> StateScope<'a>) -> Result<()> {
        self.merge(kept, Some((record.clone(),)));
        Ok(())
    }

    #[inline]
    fn merge(&self, kept: &mut Self::Kept, later: Self::Kept) {
        *kept = kept.take().into_iter().chain(later).reduce(|(a,), (b,)| ((self.0)(a, b),));
    }

    fn items<'a>(&self, kept: &Self::Kept, _: &StateScope<'a>) -> Result<impl Iterator<Item = T>> {
        Ok(kept.iter().map(|(result,)| result.clone()))
    }
}

pub(crate) struct Aggregated<A>(pub(crate) A);

impl<A: AggregateFunction<Accumulator: Data>> Contents<A::In> for Aggregated<A> {
    type Kept = A::Accumulator;
    type Item = A::Out;

    fn empty(&self) -> Self::Kept {
        self.0.create_accumulator()
    }

    #[inline]
    fn add<'a>(
        &self,
        kept: &mut Self::Kept,
        record: &A::In,
        _: impl FnOnce() -> StateScope<'a>,
    ) -> Result<()> {
        self.0.add(record, kept);
        Ok(())
    }

    fn merge(&self, kept: &mut Self::Kept, later: Self::Kept) {
        self.0.merge(kept, later);
    }

    fn items<'a>(&self, kept: &Self::Kept, _: &StateScope<'a>) -> Result<impl Iterator<Item = A::Out>> {
        Ok(std::iter::once(self.0.get_result(kept)))
    }
}

/// The window function of a bare `reduce` or `aggregate`.
pub(crate) struct PassOn<K, T, Time>(pub(crate) PhantomData<fn(K, T) -> Time>);

impl<K: Key, T: Send + 'static, Time: TimeDomain> ProcessWindowFunction for PassOn<K, T, Time> {
    type Key = K;
    type In = T;
    type Out = T;
    type Time = Time;

    fn process(
        &self,
        _: Window<Time>,
        results: impl Iterator<Item = T>,
        cx: &mut WindowContext<K, T>,
    ) -> Result<()> {
        results.for_each(|result| cx.collect(result));
        Ok(())
    }
}
