//! A monitor's steps before it runs: check the options, find the inputs, open the state, and prescan or connect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tidewatch::checkpoint::{Checkpoints, SavedState};
use tidewatch::{Notifier, Peers};
use xxhash_rust::xxh3::xxh3_64;

use super::dataflow::rule_id;
use super::job::Prepared;
use crate::error::{Error, Result};
use crate::expected::{self, ListFile};
use crate::input::{self, InputFile, Progress};
use crate::outcome::Outcome;
use crate::resume::{StoredJob, default_folder, identity};
use crate::source::{Sources, finite_source_id};
use crate::spec::{JobSpec, SourceOptions, StateSpec};
use crate::watch::Watch;

/// Raise it with any change to the text of a line. A crashed job finds the lines that it has written by their text.
const LINE_VERSION: u32 = 1;

/// Each watch with its files. A live source has none.
type Inputs = Vec<(Watch, Vec<InputFile>)>;

/// A monitor whose options are valid and whose files exist. Nothing has been read yet.
pub struct Monitor {
    pub(super) options: JobSpec,
    pub(super) inputs: Inputs,
    lists: Vec<ListFile>,
    checkpoints: Option<Checkpoints>,
    pub(super) stored: StoredJob,
    notices: Vec<String>,
    has_page: bool,
}

impl JobSpec {
    /// Whether the job goes on until it is stopped, and so needs a [`StateSpec`].
    pub fn is_endless(&self) -> bool {
        self.until.is_none() && self.is_live()
    }

    /// Whether any of its sources is live.
    pub fn is_live(&self) -> bool {
        self.sources.iter().any(SourceOptions::is_live)
    }

    /// Rewords a follower's mismatch with the state. Process 0 has just accepted that state, so it is this process that
    /// differs, and the usual advice to start afresh would not help.
    fn as_peer(&self, error: Error) -> Error {
        match error {
            Error::StateMismatch { cause, .. } if self.is_follower() => Error::Usage(format!(
                "this process must have the options and inputs of process 0. Here, {cause}"
            )),
            error => error,
        }
    }

    /// The folder under `home` that has, or will have, the state of a command that writes to `output`. It is the same for as
    /// long as the inputs, the key and the time are, and is found again when the conditions of a stopped job are edited.
    ///
    /// Two clusters may have topics of one name, so their brokers count too, as does a table's server, and the address that is listened on.
    ///
    /// # Errors
    /// If the options are wrong, or several stopped jobs differ from this one only in their conditions.
    pub fn default_folder(
        &self,
        home: &Path,
        output: &str,
        is_from_savepoint: bool,
        notify: &Notifier,
    ) -> Result<PathBuf> {
        let addresses =
            self.sources.iter().filter(|source| source.is_kafka()).flat_map(|source| &source.inputs);
        let brokers = addresses.filter_map(|it| it.to_str()?.strip_prefix("kafka://")?.split('/').next());
        let tables = self.sources.iter().filter_map(|source| Some(source.followed_table()?.to_string()));
        let listened_on = self.sources.iter().filter_map(SourceOptions::listen_address).map(str::to_owned);
        let brokers = brokers.flat_map(|list| list.split(',')).map(str::to_owned);
        let brokers = Vec::from_iter(BTreeSet::from_iter(brokers.chain(tables).chain(listened_on)));
        let [watch] = &Watch::all_of(self)?[..] else {
            return Err(Error::Usage("a job with several rules or sources must name its state".to_owned()));
        };
        default_folder(home, watch, &format!("{output}\0{}", brokers.join(",")), !is_from_savepoint, notify)
    }
}

impl Monitor {
    /// Checks the options, finds the inputs, and opens and locks the state.
    pub fn new(mut options: JobSpec) -> Result<Self> {
        let reads_stdin = options.sources.iter().any(SourceOptions::reads_stdin);
        if reads_stdin && options.peers().is_some() {
            return Err(Error::usage("a cluster can't read standard input, which its processes don't share"));
        }
        let ((mut inputs, lists), mut notices) = (find_inputs(&options)?, Vec::new());
        let watches = inputs.iter().map(|(watch, _)| watch);
        let peers = options.peers().map(|peers| watches.fold(peers.clone(), identity::agree_on));
        let checkpoints = options.state.as_ref().map(|state| open_state(state, peers)).transpose()?;
        let resumed = checkpoints.as_ref().filter(|checkpoints| checkpoints.is_resuming());
        // A cluster's first process has taken a checkpoint before any other starts.
        let is_joining = options.is_follower() && !resumed.is_some_and(Checkpoints::is_finished);
        notices.extend(options.state.as_ref().and_then(|state| opening_notice(state, resumed)));
        let earlier = resumed.map(StoredJob::read).transpose()?;
        let was_read = is_among(resumed.map(Checkpoints::ended_sources).unwrap_or_default());
        let is_read = |watch: &Watch| earlier.as_ref().is_some_and(|it| it.is_read_history(watch, &was_read));
        input::add_tables(&mut inputs, &options, resumed.is_some(), !options.is_follower(), is_read)?;
        let stored =
            StoredJob::reconcile(earlier, was_read, &mut inputs, options.state.as_ref(), &mut notices);
        let mut stored = stored.map_err(|error| options.as_peer(error))?;
        // Process 0 has reported what has changed, and refuses a process that differs from it.
        notices.retain(|_| !is_joining);
        // A job from a savepoint may run beside the one that it was taken from, so it needs a consumer group of its
        // own.
        if resumed.is_some_and(Checkpoints::is_from_savepoint) && !options.is_follower() {
            stored.forget_first_run(&mut inputs);
        }
        options.purpose = stored.purpose.get_or_insert(options.purpose).clone();
        stored.outputs.clone_from(&options.output_ids);
        Ok(Self { options, inputs, lists, checkpoints, stored, notices, has_page: false })
    }

    /// Says that the job will serve a page, which shows the records that it holds. `--keep` then bounds those too.
    pub fn expect_page(&mut self) {
        self.has_page = true;
    }

    /// Whether the file at `path` is one of the inputs, under whatever name.
    pub fn reads(&self, path: &Path) -> bool {
        let is_followed = |input: &PathBuf| {
            path.is_file() && input.is_file() && same_file::is_same_file(input, path).unwrap_or(false)
        };
        self.inputs.iter().any(|(watch, files)| {
            files.iter().any(|file| file.is_file(path))
                || watch.source.inputs.iter().chain(watch.rule.rule.files()).any(is_followed)
        })
    }

    /// Whether it goes on from a checkpoint that knows this sink, and so has output there already.
    pub fn has_written_to(&self, sink: &str) -> bool {
        self.checkpoints.as_ref().is_some_and(|checkpoints| checkpoints.has_sink(sink))
    }

    /// The optional columns of a CSV sink: those `wanted` when it is new, and afterwards those that it began with.
    pub fn optional_columns(&mut self, sink: &str, wanted: &[&str]) -> Vec<String> {
        let is_new = !self.has_written_to(sink);
        let columns = self.stored.optional_columns.entry(sink.to_owned()).or_default();
        if is_new {
            *columns = wanted.iter().map(|&name| name.to_owned()).collect();
        }
        columns.clone()
    }

    /// For [`FileSink::unstaged`](tidewatch::connector::FileSink::unstaged): what the lines depend on, of all that may
    /// change between two runs. `None` for live input, whose lines are not a fixed set. Checkpoints store this text.
    pub fn line_settings(&self) -> Option<String> {
        let describe = |(watch, files): &(Watch, Vec<InputFile>)| {
            // A reject's line has the name of its file.
            let names = Vec::from_iter(files.iter().map(|file| &*file.name));
            let names = match &names[..] {
                [first, _, _, ..] => {
                    format!("{first} and others ({:016x})", xxh3_64(names.join("\0").as_bytes()))
                }
                few => few.join(" and "),
            };
            format!("{} on {names}", identity::changeable_settings(watch))
        };
        let inputs = Vec::from_iter(self.inputs.iter().map(describe)).join("; ");
        (!self.options.is_live()).then(|| format!("{inputs} (output format {LINE_VERSION})"))
    }

    /// Whether it goes on from a savepoint, and so may be given a new output.
    pub fn is_from_savepoint(&self) -> bool {
        self.checkpoints.as_ref().is_some_and(Checkpoints::is_from_savepoint)
    }

    /// What the user should know about resuming, such as that `--within` has changed.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Prescans finite inputs, or connects to live ones and samples their records. Options that don't fit the input are
    /// refused here, before any output. It waits for a source that can't be reached, and sends `notify` a notice of
    /// that.
    pub fn prepare(self, progress: &Arc<Progress>, notify: &Notifier) -> Result<Prepared> {
        let Self { options, mut inputs, lists, mut checkpoints, mut stored, has_page, .. } = self;
        let is_unobserved = options.state.is_none() && !has_page && !options.is_live();
        let sources = Sources::prescan(&mut inputs, &options, is_unobserved, &mut stored, progress);
        let mut sources = sources.map_err(|error| options.as_peer(error))?;
        if options.is_live() {
            let has_completed = |watch: &Watch| {
                let counts = checkpoints.as_ref().and_then(|it| it.counts(&rule_id(&watch.rule)));
                let ends = [Outcome::Completed, Outcome::CompletedLate];
                counts.is_some_and(|counts| ends.iter().any(|end| counts.counters.contains_key(end.name())))
            };
            let watches = Vec::from_iter(inputs.into_iter().map(|input| input.0));
            sources.connect(&watches, &options, &mut stored, checkpoints.as_ref(), has_completed, notify)?;
            lists
                .into_iter()
                .filter(|_| options.is_endless())
                .try_for_each(|list| list.follow(notify.clone()))?;
        }
        checkpoints.iter_mut().try_for_each(|checkpoints| checkpoints.attach(&stored))?;
        Ok(Prepared { options, kept_names: sources.kept_names(), inputs: sources, checkpoints })
    }
}

/// Tests whether a watch's finite source has one of these operator ids.
fn is_among(source_ids: Vec<String>) -> impl Fn(&Watch) -> bool {
    move |watch| source_ids.contains(&finite_source_id(watch))
}

/// Checks the options, lists each watch's files, and reads the lists of expected keys.
fn find_inputs(options: &JobSpec) -> Result<(Inputs, Vec<ListFile>)> {
    let (watches, state) = (Watch::all_of(options)?, options.state.as_ref().map(|state| &*state.folder));
    let lists = expected::load(&watches)?;
    let with_files = |watch: Watch| {
        let files = if watch.source.is_live() {
            Ok(Vec::new())
        } else {
            input::find(&watch.source.inputs, &watch.source.sheets, state)
        };
        let files = files.or_else(|error| if watch.may_be_gone(state) { Ok(Vec::new()) } else { Err(error) });
        files.map_err(|error| watch.place(error)).map(|files| (watch, files))
    };
    Ok((watches.into_iter().map(with_files).collect::<Result<_>>()?, lists))
}

/// Compares the options with the job's state, as a run would, and returns what that would say of the changes. `None` if there is no
/// state yet. It locks and writes nothing, so the job may be running.
///
/// # Errors
/// If a run would refuse the state, or the state can't be read.
pub fn check_state(options: &JobSpec) -> Result<Option<Vec<String>>> {
    let Some(state) = options.state.as_ref().filter(|state| SavedState::exists_at(&state.folder)) else {
        return Ok(None);
    };
    let (earlier, mut notices) = (StoredJob::peek(&state.folder)?, Vec::new());
    let (mut inputs, _) = find_inputs(options)?;
    let was_read = is_among(SavedState::ended_sources_in(&state.folder)?);
    input::add_tables(&mut inputs, options, true, false, |watch| earlier.is_read_history(watch, &was_read))?;
    let stored = StoredJob::reconcile(Some(earlier), was_read, &mut inputs, Some(state), &mut notices)?;
    match stored.outputs.iter().find(|id| !options.output_ids.contains(id)) {
        Some(gone) => Err(Error::Usage(format!(
            "the state has the {gone}, and the job no longer does. Put it back, or give --drop-unclaimed"
        ))),
        None => Ok(Some(notices)),
    }
}

fn opening_notice(state: &StateSpec, resumed: Option<&Checkpoints>) -> Option<String> {
    let folder = state.folder.display();
    Some(match resumed {
        Some(it) if it.is_finished() => {
            "This job has already finished. Only lines that it had not yet written follow.".to_owned()
        }
        Some(it) if it.is_from_savepoint() => "Starting from the savepoint.".to_owned(),
        Some(_) if state.is_default => {
            format!("Resuming from the last checkpoint in {folder}. Remove that to start afresh.")
        }
        Some(_) => "Resuming from the last checkpoint.".to_owned(),
        None if state.is_default => {
            format!("Starting a new job, with no open cases. Its state is kept in {folder}.")
        }
        None => return None,
    })
}

fn open_state(state: &StateSpec, peers: Option<Peers>) -> Result<Checkpoints, Error> {
    let mut checkpoints = match peers {
        Some(peers) => Checkpoints::open_in_cluster(&state.folder, peers)?.every(state.every),
        None => Checkpoints::open(&state.folder)?.every(state.every),
    };
    if let Some(savepoint) = &state.savepoint {
        checkpoints = checkpoints.starting_from(savepoint)?;
    }
    if state.may_drop {
        checkpoints = checkpoints.dropping_unclaimed_state();
    }
    Ok(if state.may_repeat { checkpoints.repeating_output() } else { checkpoints })
}
