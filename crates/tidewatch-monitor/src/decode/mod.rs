//! Bytes to events.

mod classify;
mod counts;
mod extractor;
mod key;
pub(crate) mod live;
mod salvage;

pub(crate) use classify::{Finding, RejectedEnd};
pub(crate) use counts::Disposition;
pub use counts::RecordCounts;
pub(crate) use extractor::{Extractor, Record};
pub(crate) use key::is_scientific;
