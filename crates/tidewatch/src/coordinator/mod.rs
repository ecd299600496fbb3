//! The coordinator.

mod attempt;
mod budget;
mod estimate;
mod recovery;
mod restarts;
mod run;
mod scheduler;
mod settings;
mod setup;
mod state_machine;
mod stop;

pub(crate) use attempt::{ControlEvent, EventQueue, Followers, attempt_alone, coordinate, finish_alone};
pub use estimate::Estimate;
pub(crate) use recovery::restore_manifest;
pub use restarts::Restarts;
pub(crate) use run::{JobRun, POLL, run};
pub(crate) use settings::{Settings, random_id};
pub(crate) use setup::{ProcessSetup, prepare};
pub(crate) use state_machine::{Coordinator, notify_sources};
pub use stop::Stop;
