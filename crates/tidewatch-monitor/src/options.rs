//! What a monitor is asked to do.

use std::path::PathBuf;
use std::time::Duration;

use crate::condition::Condition;
use crate::outcome::Outcome;

/// A monitor's settings. Each is named after the option of the `tidewatch` command that sets it, and messages use
/// those names.
#[derive(Clone, Debug)]
pub struct Options {
    /// Files, folders, or `-` for standard input.
    pub inputs: Vec<PathBuf>,
    /// What to watch for.
    pub rule: Rule,
    /// The field that holds the key. Without it, all records have the key `""`.
    pub key: Option<String>,
    /// The field that holds the event time.
    pub time: Option<String>,
    /// The instant up to which the input is complete, or `now`.
    pub until: Option<String>,
    /// A regular expression whose groups are the fields of a text log.
    pub pattern: Option<String>,
    /// The zone of times with no offset. The default is UTC.
    pub time_zone: Option<String>,
    /// How times are spelled, in `strftime` form.
    pub time_format: Option<String>,
    /// The encoding of text that has no byte-order mark. The default is UTF-8.
    pub encoding: Option<String>,
    /// The fields that go with an outcome. The default is all.
    pub keep: Option<Vec<String>>,
    /// Worker threads. The default is the cores, or fewer for a small input.
    pub workers: Option<usize>,
    /// The outcomes to write. The default is all.
    pub only: Option<Vec<Outcome>>,
    /// The memory budget. The default is half of what the machine or the container has.
    pub memory_bytes: Option<usize>,
    /// Where checkpoints go. The default is to take none.
    pub state: Option<State>,
}

impl Options {
    /// Options with every default.
    pub fn new(inputs: Vec<PathBuf>, rule: Rule) -> Self {
        Self {
            inputs,
            rule,
            key: None,
            time: None,
            until: None,
            pattern: None,
            time_zone: None,
            time_format: None,
            encoding: None,
            keep: None,
            workers: None,
            only: None,
            memory_bytes: None,
            state: None,
        }
    }
}

/// The settings for checkpoints.
#[derive(Clone, Debug)]
pub struct State {
    /// The folder. If it has a checkpoint, the monitor goes on from there.
    pub folder: PathBuf,
    /// How often a checkpoint is taken.
    pub every: Duration,
    /// A savepoint to start from, if the folder has no checkpoint.
    pub savepoint: Option<PathBuf>,
    /// Whether the output may have gone further than the savepoint, so that lines will repeat.
    pub may_repeat: bool,
    /// What kind of thing the output is, such as "a file". A monitor resumes only with the same kind.
    pub output_kind: &'static str,
}

/// The two monitors.
#[derive(Clone, Debug)]
pub enum Rule {
    /// Cases that start, and must end in time.
    Deadline(Box<DeadlineRule>),
    /// Keys that must keep sending.
    Silence(SilenceRule),
}

/// The settings of `tidewatch deadline`.
#[derive(Clone, Debug, Default)]
pub struct DeadlineRule {
    /// The records that open a case.
    pub start: Trigger,
    /// The records that complete it.
    pub end: Trigger,
    /// The records that call it off.
    pub cancel: Trigger,
    /// The limit.
    pub within: Option<Duration>,
    /// The field of a start record that holds its own deadline.
    pub due: Option<String>,
    /// How long a closed case is known. The default is to the end of the input.
    pub remember: Option<Duration>,
    /// Whether a start after a closed case opens a new one.
    pub repeat: bool,
}

/// Which records are one kind of event. With neither part, none are.
#[derive(Clone, Debug, Default)]
pub struct Trigger {
    /// Without it, every record whose `time` field is not empty.
    pub condition: Option<Condition>,
    /// The event's own time field, in place of [`Options::time`].
    pub time: Option<String>,
}

/// The settings of `tidewatch silence`.
#[derive(Clone, Debug)]
pub struct SilenceRule {
    /// The records that count as a sign of life. The default is all.
    pub condition: Option<Condition>,
    /// The longest gap that is not reported.
    pub within: Duration,
    /// How long a silent key is known. The default is until it recovers.
    pub remember: Option<Duration>,
}
