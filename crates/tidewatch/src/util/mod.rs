//! Small tools that know nothing of streams: formatting for people, retries, secrets, a slab, background threads, and
//! the sizes that only affect speed.
//!
//! May import: no other folder.

pub(crate) mod display;
pub(crate) mod retry;
pub(crate) mod secret;
pub(crate) mod slots;
pub(crate) mod threads;
pub(crate) mod tuning;
