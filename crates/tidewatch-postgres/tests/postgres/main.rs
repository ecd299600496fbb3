//! Jobs that write to a real server.

mod connecting;
mod exactly_once;
mod failover;
mod relay;
mod rig;
mod tables;
mod values;
