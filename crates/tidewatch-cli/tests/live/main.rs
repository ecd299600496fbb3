//! Tests of live jobs: the real binary, on real servers. Those that need a server run under `services/run test`.

mod broker;
mod chaos;
mod connections;
mod following;
mod job_files;
mod kafka_input;
mod looking;
mod outputs;
mod running;
mod scenarios;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
