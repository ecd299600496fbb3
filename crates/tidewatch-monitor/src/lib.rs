//! The `deadline` and `silence` monitors behind the `tidewatch` command, written on the public API of [`tidewatch`].
//!
//! [`Monitor::new`] checks the [`Options`], [`Monitor::survey`] checks them against the input, and
//! [`Surveyed::run`] gives each [`Line`] to the caller's sinks. [`check`], [`profile()`] and [`forecast()`] only look.
//!
//! This crate serves the command. Its API is not stable; the command's options and output are.

// Each module imports only those in the groups above its own.
mod clock_stop;
mod duration_bucket;
mod error;
mod event;
mod progress;

mod outcome;

mod options;

mod selection;

mod extract;
mod input;

mod survey;
mod watch;

mod feed;
mod resume;
mod rule;
mod summary;

mod finite;
mod live;

mod run;

mod look;

pub use clock_stop::{ClockStop, StopReason};
pub use error::Error;
pub use live::{Sample, check};
pub use look::{FieldProfile, Forecast, Guess, Monitoring, Profile, forecast, profile};
pub use options::{
    Condition, DeadlineRule, Options, Rule, RuleOptions, SilenceRule, SourceOptions, State, Trigger,
};
pub use outcome::{Decision, Line, Outcome, Position, Rejection};
pub use progress::{Pass, Progress};
pub use rule::Terms;
pub use run::{Monitor, Streams, Surveyed};
pub use summary::{Completions, InputSummary, Summary, Tally};
pub use tidewatch_formats::time::{UtcText, parse_duration};
