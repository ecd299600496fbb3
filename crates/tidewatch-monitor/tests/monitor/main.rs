//! Tests of the monitors on random input.

mod against_model;
mod fuzz;
mod model;
