//! Tests of the real binary.

mod cases;
mod crashes;
mod estimating;
mod inputs;
mod outputs;
mod readme;
mod resuming;
mod support;
mod terminal;
