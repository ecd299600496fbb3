//! Tests of the monitors on random input.

mod against_model;
mod clocks;
mod clocks_model;
mod fuzz;
mod model;
