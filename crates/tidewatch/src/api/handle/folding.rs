//! State that folds what is added to it into one value.

use super::{HasState, StateHandle, States, ValueState, copyable};
use crate::codec::Data;
use crate::error::Result;
use crate::state::collection::{Codec, Ttl};

/// Folds records into an accumulator, for a window or an [`AggregatingState`].
pub trait AggregateFunction: Send + Sync + 'static {
    /// The type of the input records.
    type In;
    /// The partial result, which is stored in place of the records.
    type Accumulator: 'static;
    /// The type of the result.
    type Out;

    /// Makes an empty accumulator.
    fn create_accumulator(&self) -> Self::Accumulator;

    /// Adds one record to `accumulator`.
    fn add(&self, record: &Self::In, accumulator: &mut Self::Accumulator);

    /// Computes the result of the records in `accumulator`.
    fn get_result(&self, accumulator: &Self::Accumulator) -> Self::Out;

    /// Merges `later` into `accumulator`. Only session windows call it, when a record joins two sessions.
    fn merge(&self, accumulator: &mut Self::Accumulator, later: Self::Accumulator);
}

/// For each key, all the values added so far reduced to one. It is used as [`ValueState`] is.
pub struct ReducingState<T> {
    value: ValueState<T>,
    reduce: fn(T, T) -> T,
}

copyable!(ReducingState<T>);

impl<T: 'static> ReducingState<T> {
    /// A handle to the state with this name. `reduce` is given the value so far and the new one.
    pub const fn new(name: &'static str, reduce: fn(T, T) -> T) -> Self
    where
        T: Data,
    {
        Self::with_codec(name, reduce, Codec::serde())
    }

    /// A handle whose value is stored by a codec of your own.
    pub const fn with_codec(name: &'static str, reduce: fn(T, T) -> T, codec: Codec<T>) -> Self {
        Self { value: ValueState::with_codec(name, codec), reduce }
    }

    /// Gives the value a time to live. Each `add` renews it.
    #[must_use]
    pub const fn with_ttl(mut self, ttl: Ttl) -> Self {
        self.value = self.value.with_ttl(ttl);
        self
    }

    /// Reduces `value` into the stored value.
    pub fn add<'a>(&self, cx: &impl HasState<'a>, value: T) -> Result<()> {
        match self.value.get(cx)? {
            Some(so_far) => self.value.set(cx, &(self.reduce)(so_far, value)),
            None => self.value.set(cx, &value),
        }
    }

    /// The result so far; `None` if nothing has been added.
    pub fn get<'a>(&self, cx: &impl HasState<'a>) -> Result<Option<T>> {
        self.value.get(cx)
    }

    /// Removes the stored value.
    pub fn clear<'a>(&self, cx: &impl HasState<'a>) -> Result<()> {
        self.value.clear(cx)
    }
}

impl<T: 'static> StateHandle for ReducingState<T> {
    fn declare_in(&self, states: &mut States) {
        self.value.declare_in(states);
    }
}

/// For each key, the accumulator of all the records added so far. It is used as [`ValueState`] is.
pub struct AggregatingState<A: AggregateFunction> {
    accumulator: ValueState<A::Accumulator>,
    function: A,
}

impl<A: AggregateFunction> AggregatingState<A> {
    /// A handle to the state with this name, which `function` aggregates.
    pub const fn new(name: &'static str, function: A) -> Self
    where
        A::Accumulator: Data,
    {
        Self::with_codec(name, function, Codec::serde())
    }

    /// A handle whose accumulator is stored by a codec of your own.
    pub const fn with_codec(name: &'static str, function: A, codec: Codec<A::Accumulator>) -> Self {
        Self { accumulator: ValueState::with_codec(name, codec), function }
    }

    /// Gives the accumulator a time to live. Each `add` renews it.
    #[must_use]
    pub const fn with_ttl(mut self, ttl: Ttl) -> Self {
        self.accumulator = self.accumulator.with_ttl(ttl);
        self
    }

    /// Adds a record to the accumulator.
    pub fn add<'a>(&self, cx: &impl HasState<'a>, record: &A::In) -> Result<()> {
        let mut accumulator = self.accumulator.get(cx)?.unwrap_or_else(|| self.function.create_accumulator());
        self.function.add(record, &mut accumulator);
        self.accumulator.set(cx, &accumulator)
    }

    /// The result so far; `None` if nothing has been added.
    pub fn get<'a>(&self, cx: &impl HasState<'a>) -> Result<Option<A::Out>> {
        Ok(self.accumulator.get(cx)?.map(|accumulator| self.function.get_result(&accumulator)))
    }

    /// Removes the accumulator.
    pub fn clear<'a>(&self, cx: &impl HasState<'a>) -> Result<()> {
        self.accumulator.clear(cx)
    }
}

impl<A: AggregateFunction> StateHandle for AggregatingState<A> {
    fn declare_in(&self, states: &mut States) {
        self.accumulator.declare_in(states);
    }
}
