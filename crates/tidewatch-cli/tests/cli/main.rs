//! Tests of the real binary.

mod cases;
mod crashes;
mod estimating;
mod exports;
mod inputs;
mod limits;
mod outputs;
mod proposing;
mod resuming;
mod spreadsheets;
mod support;
mod terminal;
mod workbooks;
