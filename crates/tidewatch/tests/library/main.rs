//! Tests of the library through its public API.

mod building;
mod checkpoints;
mod evolution;
mod failures;
mod flow_control;
mod state_size;
mod streams;
mod support;
mod time_order;
mod timers;
mod watermarks;
