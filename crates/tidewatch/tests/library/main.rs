//! Tests of the library through its public API.

mod building;
mod failures;
mod flink_timers;
mod flow_control;
mod streams;
mod support;
mod time_order;
mod timers;
mod watermarks;
