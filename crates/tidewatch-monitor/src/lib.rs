//! The `deadline` and `silence` monitors behind the `tidewatch` command, written on the public API of [`tidewatch`].
//!
//! A record is decoded into events, a rule turns each key's events into decisions, and those leave as [`Line`]s.
//! [`Monitor::new`] checks the [`JobSpec`], [`Monitor::prepare`] checks it against the input, and [`Prepared::run`] gives
//! the lines to the caller's sinks. [`check`], [`profile()`] and [`forecast()`] read a sample, and write nothing.
//!
//! This crate serves the command. Its API is not stable; the command's options and output are.

// Each module imports only those above it.
mod calendar;
mod error;
mod event;
mod expression;
mod outcome;

mod spec;
mod watch;

mod input;

mod decode;

mod expected;
mod infer;
mod prescan;
mod resume;
mod rule;
mod summary;

mod source;

mod cases;
mod run;

pub use calendar::{CronPattern, WeeklyHours};
pub use cases::{CaseFilter, CaseList, CasePage, CaseQuery, CaseRow, RuleCases};
pub use decode::RecordCounts;
pub use error::Error;
pub use event::RecordJson;
pub use infer::{Candidate, FieldProfile, Profile, Proposal, RuleKind, profile};
pub use input::{Pass, Progress};
pub use outcome::{Decision, Details, Line, Outcome, Position, Rejection};
pub use prescan::{ClockStop, StopReason};
pub use rule::{CaseStatus, RuleGlossary};
pub use run::{Forecast, Monitor, Prepared, RuleProfile, Streams, check_state, forecast};
pub use source::{SourceCheck, check};
pub use spec::{
    ClusterError, Condition, DeadlineRule, GroupOptions, JobOptions, JobSpec, Limit, OutputFormat,
    OutputOptions, Rule, RuleOptions, SilenceRule, SourceOptions, StateSpec, Style, Trigger, read_secret,
};
pub use summary::{Completions, InputSummary, Summary};
pub use tidewatch_formats::time::{UtcText, parse_duration};

/// Compiles the programs on the manual's page about connectors, since this crate depends on all that they use.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/library/connectors.md")]
struct Manual;
