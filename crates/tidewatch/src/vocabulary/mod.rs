//! The types that every other layer speaks in. Each module here is also at the crate's root, as in `crate::time`.

// Each module imports only those in the groups above its own.
pub(crate) mod error;
pub(crate) mod words;

pub(crate) mod time;

pub(crate) mod clock;
pub(crate) mod codec;
pub(crate) mod report;
pub(crate) mod worker;

pub(crate) mod key;

pub(crate) mod element;
