//! The coordinator.

mod attempt;
mod budget;
mod epochs;
mod estimate;
mod failover;
mod recovery;
mod restarts;
mod run;
mod scheduler;
mod settings;
mod setup;
mod stop;

pub(crate) use attempt::{ControlEvent, Followers, attempt_alone, finish_alone, lead};
pub(crate) use epochs::{Coordinator, tell_sources};
pub use estimate::Estimate;
pub(crate) use recovery::to_go_on_from;
pub use restarts::Restarts;
pub(crate) use run::{POLL, Run, run};
pub(crate) use settings::{Settings, random_id};
pub(crate) use setup::{ProcessSetup, prepare};
pub use stop::Stop;
