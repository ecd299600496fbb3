//! What a monitor attaches to its checkpoints, so that it resumes only as the same job on the same input.
//!
//! The engine restores operators by their ids, and knows nothing of options. But a changed `--key` or a replaced file
//! would make the restored state give false outcomes. So each checkpoint carries a [`StoredJob`], which the next run
//! compares with its own options and files. The field names of the stored types are part of the format.
//!
//! May import: `error`, `outcome`, `spec`, `watch`, `input`, `prescan`.

mod default_folder;
pub(crate) mod identity;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tidewatch::EventTime;
use tidewatch::checkpoint::{Checkpoints, SavedState};
use tidewatch_follow::is_hidden;
use tidewatch_formats::Revision;

pub(crate) use self::default_folder::default_folder;
use self::identity::{Conditions, Identity};
use crate::error::{Error, Result};
use crate::input::InputFile;
use crate::prescan::{Catalog, Input};
use crate::spec::StateSpec;
use crate::watch::{Watch, watch_name};

/// The version of the attachment, the sources' positions and the rules' state. Release 0.1.0 wrote version 2.
const FORMAT_VERSION: u32 = 3;

/// What a monitor attaches to each of its checkpoints.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StoredJob {
    version: u32,
    /// By the watch's name.
    watches: BTreeMap<String, StoredWatch>,
    /// The first run's purpose, which names the consumer group. That name must not depend on a process's own output.
    pub(crate) purpose: Option<String>,
    /// By output: the optional CSV columns that it began with, and so must keep.
    #[serde(default)]
    pub(crate) optional_columns: BTreeMap<String, Vec<String>>,
    /// The operator ids of the outputs. Release 0.1.0 didn't record them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) outputs: Vec<String>,
    /// What `now` means in an output's `since`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) first_start: Option<EventTime>,
    /// The names of the sources in the checkpoint that this run resumes.
    #[serde(skip)]
    known_sources: Vec<String>,
}

/// What is stored for one rule's reading of one source.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StoredWatch {
    source: String,
    identity: Identity,
    until: Option<EventTime>,
    /// Only for a finite source.
    #[serde(rename = "survey")]
    prescan: Option<StoredPrescan>,
    /// Starts from before this open no case, because their ends may not be read.
    pub(crate) opens_from: Option<EventTime>,
    /// Ends or signs of life from before this were not read: they were deleted, or lie in a gap after the rule's history.
    pub(crate) ends_kept_from: Option<EventTime>,
    /// For history: where its records end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) history_until: Option<EventTime>,
    /// For history that this run doesn't read: how many partitions an earlier run has read to their end.
    #[serde(skip)]
    pub(crate) partitions_read: Option<usize>,
    /// The first run's conditions, once they have been edited.
    first_conditions: Option<Conditions>,
    /// Whether the resumed checkpoint had other conditions.
    #[serde(skip)]
    pub(crate) is_edited: bool,
    /// Whether this run is the first with this watch.
    #[serde(skip)]
    pub(crate) is_new: bool,
}

/// What the first run's prescan found. A resumed run takes it over, so that it reads and decides alike.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPrescan {
    inputs: Vec<StoredInput>,
    pub(crate) wall_clock: EventTime,
    pub(crate) partitions: usize,
    #[serde(default)]
    revision: Revision,
}

#[derive(Serialize, Deserialize)]
struct StoredInput {
    name: String,
    full_name: String,
    size: Option<u64>,
    fingerprint: u64,
    /// The modification time, which gives the year to times that have none.
    modified: Option<EventTime>,
}

/// The attachment's version alone. It is read first, because the rest of another version may not be readable.
#[derive(Deserialize)]
struct Version {
    version: u32,
}

impl StoredJob {
    pub(crate) fn read(checkpoints: &Checkpoints) -> Result<Self> {
        Self::checked(checkpoints.attachment().ok().flatten(), || checkpoints.attachment())
    }

    /// Reads it without locking the folder, so that its job may be running.
    pub(crate) fn peek(folder: &Path) -> Result<Self> {
        Self::checked(Some(SavedState::attachment_in(folder)?), || {
            SavedState::attachment_in(folder).map(Some)
        })
    }

    pub(crate) fn in_checkpoint(saved: &SavedState) -> Result<Self> {
        Self::checked(Some(saved.attachment()?), || saved.attachment().map(Some))
    }

    /// The names of the sources that a rule reads. A command's one rule and its source have the empty name.
    pub(crate) fn sources_of(&self, rule: &str) -> impl Iterator<Item = &str> {
        let watches = self.watches.iter().filter(move |(name, it)| **name == watch_name(rule, &it.source));
        watches.map(|(_, watch)| watch.source.as_str())
    }

    fn checked(
        version: Option<Version>,
        read: impl FnOnce() -> Result<Option<Self>, tidewatch::Error>,
    ) -> Result<Self> {
        let foreign = || Error::usage("--state holds the state of another program");
        match version.ok_or_else(foreign)?.version {
            older @ ..2 => Err(Error::Usage(format!(
                "the monitors' part of the state has version {older}, which no release of Tidewatch wrote. Start afresh with another --state and --output"
            ))),
            2..=FORMAT_VERSION => read()?.ok_or_else(foreign),
            newer => {
                Err(Error::Usage(format!("the state has format {newer}, from a newer version of Tidewatch")))
            }
        }
    }

    /// Makes this run's attachment from the `earlier` run's. It refuses options that don't fit that run, and gives each
    /// watch that run's inputs, `--until` and revision. `was_read` says whether that run has read a watch's source to its end.
    pub(crate) fn reconcile(
        earlier: Option<Self>,
        was_read: impl Fn(&Watch) -> bool,
        inputs: &mut [(Watch, Vec<InputFile>)],
        state: Option<&StateSpec>,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let is_resuming = earlier.is_some();
        let Self { watches: mut earlier, purpose, optional_columns, outputs, first_start, .. } =
            earlier.unwrap_or_default();
        let known_sources: Vec<_> = earlier.values().map(|watch| watch.source.clone()).collect();
        let mut watches = BTreeMap::new();
        for (watch, files) in inputs {
            let mut identity = Identity::of(watch);
            if let Some(kind) = state.and_then(|state| state.output_kind) {
                identity.fixed.insert("the output".to_owned(), kind.to_owned());
            }
            let recorded = match earlier.remove(&watch.name()) {
                Some(recorded) => {
                    // A job that ends gives one result for its whole input, and in a cluster only process 0 may edit.
                    let peers = state.and_then(|state| state.peers.as_ref());
                    let is_read = recorded.is_read_history(watch, &was_read);
                    let may_edit = watch.is_endless()
                        && (is_read || !watch.is_history())
                        && peers.is_none_or(|peers| peers.index() == 0);
                    let checked = recorded.identity.check(&identity, watch, may_edit, notices);
                    checked.map_err(|error| watch.place(error))?;
                    if let Some(prescan) = recorded.prescan.as_ref().filter(|_| !is_read) {
                        watch.keep_to(prescan.revision)?;
                        *files = prescan.same_inputs(std::mem::take(files), notices)?;
                    }
                    watch.config.until = recorded.until;
                    let earlier_conditions = recorded.identity.conditions();
                    let is_edited = earlier_conditions != identity.conditions();
                    let first_conditions =
                        recorded.first_conditions.or(is_edited.then_some(earlier_conditions));
                    watch.first_conditions.clone_from(&first_conditions);
                    let partitions_read =
                        is_read.then(|| recorded.prescan.as_ref().map_or(0, |it| it.partitions));
                    StoredWatch { identity, first_conditions, is_edited, partitions_read, ..recorded }
                }
                None if is_resuming && (watch.name().is_empty() || earlier.contains_key("")) => {
                    let message = "--state holds the state of another job: a command's, or a job file's";
                    return Err(Error::usage(message));
                }
                None if is_resuming
                    && !watch.source.is_live()
                    && !(watch.is_history() && known_sources.contains(&watch.source.name)) =>
                {
                    let cause = "it is new since the state was made".to_owned();
                    return Err(watch.place(Error::StateMismatch { cause, undo: "Take it out" }));
                }
                None => {
                    if is_resuming {
                        notices.push(format!("{} is new, and applies from now on.", watch.name()));
                    }
                    let (source, until) = (watch.source.name.clone(), watch.config.until);
                    // A rule that is added applies from now on, so it skips the job's history.
                    let partitions_read = (is_resuming && watch.is_history()).then_some(0);
                    StoredWatch {
                        source,
                        identity,
                        until,
                        partitions_read,
                        is_new: true,
                        ..StoredWatch::default()
                    }
                }
            };
            watches.insert(watch.name(), recorded);
        }
        match earlier.keys().next().filter(|_| state.is_none_or(|state| !state.may_drop)) {
            Some(gone) => Err(Error::Usage(format!(
                "the state has the rule and source {gone}, and the job no longer does. Put them back, or give --drop-unclaimed"
            ))),
            None => Ok(Self {
                version: FORMAT_VERSION,
                watches,
                purpose,
                optional_columns,
                outputs,
                first_start,
                known_sources,
            }),
        }
    }

    /// Has the consumer group named after this run's options instead of the first run's.
    pub(crate) fn forget_first_run(&mut self, inputs: &mut [(Watch, Vec<InputFile>)]) {
        self.purpose = None;
        self.watches.values_mut().for_each(|recorded| recorded.first_conditions = None);
        inputs.iter_mut().for_each(|(watch, _)| watch.first_conditions = None);
    }

    pub(crate) fn of(&mut self, watch: &Watch) -> &mut StoredWatch {
        self.watches.entry(watch.name()).or_default()
    }

    /// Whether a job that resumes from this has no more need of a watch's input. `was_read` is as for [`Self::reconcile`].
    pub(crate) fn is_read_history(&self, watch: &Watch, was_read: impl Fn(&Watch) -> bool) -> bool {
        match self.watches.get(&watch.name()) {
            Some(recorded) => recorded.is_read_history(watch, was_read),
            None => watch.is_history() && self.watches.values().any(|it| it.source == watch.source.name),
        }
    }

    pub(crate) fn knows_source(&self, name: &str) -> bool {
        self.known_sources.iter().any(|known| known == name)
    }
}

impl StoredWatch {
    fn is_read_history(&self, watch: &Watch, was_read: impl Fn(&Watch) -> bool) -> bool {
        watch.is_history() && (self.prescan.is_none() || was_read(watch))
    }

    /// Records what a first run's prescan has found, or refuses inputs that differ from the record.
    pub(crate) fn record_inputs(
        &mut self,
        catalog: &Catalog,
        wall_clock: EventTime,
        partitions: usize,
    ) -> Result<&StoredPrescan> {
        let prescan = self.prescan.get_or_insert_with(|| {
            let stored = |(Input { file, .. }, fingerprint): (&Input, u64)| {
                let (name, modified) = (file.name.to_string(), Some(file.modified));
                StoredInput { name, full_name: file.full_name(), size: file.size, fingerprint, modified }
            };
            let inputs = catalog.inputs.iter().zip(catalog.fingerprints()).map(stored).collect();
            StoredPrescan { inputs, wall_clock, partitions, revision: Revision::Second }
        });
        let changed =
            prescan.inputs.iter().zip(catalog.fingerprints()).find(|(it, now)| it.fingerprint != *now);
        changed.map_or(Ok(prescan), |(it, _)| Err(changed_input(&it.name, "has been replaced or changed")))
    }
}

impl StoredPrescan {
    /// The inputs as the first run had them: in its order, and without the files and bytes that have been added since.
    fn same_inputs(&self, found: Vec<InputFile>, notices: &mut Vec<String>) -> Result<Vec<InputFile>> {
        let mut indexes = BTreeMap::new();
        for (place, file) in found.iter().enumerate() {
            indexes.extend([(file.name.to_string(), place), (file.full_name(), place)]);
        }
        let (mut found, mut files) = (Vec::from_iter(found.into_iter().map(Some)), Vec::new());
        for StoredInput { name, full_name, size, modified, .. } in &self.inputs {
            let file = indexes.get(full_name).or(indexes.get(name)).and_then(|&place| found[place].take());
            // Release 0.1.0 also read the files in a folder whose names start with `_`.
            let file = file.or_else(|| {
                let was_listed =
                    self.revision == Revision::First && Path::new(name).ancestors().any(is_hidden);
                let mut paths = [full_name, name].into_iter().filter(|_| was_listed);
                let file = paths.find_map(|path| InputFile::of_file(Path::new(path)).ok())?;
                Some(InputFile { name: name.as_str().into(), ..file })
            });
            let file = file.ok_or_else(|| changed_input(name, "has gone from the inputs"))?;
            match size.zip(file.size) {
                Some((then, now)) if now < then => return Err(changed_input(name, "has been shortened")),
                Some((then, now)) if now > then => {
                    notices.push(format!("{name} has grown since the first run. What was added is left out."))
                }
                _ => {}
            }
            files.push(InputFile {
                size: size.filter(|_| file.size.is_some()).or(file.size),
                modified: modified.unwrap_or(file.modified),
                note: file.note.filter(|_| self.revision != Revision::First),
                ..file
            });
        }
        for new in found.into_iter().flatten() {
            notices.push(format!("{} was no input of the first run, and is left out.", new.name));
        }
        Ok(files)
    }
}

fn changed_input(name: &str, how: &str) -> Error {
    Error::StateMismatch { cause: format!("{name} {how} since the state was made"), undo: "Put it back" }
}
