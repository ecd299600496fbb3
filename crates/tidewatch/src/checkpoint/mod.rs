//! Checkpoints: a job's state in a folder, from which the same job resumes after a stop or a crash.
//!
//! A checkpoint is a set of immutable files, and a manifest that names them. It is *completed* when its manifest has
//! been created and synced, which `completion.rs` does. Only then is its output *committed* to the sinks' targets. A
//! savepoint is a self-contained copy: [`SavedState`] reads one without the job's code, and [`Savepoint`] edits one.
//!
//! ```
//! use std::io::Write;
//! use tidewatch::checkpoint::Checkpoints;
//! use tidewatch::connector::{FileSink, IterSource};
//! use tidewatch::{EventTime, Job, Watermarks};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (state, output) = (folder.path().join("state"), folder.path().join("numbers.txt"));
//! for _ in 0..2 {
//!     let job = Job::new().with_checkpoints(Checkpoints::open(&state)?);
//!     let numbers = IterSource::replayable(|| 1..=3, |&n| EventTime::from_unix_millis(n));
//!     job.source("numbers", numbers, Watermarks::in_order())
//!         .sink_exactly_once("file", FileSink::new(&output, |n: &i64, line| Ok(write!(line, "{n}")?)));
//!     job.run()?;
//! }
//! // The second run found the job finished.
//! assert_eq!(std::fs::read_to_string(&output)?, "1\n2\n3\n");
//! # Ok::<(), tidewatch::Cause>(())
//! ```

// May import: `api`, `metrics`, `state`, `time`, `codec`, `util`.

mod completion;
mod editor;
mod folder;
mod inbox_log;
mod manifest;
mod overlay;
mod presence;
mod refused;
mod saved;
mod savepoint;
mod validation;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::completion::CheckpointStore;
pub use self::editor::{SavedKeys, Savepoint};
pub(crate) use self::folder::StateFolder;
pub(crate) use self::inbox_log::{InboxLog, KeyedCall, LoggedRecord};
pub(crate) use self::manifest::{
    DeadLetter, FileStart, Manifest, OutputState, Provenance, RetainedFile, UnstagedPhase, UnstagedState,
    staged_bytes,
};
pub(crate) use self::presence::{IDLE_STATUS_EVERY, in_use_since};
pub(crate) use self::refused::ResendRequest;
pub use self::refused::{RefusedRecord, RefusedRecords};
pub use self::saved::{
    KeyReader, KeySize, KeyedSummary, ListedKey, OperatorSummary, PartitionSummary, SavedState, Summary,
};
pub use self::savepoint::savepoint;
use crate::codec;
use crate::error::{Error, Remedy, Result};
use crate::peers::Peers;
use crate::report::Counts;
use crate::state::disk::{self, Lock};
use crate::state::storage::snapshot::PartitionSnapshot;
pub use crate::state::store::{Lister, Listing};

/// A folder of checkpoints, opened for one job. Give it to [`Job::with_checkpoints`](crate::Job::with_checkpoints).
pub struct Checkpoints {
    pub(crate) folder: StateFolder,
    /// The checkpoint to restore.
    pub(crate) latest: Option<Manifest>,
    pub(crate) attachment: Vec<u8>,
    pub(crate) every: Duration,
    pub(crate) may_drop: bool,
    pub(crate) may_repeat: bool,
    pub(crate) peers: Option<Peers>,
    pub(crate) _lock: Lock,
}

impl Checkpoints {
    /// Opens a folder, which is created if it is missing, and locks it for as long as the result or its job lives.
    ///
    /// With the feature `s3` it may be `s3://BUCKET/FOLDER`, which is reached as the usual `AWS_` variables say. A temporary
    /// folder is then its cache.
    ///
    /// # Errors
    /// If another process has it open, or its latest checkpoint is damaged or from a newer version.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_exclusive(StateFolder::at(folder.as_ref())?, true)
    }

    /// Opens the folder unless a running job has it, and shows other processes that this one now does.
    pub(crate) fn open_exclusive(folder: StateFolder, is_alone: bool) -> Result<Self, Error> {
        if disk::is_remote(&folder.path) {
            let is_in_use = presence::is_being_written(&folder, is_alone)?;
            return if is_in_use { Err(folder.in_use().into()) } else { Self::lock_and_load(folder) };
        }
        let checkpoints = Self::lock_and_load(folder)?;
        let presence =
            checkpoints.folder.files.with_path("", |_, _| presence::lock_status(&checkpoints.folder.path))?;
        // The status lock must be released first, since the next process takes it as soon as it has the folder's lock.
        Ok(Self { _lock: Box::new((presence, checkpoints._lock)), ..checkpoints })
    }

    #[cfg(feature = "testing")]
    pub(crate) fn on_disk(disk: std::sync::Arc<dyn disk::Disk>, path: &Path) -> Result<Self, Error> {
        Self::lock_and_load(StateFolder::new(disk, path))
    }

    fn lock_and_load(folder: StateFolder) -> Result<Self, Error> {
        if folder.is_savepoint()? {
            let path = folder.path.display();
            let why = format!("{path} is a savepoint: start from it, with another folder for the state");
            return Err(Error::mismatch(Remedy::StartFromSavepoint.error(why)));
        }
        let lock = folder.create_and_lock()?;
        Ok(Self::new(folder.latest()?, folder, lock))
    }

    pub(crate) fn new(latest: Option<Manifest>, folder: StateFolder, lock: Lock) -> Self {
        Self {
            attachment: latest.as_ref().map(|manifest| manifest.attachment.to_vec()).unwrap_or_default(),
            folder,
            latest,
            every: Duration::from_secs(1),
            may_drop: false,
            may_repeat: false,
            peers: None,
            _lock: lock,
        }
    }

    /// This process's index in its cluster, or 0 if it runs alone.
    pub(crate) fn process(&self) -> usize {
        self.peers.as_ref().map_or(0, Peers::index)
    }

    /// Sets how often a checkpoint is taken. The default is a second.
    ///
    /// Output that waits in a live job brings the next one forward, to as little as a tenth of this. An idle job takes none.
    #[must_use]
    pub fn every(self, every: Duration) -> Self {
        Self { every, ..self }
    }

    /// Copies a [savepoint] in, unless a job has already run in the folder. So the same program can be run again.
    ///
    /// # Errors
    /// If the savepoint is missing or damaged.
    pub fn starting_from(mut self, savepoint: impl AsRef<Path>) -> Result<Self, Error> {
        if self.process() > 0 {
            return Ok(self);
        }
        // An imported savepoint that no job has started from is replaced, since it may have been the wrong one.
        if let Some(unused) = self.latest.take_if(|manifest| manifest.provenance == Provenance::Imported) {
            let logs = inbox_log::read_logs(&self.folder, &unused)?;
            self.folder.remove_manifest(unused.number)?;
            self.folder.files.remove_all(logs.iter().map(|(name, _)| name))?;
        }
        if self.latest.is_none() {
            let savepoint = StateFolder::at(savepoint.as_ref())?;
            let manifest = savepoint::copy(&savepoint, None, &self.folder, Provenance::Imported)?;
            (self.attachment, self.latest) = (manifest.attachment.to_vec(), Some(manifest));
        }
        Ok(self)
    }

    /// Lets the job drop stored state that none of its operators claims, and a field that looks renamed.
    #[must_use]
    pub fn dropping_unclaimed_state(self) -> Self {
        Self { may_drop: true, ..self }
    }

    /// Lets a job that starts from a savepoint write to a target that has gone further. Output will then repeat.
    #[must_use]
    pub fn repeating_output(self) -> Self {
        Self { may_repeat: true, ..self }
    }

    /// Whether there is a checkpoint to resume from.
    pub fn is_resuming(&self) -> bool {
        self.latest.is_some()
    }

    /// Whether the checkpoint is a savepoint that no job has started from yet.
    pub fn is_from_savepoint(&self) -> bool {
        self.latest.as_ref().is_some_and(|manifest| manifest.provenance == Provenance::Imported)
    }

    /// Whether the checkpoint is of a job that ran to its end.
    pub fn is_finished(&self) -> bool {
        self.latest.as_ref().is_some_and(|manifest| manifest.finished)
    }

    /// What an operator had counted by the checkpoint.
    pub fn counts(&self, operator: &str) -> Option<&Counts> {
        self.latest.as_ref()?.counts.get(operator)
    }

    /// Whether the checkpoint knows this sink, whose target may then have output already.
    pub fn has_sink(&self, sink: &str) -> bool {
        self.latest.as_ref().is_some_and(|it| it.outputs.contains_key(sink) || it.counts.contains_key(sink))
    }

    /// The [positions](crate::connector::Source::Position) that a source will go on from, by the partition's name or else
    /// its number. There are none if the checkpoint doesn't have the source.
    ///
    /// # Errors
    /// If they are not of type `P`.
    pub fn positions<P: DeserializeOwned>(&self, source: &str) -> Result<BTreeMap<String, P>, Error> {
        let snapshots = self.latest.iter().map(|manifest| manifest.snapshots_of(source));
        snapshots
            .flat_map(PartitionSnapshot::all_in)
            .map(|part| Ok((part.label(), codec::decode(&part.position).map_err(Error::mismatch)?)))
            .collect()
    }

    /// The ids of the sources that the latest checkpoint has read to their end.
    pub fn ended_sources(&self) -> Vec<String> {
        self.latest.iter().flat_map(|manifest| manifest.ended_sources()).collect()
    }

    /// Stores a small value of the program's own with each checkpoint, such as the settings that must not change.
    ///
    /// # Errors
    /// If it can't be encoded.
    pub fn attach(&mut self, value: &impl Serialize) -> Result<(), Error> {
        self.attachment = codec::encode(value)?;
        Ok(())
    }

    /// What was attached last, in this run or an earlier one.
    ///
    /// # Errors
    /// If it is not a `T`.
    pub fn attachment<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        let attached = Some(&self.attachment).filter(|bytes| !bytes.is_empty());
        attached.map(|bytes| codec::decode(bytes).map_err(Error::mismatch)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::time::element::{Either, Element, Keyed};

    /// The sample has every field and variant. Serde ignores a name that it doesn't know, so after a rename the value is
    /// refused or comes back changed. Pin the old name with `#[serde(rename)]`, and only ever add to the sample.
    #[test]
    fn stored_types_keep_their_field_and_variant_names() {
        fn check<T: Serialize + DeserializeOwned>(sample: &Value) {
            let read: T = serde_json::from_value(sample.clone()).unwrap();
            assert_eq!(&serde_json::to_value(read).unwrap(), sample);
        }
        let samples: Value = serde_json::from_str(include_str!("../../tests/stored-names.json")).unwrap();
        check::<Manifest>(&samples["manifest"]);
        check::<Vec<Provenance>>(&samples["provenances"]);
        check::<Vec<Element<Keyed<u8, Either<u8, u8>>>>>(&samples["in_flight"]);
        check::<Vec<UnstagedPhase>>(&samples["unstaged_phases"]);
        check::<DeadLetter>(&samples["dead_letter"]);
        check::<ResendRequest>(&samples["resend_request"]);
    }
}
