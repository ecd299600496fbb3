//! Runs a job from its start to its end, as Flink's JobManager and checkpoint coordinator do.
//!
//! A *run* is one call of `Job::run`. It makes *attempts*, each from the last checkpoint, until one ends the job
//! (`restarts`). An attempt checks the job against its checkpoint (`recovery`), opens the targets (`setup`), and starts
//! the workers. Its event loop (`attempt`) then drives the [`Coordinator`], which ends an epoch when the `scheduler`
//! says so, collects the workers' acknowledgements, completes the checkpoint, and queues its output to be committed.
//!
//! May import: `observe`, `worker`, `commit`, `checkpoint`, `api`, `state`, `time`, `codec`, `util`.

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
