//! What can be said of an input without running a job on it.

mod forecast;
mod guess;
mod profile;
mod sample;
mod vocabulary;

pub use forecast::{Forecast, forecast};
pub use guess::{Guess, Monitoring};
pub use profile::{FieldProfile, Profile, profile};
