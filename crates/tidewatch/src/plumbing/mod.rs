//! Tools and sizes that know nothing of streams.

pub(crate) mod retry;
pub(crate) mod slots;
pub(crate) mod threads;
pub(crate) mod tuning;
