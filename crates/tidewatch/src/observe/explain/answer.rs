//! The result of `explain`.

use serde::{Deserialize, Serialize};

use crate::metrics::Note;
use crate::metrics::view::{HeldView, KeyView, TimerView};
use crate::time::ProcessingTime;
use crate::util::display::on_one_line;

/// What a job has for one key, and what that waits for. `Display` gives it as lines of text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The key, as it was asked for.
    pub key: String,
    /// The short answer.
    pub answer: Reason,
    /// One for each operator that has anything for the key.
    pub findings: Vec<Finding>,
    /// What else is wrong with the job, or could make the answer out of date.
    pub troubles: Vec<Reason>,
    /// This key's entries among the job's sampled timeouts and other outcomes.
    pub timeouts: Vec<Note>,
    /// How many records the job's operators have rejected.
    pub rejected: u64,
    /// Whether several operators have rejected records, so that `rejected` may count one record more than once.
    #[serde(default)]
    pub several_have_rejected: bool,
    /// A few rejected records, this key's first. They show whether a key or a time is being misread.
    pub rejects: Vec<Note>,
    /// If the key is unknown: some keys that the job has, or has had.
    pub other_keys: Vec<String>,
    /// If the key was read from a checkpoint: its number, and when it was taken.
    pub checkpoint: Option<(u64, Option<ProcessingTime>)>,
}

/// What one operator has for the key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The operator's id.
    pub operator: String,
    /// The key's state, unless only records are held for it.
    pub stored: Option<KeyView>,
    /// What the state means, by the [glossary](crate::observe::Glossary).
    pub meaning: Option<String>,
    /// The key's earliest timers.
    pub timers: Vec<Wait<TimerView>>,
    /// The key's earliest records that wait to be given to the function.
    pub held: Vec<Wait<HeldView>>,
    /// The most urgent reason among the timers and records or, with neither, why nothing is waited for.
    pub answer: Reason,
}

/// A timer or a record that waits, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wait<T> {
    /// The timer or the record.
    pub what: T,
    /// The timer or the record in words.
    pub label: String,
    /// Why it still waits.
    pub reason: Reason,
}

/// A cause, and a sentence that says it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reason {
    /// The cause.
    pub why: Why,
    /// The cause in words. It may quote keys and errors.
    pub sentence: String,
}

/// The causes that `explain` tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Why {
    /// The timer's time has not come.
    NotDue,
    /// The timer's time has come, but the delay that is allowed for out-of-order records has not passed.
    WithinDelay,
    /// The timer is due, and nothing holds it up.
    AboutToFire,
    /// The timer has fired, or been moved, since the checkpoint that shows it.
    Fired,
    /// The timer is set for over a year from now.
    FarOff,
    /// A partition has more to read.
    PartitionBehind,
    /// A partition can't be reached.
    PartitionUnreachable,
    /// A partition was unreachable, and time waits for its producers.
    PartitionInGrace,
    /// A partition has been silent for longer than its recent rate makes plausible.
    PartitionStalled,
    /// A partition is sending, with timestamps behind the others'.
    PartitionLagging,
    /// A partition has never sent a record.
    PartitionNeverSent,
    /// A partition whose time only records can move has stopped sending.
    PartitionSilent,
    /// A sink, or an asynchronous function, takes no more.
    SinkBlocking,
    /// A callback, or a source's read, has not returned.
    CallbackRunning,
    /// A worker is saving or compacting its state.
    WorkerBusy,
    /// Earlier timers and records are due first.
    EarlierTimers,
    /// One key has much of a busy function's records, so more workers would not help.
    HotKey,
    /// A timer keeps setting itself again, for a key that has no more records.
    EndlessTimer,
    /// The job is connecting, or reading its checkpoint.
    Starting,
    /// The job is restarting after an error.
    Restarting,
    /// The job has stopped, finished or failed, or is frozen.
    NotRunning,
    /// The key has state, and no timer.
    NoTimer,
    /// The function has finished with the key.
    Closed,
    /// The job has nothing for the key.
    Unknown,
    /// Some of what the job has for the key could not be looked at.
    NotSeen,
}

impl Why {
    pub(super) fn because(self, sentence: impl Into<String>) -> Reason {
        Reason { why: self, sentence: on_one_line(sentence.into()) }
    }
}
