//! Tests of the real binary.

mod cases;
mod inputs;
mod outputs;
mod readme;
mod support;
mod terminal;
