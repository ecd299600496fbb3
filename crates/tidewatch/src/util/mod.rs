//! Small tools that know nothing of streams. Imports only `error`.

pub(crate) mod display;
pub(crate) mod retry;
pub(crate) mod secret;
pub(crate) mod slots;
pub(crate) mod threads;
pub(crate) mod tuning;
