//! What a job is asked to do, whether by the flags of `tidewatch deadline` and `silence` or by a job file.
//!
//! There is one struct for each group of options: [`SourceOptions`], [`DeadlineRule`] and [`SilenceRule`],
//! [`OutputOptions`], and [`JobOptions`] for the job as a whole. Each derives both `clap::Args` and `Deserialize`, so a
//! field is at once a flag, a job file's setting and the line in `--help`. A command is a job with one source, one rule and
//! one output, whose names are empty. Either way, [`JobOptions::lower`] gives the [`JobSpec`] that the rest of the crate
//! reads. Messages spell an option as its flag, and the command respells them for a job file.
//!
//! To add an option:
//!
//! 1. Add a field to its group's struct. Its doc comment is its help. `#[arg(skip)]` leaves out the flag, and
//!    `#[serde(skip)]` the setting. `value.rs` has the parsers, such as those of a duration and a list. The flag's name must
//!    be new in all the groups. With `deserialize_with`, add `#[serde(default)]`, or the setting is required.
//! 2. If it can't go with some other option, refuse that in `check.rs`. If it is a path, list it in
//!    [`JobOptions::resolve_paths`].
//! 3. If it may not change between runs, record it in `Identity::of` in `resume/identity.rs`, and only when it is given, so
//!    that stored fingerprints stay the same. If it may change, list it in `agree_on`, so that a cluster's processes agree.
//! 4. Read the field where it takes effect, and describe it in `docs/reference/command/monitors.md` and `docs/reference/command/jobs.md`.
//!
//! Fields are in the order in which a message lists a table's settings. `display_order` moves one in `--help`.
//!
//! May import: `calendar`, `error`, `event`, `expression`, `outcome`.

pub(crate) mod check;
mod compound;
mod condition;
mod deadline;
pub(crate) mod field_text;
mod job;
mod limit;
mod listen;
mod output;
mod rule;
mod silence;
mod source;
mod sql_spelling;
mod table;
mod trigger;
mod value;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use compound::Compound;
pub use condition::Condition;
pub use deadline::DeadlineRule;
pub use job::{ClusterError, JobOptions};
pub use limit::Limit;
pub use output::{GroupOptions, OutputFormat, OutputOptions, Style};
pub use rule::{Rule, RuleOptions};
pub use silence::SilenceRule;
pub use source::SourceOptions;
pub(crate) use table::table_url;
use tidewatch::Peers;
pub use trigger::Trigger;
pub use value::read_secret;

/// The description of a job: its rules, the sources that they read, and how it runs.
#[derive(Clone, Debug, Default)]
pub struct JobSpec {
    /// The sources.
    pub sources: Vec<SourceOptions>,
    /// The rules: first those of `deadline`, then those of `silence`.
    pub rules: Vec<RuleOptions>,
    /// The instant up to which the input is complete, or `now`. Kafka is then read only to its current end.
    pub until: Option<String>,
    /// The number of worker threads. The default is the cores, or fewer for a small input.
    pub workers: Option<usize>,
    /// The memory budget. The default is half of what the machine or the container has.
    pub memory_bytes: Option<usize>,
    /// The checkpoint settings, if the job takes checkpoints.
    pub state: Option<StateSpec>,
    /// The files that the job writes, which a followed folder must not read.
    pub output_files: Vec<PathBuf>,
    /// The operator ids of its outputs. Checkpoints record them, so that `check` can tell that one has gone.
    pub output_ids: Vec<String>,
    /// Distinguishes this job's consumer group from that of another job with the same rules. The group reveals a lost
    /// state, so this must not change when the job moves to another folder or its servers to other addresses.
    pub purpose: String,
}

impl JobSpec {
    /// The indexes of the rules whose completions start cases of this one.
    pub(crate) fn rules_before(&self, rule_index: usize) -> Vec<usize> {
        let names = self.rules[rule_index].rule.after();
        (0..self.rules.len()).filter(|&index| names.contains(&&*self.rules[index].name)).collect()
    }

    /// The same, and the rules before those, each once. It includes the rule itself only if they form a circle.
    pub(crate) fn all_rules_before(&self, rule_index: usize) -> Vec<usize> {
        let (mut found, mut unvisited) = (Vec::new(), self.rules_before(rule_index));
        while let Some(index) = unvisited.pop() {
            if !found.contains(&index) {
                found.push(index);
                unvisited.extend(self.rules_before(index));
            }
        }
        found
    }

    /// Whether a rule reads a live source. Its finite sources are then its history.
    pub(crate) fn is_live_rule(&self, rule_index: usize) -> bool {
        self.sources.iter().any(|source| source.is_live() && self.rules[rule_index].rule.reads(&source.name))
    }

    pub(crate) fn peers(&self) -> Option<&Peers> {
        self.state.as_ref()?.peers.as_ref()
    }

    /// Whether this process is in a cluster and is not its leader, process 0.
    pub(crate) fn is_follower(&self) -> bool {
        self.peers().is_some_and(|peers| peers.index() > 0)
    }
}

/// Where a job keeps its checkpoints, and how it restores from them.
#[derive(Clone, Debug)]
pub struct StateSpec {
    /// The folder, or `s3://BUCKET/FOLDER`. If it has a checkpoint, the job resumes from there.
    pub folder: PathBuf,
    /// Whether the user named no folder. The default one is removed when the job has finished.
    pub is_default: bool,
    /// The processes that run the job together, and share the folder.
    pub peers: Option<Peers>,
    /// The checkpoint interval.
    pub every: Duration,
    /// A savepoint to start from, if the folder has no checkpoint.
    pub savepoint: Option<PathBuf>,
    /// Whether the output may have gone further than the savepoint, so that lines will repeat.
    pub may_repeat: bool,
    /// Whether the state of rules, sources and outputs that the job no longer has may be dropped.
    pub may_drop: bool,
    /// The kind of a command's output, such as "a file". The job resumes only with the same kind.
    pub output_kind: Option<&'static str>,
}
