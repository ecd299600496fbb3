//! What users implement and call: functions and their contexts (`function`), typed state handles (`handle`),
//! typed queries (`query`), and sources and sinks (`connector`).
//!
//! A function holds only settings, and all workers share it. Whatever changes is passed to each callback: the key's
//! state, and a context for time, timers and outputs. Nothing here decides when a callback runs; `operator` does.
//!
//! May import: `metrics`, `state`, `time`, `codec`, `util`.

pub(crate) mod handle;
pub(crate) mod query;

pub(crate) mod function;

pub mod connector;
