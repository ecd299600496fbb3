//! Tests of the library through its public API.

#[cfg(feature = "async")]
mod asynchronous;
mod broadcast;
mod building;
mod checkpoints;
mod closures;
mod cluster;
mod diagnoses;
#[cfg(feature = "async")]
mod every_state;
mod evolution;
mod explaining;
mod failures;
mod flow_control;
mod handle_evolution;
mod handles;
mod inbox;
mod layers;
mod live_producers;
mod live_time;
mod log;
mod notices;
mod observing;
mod outbox;
mod queries;
mod release;
mod replaying;
mod round_trips;
mod saved_state;
mod simulated_family;
mod state_size;
#[cfg(feature = "async")]
mod stored_format;
mod streams;
mod support;
mod time_order;
mod timers;
mod ttl;
mod two_inputs;
mod watermarks;
mod windows;
