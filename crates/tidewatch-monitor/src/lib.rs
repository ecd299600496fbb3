//! The `deadline` and `silence` monitors behind the `tidewatch` command, written on the public API of [`tidewatch`].
//!
//! [`Monitor::new`] checks the [`Options`], [`Monitor::prepare`] checks them against the input, and
//! [`Prepared::run`] gives each [`Line`] to the caller's sinks. [`check`], [`profile()`] and [`forecast()`] only look.
//!
//! This crate serves the command. Its API is not stable; the command's options and output are.

// Each module imports only those above it.
mod error;
mod event;
mod outcome;

mod spec;

mod selection;
mod watch;

mod decode;
mod input;

mod infer;
mod prescan;
mod resume;
mod rule;
mod summary;

mod source;

mod run;

pub use decode::RecordCounts;
pub use error::Error;
pub use infer::{FieldProfile, Profile, Proposal, RuleKind, profile};
pub use input::{Pass, Progress};
pub use outcome::{Decision, Line, Outcome, Position, Rejection};
pub use prescan::{ClockStop, StopReason};
pub use rule::RuleGlossary;
pub use run::{Forecast, Monitor, Prepared, Streams, forecast};
pub use source::{SourceCheck, check};
pub use spec::{
    ClusterError, Condition, DeadlineRule, JobOptions, Options, OutputFormat, OutputOptions, Rule,
    RuleOptions, SilenceRule, SourceOptions, State, Trigger,
};
pub use summary::{Completions, InputSummary, Summary};
pub use tidewatch_formats::time::{UtcText, parse_duration};
