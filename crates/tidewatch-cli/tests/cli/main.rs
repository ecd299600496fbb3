//! Tests of the real binary.

mod avro_files;
mod cases;
mod crashes;
mod early;
mod estimating;
mod exports;
mod forgetting;
mod inputs;
mod keeping;
mod limits;
mod outputs;
mod proposing;
mod resuming;
mod rule_language;
mod spreadsheets;
mod stored_names;
mod support;
mod terminal;
mod undecided;
mod unstaged;
mod workbooks;
mod wrong_inputs;
