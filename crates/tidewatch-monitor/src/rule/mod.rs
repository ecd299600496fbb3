//! The two rules, as keyed functions that run in time order.

mod deadline;
mod silence;

pub(crate) use deadline::Deadline;
pub(crate) use silence::Silence;
