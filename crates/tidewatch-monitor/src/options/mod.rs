//! What a monitor is asked to do. Each setting is named after the option of the `tidewatch` command that sets it, and
//! messages use those names.

mod compound;
mod condition;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use compound::Compound;
pub use condition::Condition;
use tidewatch::Peers;

use crate::outcome::Outcome;

/// Rules over sources: one of each for a command, and any number for a job file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where the records come from. They are all finite, or all live.
    pub sources: Vec<SourceOptions>,
    /// What to watch for.
    pub rules: Vec<RuleOptions>,
    /// The instant up to which the input is complete, or `now`. Kafka is then read only to its current end.
    pub until: Option<String>,
    /// Worker threads. The default is the cores, or fewer for a small input.
    pub workers: Option<usize>,
    /// The memory budget. The default is half of what the machine or the container has.
    pub memory_bytes: Option<usize>,
    /// Where checkpoints go, if any are taken.
    pub state: Option<State>,
    /// The files that are written, which a followed folder must not read.
    pub output_files: Vec<PathBuf>,
    /// Tells this job's consumer group from that of another with the same rules. The group shows that a state has been lost,
    /// so this must not change when the job moves to another folder or its servers to other addresses.
    pub purpose: String,
}

impl Options {
    pub(crate) fn peers(&self) -> Option<&Peers> {
        self.state.as_ref()?.peers.as_ref()
    }

    /// Whether this process goes by what a cluster's first has settled.
    pub(crate) fn is_follower(&self) -> bool {
        self.peers().is_some_and(|peers| peers.index() > 0)
    }
}

/// Inputs whose records have the same fields.
#[derive(Clone, Debug, Default)]
pub struct SourceOptions {
    /// What rules and checkpoints know it by. Empty for a command's.
    pub name: String,
    /// Files and folders, `-` for standard input, or `kafka://HOST:PORT/TOPIC`.
    pub inputs: Vec<PathBuf>,
    /// The field that holds the key.
    pub key: Option<String>,
    /// The field that holds the event time. Live, the default is the message's timestamp, or else its arrival.
    pub time: Option<String>,
    /// A regular expression whose groups are the fields of a text log.
    pub pattern: Option<String>,
    /// The zone of times with no offset. The default is UTC.
    pub time_zone: Option<String>,
    /// How times are spelled, in `strftime` form.
    pub time_format: Option<String>,
    /// The year in which times that have none begin. The default comes from each file's date.
    pub year: Option<u16>,
    /// The encoding of text that has no byte-order mark. The default is UTF-8.
    pub encoding: Option<String>,
    /// The sheets to read in each workbook. The default is the one that has the fields.
    pub sheets: Vec<String>,
    /// The fields that go with an outcome. The default is all.
    pub keep: Option<Vec<String>>,
    /// Whether files are read on as they grow, and standard input as it comes.
    pub follow: bool,
    /// How far out of order live records may be. The default is 5 seconds.
    pub max_delay: Option<Duration>,
    /// How long time waits after the source was unreachable. The default is 30 seconds.
    pub grace: Option<Duration>,
    /// How long deadlines wait for a partition that has stalled or lags. The default is an hour.
    pub max_stall: Option<Duration>,
    /// Keeps time from running on while the source is quiet.
    pub no_quiet: bool,
    /// Where a first run starts in Kafka: `earliest`, `latest` or a time.
    pub from: Option<String>,
    /// The consumer group that shows the lag. The default is made from the job's options.
    pub group: Option<String>,
    /// A properties file for the Kafka client.
    pub kafka_config: Option<PathBuf>,
    /// Whether the job may resume although Kafka has deleted messages that it had not read, or a followed file has gone.
    pub skip_lost: bool,
}

impl SourceOptions {
    pub(crate) fn max_delay(&self) -> Duration {
        self.max_delay.unwrap_or(Duration::from_secs(5))
    }

    pub(crate) fn is_kafka(&self) -> bool {
        self.inputs.iter().any(|input| input.to_string_lossy().starts_with("kafka://"))
    }

    /// Whether it is Kafka or followed.
    pub fn is_live(&self) -> bool {
        self.follow || self.is_kafka()
    }
}

/// One rule.
#[derive(Clone, Debug)]
pub struct RuleOptions {
    /// What its lines and checkpoints know it by. Empty for a command's.
    pub name: String,
    /// What to watch for.
    pub rule: Rule,
    /// The field that holds the key, in place of each source's.
    pub key: Option<String>,
    /// The outcomes to write. The default is all but those about the input.
    pub only: Option<Vec<Outcome>>,
}

impl RuleOptions {
    /// Whether lines of this outcome are written.
    pub fn writes(&self, outcome: Outcome) -> bool {
        self.rule.outcomes().contains(&outcome) && outcome.passes(self.only.as_deref())
    }
}

impl From<Rule> for RuleOptions {
    fn from(rule: Rule) -> Self {
        Self { name: String::new(), rule, key: None, only: None }
    }
}

/// The settings for checkpoints.
#[derive(Clone, Debug)]
pub struct State {
    /// The folder, or `s3://BUCKET/FOLDER`. If it has a checkpoint, the monitor goes on from there.
    pub folder: PathBuf,
    /// Whether the folder was picked for the user, who gave none. It is then removed when the job has finished.
    pub is_default: bool,
    /// The processes that run the job together, and share the folder.
    pub peers: Option<Peers>,
    /// How often a checkpoint is taken.
    pub every: Duration,
    /// A savepoint to start from, if the folder has no checkpoint.
    pub savepoint: Option<PathBuf>,
    /// Whether the output may have gone further than the savepoint, so that lines will repeat.
    pub may_repeat: bool,
    /// Whether the state of rules, sources and outputs that the job no longer has may be dropped.
    pub may_drop: bool,
    /// What kind of thing the output is, such as "a file". A monitor resumes only with the same kind.
    pub output_kind: Option<&'static str>,
}

/// The two monitors.
#[derive(Clone, Debug)]
pub enum Rule {
    /// Cases that start, and must end in time.
    Deadline(Box<DeadlineRule>),
    /// Keys that must keep sending.
    Silence(SilenceRule),
}

impl Rule {
    /// The outcomes that it can give.
    pub fn outcomes(&self) -> &'static [Outcome] {
        match self {
            Self::Deadline(rule) if rule.per_case => Outcome::OF_CASES,
            Self::Deadline(_) => Outcome::OF_DEADLINE,
            Self::Silence(_) => Outcome::OF_SILENCE,
        }
    }

    /// Whether any of its lines can have `after_cancel`.
    pub fn has_cancel(&self) -> bool {
        matches!(self, Self::Deadline(rule) if rule.cancel.is_given())
    }

    /// `silence` doesn't, since a stop is what it looks for.
    pub(crate) fn waits_for_stalls(&self) -> bool {
        matches!(self, Self::Deadline(_))
    }

    pub(crate) fn name(&self) -> &'static str {
        if matches!(self, Self::Deadline(_)) { "deadline" } else { "silence" }
    }

    pub(crate) fn is_per_case(&self) -> bool {
        matches!(self, Self::Deadline(rule) if rule.per_case)
    }

    pub(crate) fn within(&self) -> Option<Duration> {
        match self {
            Self::Deadline(rule) => rule.within,
            Self::Silence(rule) => Some(rule.within),
        }
    }

    pub(crate) fn reads(&self, source: &str) -> bool {
        match self {
            Self::Deadline(rule) => {
                [&rule.start, &rule.end, &rule.cancel].iter().any(|it| it.applies_to(source))
            }
            Self::Silence(rule) => rule.source.as_ref().is_none_or(|name| name == source),
        }
    }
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
    /// How long a closed case is known. The default is to the end of a finite input; live, it is 7 days or twice the limit.
    pub remember: Option<Duration>,
    /// Whether a start after a closed case opens a new one.
    pub repeat: bool,
    /// Whether each case gets one line, which says how it stood when the input ended.
    pub per_case: bool,
}

/// Which records are one kind of event. With no part at all, none are.
#[derive(Clone, Debug, Default)]
pub struct Trigger {
    /// The source that they are in. The default is every source.
    pub source: Option<String>,
    /// Without it, every record whose `time` field is not empty or, without that too, every record of the source.
    pub condition: Option<Condition>,
    /// The event's own time field, in place of [`SourceOptions::time`].
    pub time: Option<String>,
}

impl Trigger {
    pub(crate) fn is_given(&self) -> bool {
        self.source.is_some() || self.condition.is_some() || self.time.is_some()
    }

    pub(crate) fn applies_to(&self, source: &str) -> bool {
        self.is_given() && self.source.as_ref().is_none_or(|name| name == source)
    }
}

/// The settings of `tidewatch silence`.
#[derive(Clone, Debug)]
pub struct SilenceRule {
    /// The source to watch. The default is every source.
    pub source: Option<String>,
    /// The records that count as a sign of life. The default is all.
    pub condition: Option<Condition>,
    /// The longest gap that is not reported.
    pub within: Duration,
    /// How long a silent key is known. The default is until it recovers.
    pub remember: Option<Duration>,
}
