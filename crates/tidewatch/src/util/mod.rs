//! Small tools that know nothing of streams: formatting for people, retries, secrets, a slab, background threads, state to
//! wait on, a flag for whether a run can be repeated, and the sizes that only affect speed.
//!
//! May import: no other folder.

pub(crate) mod display;
pub(crate) mod repeatability;
pub(crate) mod retry;
pub(crate) mod secret;
pub(crate) mod slots;
pub(crate) mod threads;
pub(crate) mod tuning;
pub(crate) mod watched;
