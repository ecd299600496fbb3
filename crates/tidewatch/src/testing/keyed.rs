//! The harness for keyed functions.

use std::sync::Arc;

use super::driver::{Driver, ONLY_WORKER, time_and_outputs};
use crate::api::function::{CallbackTime, KeyedProcessFunction};
use crate::api::handle::StateScope;
use crate::codec::{self, RoundTrips};
use crate::error::{Error, Result};
use crate::key::KeyHasher;
use crate::operator::{KeyedOperator, KeyedOptions, RecordOrder, RestoreContext};
use crate::state::storage::{Files, StoreContext};
use crate::state::store::KeyState;
use crate::time::EventTime;
use crate::time::element::Keyed;
use crate::time::timer::Timer;
use crate::util::tuning::Tuning;

/// Tests a [`KeyedProcessFunction`]. A method fails if a callback that it makes returns an error or panics.
pub struct KeyedHarness<F: KeyedProcessFunction> {
    driver: Driver<KeyedOperator<F>>,
    round_trips: RoundTrips,
}

impl<F: KeyedProcessFunction> KeyedHarness<F> {
    /// Opens the function as [`process`](crate::KeyedStream::process) would, as worker 0 of 1.
    pub fn new(function: F) -> Result<Self, Error> {
        Self::open(function, RecordOrder::Arrival)
    }

    /// Opens the function as [`process_in_time_order`](crate::KeyedStream::process_in_time_order) would.
    pub fn in_time_order(function: F) -> Result<Self, Error> {
        Self::open(function, RecordOrder::Time)
    }

    fn open(function: F, order: RecordOrder) -> Result<Self, Error> {
        // With no limit on memory, every key stays where a test can look at it.
        let (files, tuning) = (Arc::new(Files::temporary()), Tuning::for_share(usize::MAX));
        let storage = StoreContext { files, tuning, memory_bytes: usize::MAX };
        let restore = RestoreContext { worker: ONLY_WORKER, storage, parts: &[], may_drop: false };
        let open = |env| KeyedOperator::open(Arc::new(function), KeyedOptions::new(order), env, restore);
        Ok(Self { driver: Driver::open(open)?, round_trips: RoundTrips::default() })
    }

    /// Gives the operator a record. In time order, the function gets it when the watermark reaches it.
    pub fn process(&mut self, key: F::Key, time: EventTime, record: F::In) -> Result<(), Error> {
        self.round_trips.check("a record", &record)?;
        let keyed = Keyed { hash: KeyHasher::default().hash(&key)?, key, record };
        self.driver.record(time, codec::decode(&codec::encode(&keyed)?)?)
    }

    time_and_outputs!();

    /// The key's state value.
    pub fn state(&self, key: &F::Key) -> Option<&F::State> {
        self.held_for(key)?.value.as_ref()
    }

    /// Lends a key's state to its handles, as at the last watermark: `harness.with_state(key, |it| LIST.len(it))`.
    /// What it changes stays changed.
    pub fn with_state<T>(
        &mut self,
        key: F::Key,
        access: impl FnOnce(&StateScope) -> Result<T>,
    ) -> Result<T, Error> {
        let (watermark, mut result) = (self.driver.operator.watermark, None);
        let KeyedOperator { env, keys, .. } = &mut self.driver.operator;
        let slot = keys.store.acquire(KeyHasher::default().hash(&key)?, key)?;
        keys.call(env, slot, CallbackTime::of_timer(watermark, watermark), |_, cx| {
            access(&StateScope::new(cx.collections, None)).map(|value| result = Some(value))
        })?;
        result.ok_or_else(|| Error::new("the state could not be reached"))
    }

    /// The key's pending timers: event timers first, and the earliest first.
    pub fn timers(&self, key: &F::Key) -> Vec<Timer> {
        self.held_for(key).map(|state| state.timers.of_functions()).unwrap_or_default()
    }

    /// How many keys have any state or timer. Zero shows that a function leaks nothing.
    pub fn key_count(&self) -> usize {
        self.driver.operator.keys.store.key_count()
    }

    /// How many timers are pending, on both clocks.
    pub fn timer_count(&self) -> usize {
        self.driver.operator.keys.store.hot_keys().map(|state| state.timers.of_functions().len()).sum()
    }

    fn held_for(&self, key: &F::Key) -> Option<&KeyState<F::Key, F::State>> {
        self.driver.operator.keys.store.get_hot(KeyHasher::default().hash(key).ok()?, key)
    }
}
