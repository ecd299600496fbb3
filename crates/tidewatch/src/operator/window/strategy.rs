//! How a window stores its records: all of them, a reduced record or an accumulator.

use std::marker::PhantomData;

use crate::api::function::{ProcessWindowFunction, Window, WindowContext};
use crate::api::handle::{AggregateFunction, ListState, StateScope, States};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::state::collection::CollectionStore;
use crate::time::TimeDomain;

/// Adds records to a window, and gives the window function its input when the window fires.
pub(crate) trait WindowStrategy<T>: Send + Sync + 'static {
    /// The partial result, which is stored with the window's bounds. Anything large goes in the window's state instead.
    type Partial: Data;
    /// The type of the items that the window function is given.
    type Item;

    fn declare_state(&self, _states: &mut States) {}

    fn empty(&self) -> Self::Partial;

    /// Adds a record to the window with this id. Only [`EveryRecord`] touches the store.
    fn add(&self, partial: &mut Self::Partial, record: &T, store: &CollectionStore, id: i64) -> Result<()>;

    /// Merges the partial results of two sessions. The caller merges their window state.
    fn merge(&self, partial: &mut Self::Partial, later: Self::Partial);

    fn items(&self, partial: &Self::Partial, state: &StateScope) -> Result<impl Iterator<Item = Self::Item>>;
}

pub(crate) struct EveryRecord<T>(ListState<T>);

impl<T: Data> EveryRecord<T> {
    pub(crate) fn new() -> Self {
        Self(ListState::new("window records"))
    }
}

impl<T: Data> WindowStrategy<T> for EveryRecord<T> {
    type Partial = ();
    type Item = T;

    fn declare_state(&self, states: &mut States) {
        states.declare(&self.0);
    }

    fn empty(&self) {}

    fn add(&self, (): &mut (), record: &T, store: &CollectionStore, window: i64) -> Result<()> {
        self.0.push(&StateScope::new(store, Some(window)), record)
    }

    fn merge(&self, (): &mut (), (): ()) {}

    fn items(&self, (): &(), state: &StateScope) -> Result<impl Iterator<Item = T>> {
        self.0.iter(state)
    }
}

pub(crate) struct Reduced<R>(pub(crate) R);

impl<T: Data + Clone, R: Fn(T, T) -> T + Send + Sync + 'static> WindowStrategy<T> for Reduced<R> {
    /// The tuple lets the record itself be an `Option`.
    type Partial = Option<(T,)>;
    type Item = T;

    fn empty(&self) -> Self::Partial {
        None
    }

    #[inline]
    fn add(&self, partial: &mut Self::Partial, record: &T, _: &CollectionStore, _: i64) -> Result<()> {
        self.merge(partial, Some((record.clone(),)));
        Ok(())
    }

    #[inline]
    fn merge(&self, partial: &mut Self::Partial, later: Self::Partial) {
        *partial = partial.take().into_iter().chain(later).reduce(|(a,), (b,)| ((self.0)(a, b),));
    }

    fn items(&self, partial: &Self::Partial, _: &StateScope) -> Result<impl Iterator<Item = T>> {
        Ok(partial.iter().map(|(result,)| result.clone()))
    }
}

pub(crate) struct Aggregated<A>(pub(crate) A);

impl<A: AggregateFunction<Accumulator: Data>> WindowStrategy<A::In> for Aggregated<A> {
    type Partial = A::Accumulator;
    type Item = A::Out;

    fn empty(&self) -> Self::Partial {
        self.0.create_accumulator()
    }

    #[inline]
    fn add(&self, partial: &mut Self::Partial, record: &A::In, _: &CollectionStore, _: i64) -> Result<()> {
        self.0.add(record, partial);
        Ok(())
    }

    fn merge(&self, partial: &mut Self::Partial, later: Self::Partial) {
        self.0.merge(partial, later);
    }

    fn items(&self, partial: &Self::Partial, _: &StateScope) -> Result<impl Iterator<Item = A::Out>> {
        Ok(std::iter::once(self.0.get_result(partial)))
    }
}

/// The window function of a bare `reduce` or `aggregate`, which outputs the window's result.
pub(crate) struct EmitResult<K, T, Time>(pub(crate) PhantomData<fn(K, T) -> Time>);

impl<K: Key, T: Send + 'static, Time: TimeDomain> ProcessWindowFunction for EmitResult<K, T, Time> {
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
