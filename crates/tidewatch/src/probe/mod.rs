//! What a running function leaves for another thread to see. It costs a job that nobody observes nothing.

mod notes;
mod pulse;

pub use notes::Note;
pub(crate) use notes::{Notebook, Topic};
pub(crate) use pulse::Pulse;
