//! The `deadline` and `silence` monitors behind the `tidewatch` command, written on the public API of [`tidewatch`].
//!
//! [`Monitor::new`] checks the [`Options`], [`Monitor::survey`] checks them against the input, and
//! [`Surveyed::run`] gives each [`Line`] to the caller's sinks. [`check`] and [`forecast()`] only look.

// Each module imports only those above it.
mod clock_stop;
mod error;
mod progress;
mod text;

mod condition;
mod event;
mod time;

mod outcome;

mod options;

mod selection;

mod format;

mod extract;
mod input;

mod survey;
mod watch;

mod identity;

mod feed;
mod resume;
mod rule;
mod summary;

mod source;

mod finite;
mod live;

mod job;

mod monitor;

mod forecast;

pub use clock_stop::{ClockStop, StopReason};
pub use condition::Condition;
pub use error::Error;
pub use forecast::{Forecast, forecast};
pub use job::{Streams, Surveyed};
pub use live::{Sample, WATCHING, check};
pub use monitor::Monitor;
pub use options::{DeadlineRule, Options, Rule, RuleOptions, SilenceRule, SourceOptions, State, Trigger};
pub use outcome::{Decision, Line, Outcome, Position, Rejection};
pub use progress::{Pass, Progress};
pub use rule::Terms;
pub use summary::{InputSummary, Summary, Tally};
pub use time::{UtcText, parse_duration};
