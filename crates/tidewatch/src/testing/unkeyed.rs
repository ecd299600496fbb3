//! The harness for functions with no key.

use std::sync::Arc;

use super::driver::{Driver, time_and_outputs};
use crate::api::function::ProcessFunction;
use crate::error::{Error, Result};
use crate::operator::UnkeyedOperator;
use crate::time::EventTime;

/// Tests a [`ProcessFunction`]. A method fails if a callback that it makes returns an error or panics.
pub struct Harness<F: ProcessFunction> {
    driver: Driver<UnkeyedOperator<F>>,
}

impl<F: ProcessFunction> Harness<F> {
    /// Opens the function, as worker 0 of 1.
    pub fn new(function: F) -> Result<Self, Error> {
        let open = |environment| UnkeyedOperator::open(Arc::new(function), environment, &[]);
        Ok(Self { driver: Driver::open(open)? })
    }

    /// Gives the function a record.
    pub fn process(&mut self, time: EventTime, record: F::In) -> Result<(), Error> {
        self.driver.record(time, record)
    }

    time_and_outputs!();
}
