//! Reading a checkpoint or a savepoint without the job's code, and without changing its folder.

mod keys;
mod listed;
mod summary;

use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;

pub use self::listed::{KeyReader, ListedKey};
pub use self::summary::{KeySize, KeyedSummary, OperatorSummary, PartitionSummary, Summary};
use super::folder::READ_TRIES;
use super::{Manifest, StateFolder, in_use_since};
use crate::codec;
use crate::error::{Error, Result};
use crate::state::disk::{self, LocalDisk};
use crate::state::storage::Files;
use crate::state::storage::snapshot::{KeyedSnapshot, OperatorSnapshot, PartitionSnapshot};
use crate::time::{EventTime, ProcessingTime};
use crate::util::retry::reread;

/// One checkpoint of a stopped or running job, or a savepoint. It takes no lock and writes nothing.
///
/// Its files are kept open, so the job may go on and remove them. That needs a limit on open files of twice their number.
/// [`Savepoint`](super::Savepoint) reads the same as typed values.
pub struct SavedState {
    pub(super) folder: StateFolder,
    pub(super) manifest: Manifest,
    numbers: Vec<u64>,
}

impl SavedState {
    /// Opens the latest checkpoint in a folder.
    ///
    /// # Errors
    /// If there is none, or its manifest is damaged or from a newer version.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self::open_latest(LocalDisk::default, folder.as_ref())?)
    }

    /// Like [`open`](Self::open), for a process that may also run the job. It keeps open at most an eighth of the files that the
    /// process may have, so the job could remove one of a very large checkpoint before it is read.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn open_beside_job(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self::open_latest(|| LocalDisk::with_share(8), folder.as_ref())?)
    }

    fn open_latest(disk: impl Fn() -> LocalDisk, folder: &Path) -> Result<Self> {
        let open = || Self::try_to_open(disk(), folder, None);
        Ok(reread(READ_TRIES, open, |tried| matches!(tried, Ok((_, true))))?.0)
    }

    /// Opens the checkpoint with this number.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn open_numbered(folder: impl AsRef<Path>, number: u64) -> Result<Self, Error> {
        Ok(Self::try_to_open(LocalDisk::default(), folder.as_ref(), Some(number))?.0)
    }

    /// What the program [attached](super::Checkpoints::attach) to the latest checkpoint in a folder. Only the manifest is read.
    ///
    /// # Errors
    /// As for [`open`](Self::open), or if the attachment is not a `T`.
    pub fn attachment_in<T: DeserializeOwned>(folder: impl AsRef<Path>) -> Result<T, Error> {
        reread(READ_TRIES, || Self::open_unpinned(folder.as_ref()), Result::is_ok)?.attachment()
    }

    /// The ids of the sources that the latest checkpoint in a folder has read to their end. Only the manifest is read.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn ended_sources_in(folder: impl AsRef<Path>) -> Result<Vec<String>, Error> {
        Ok(reread(READ_TRIES, || Self::open_unpinned(folder.as_ref()), Result::is_ok)?
            .manifest
            .ended_sources())
    }

    /// Whether a folder has a checkpoint, even a damaged one.
    pub fn exists_at(folder: impl AsRef<Path>) -> bool {
        StateFolder::at(folder.as_ref()).is_ok_and(|folder| Self::exists_in(&folder))
    }

    /// Whether a process has a local folder open for its job. Asking doesn't keep a job from starting.
    pub fn is_in_use(folder: impl AsRef<Path>) -> bool {
        in_use_since(folder.as_ref()).is_some()
    }

    /// Holds few files open, for a process that also runs the job. So the job may remove a file before it is read.
    pub(crate) fn open_unpinned(folder: &Path) -> Result<Self> {
        Self::on_disk(LocalDisk::with_max_open(4), folder, None)
    }

    /// Also returns whether all the checkpoint's files could be opened. A missing one is an error only when it is read.
    fn try_to_open(disk: LocalDisk, path: &Path, number: Option<u64>) -> Result<(Self, bool)> {
        let saved = Self::on_disk(disk, path, number)?;
        let opens = |name| saved.files().with_path(name, |disk, path| disk.read_at(path, 0, 0)).is_ok();
        let is_whole = saved.manifest.files().iter().all(|file| opens(&file.name));
        Ok((saved, is_whole))
    }

    fn on_disk(disk: LocalDisk, path: &Path, number: Option<u64>) -> Result<Self> {
        let folder = StateFolder::new(disk::for_folder(path, disk)?, path);
        let numbers = folder.checkpoints()?;
        let number = number.or(numbers.last().copied()).ok_or_else(|| folder.no_checkpoint())?;
        Ok(Self { manifest: folder.manifest(number)?, folder, numbers })
    }

    pub(crate) fn exists_in(folder: &StateFolder) -> bool {
        folder.checkpoints().is_ok_and(|numbers| !numbers.is_empty())
    }

    /// The checkpoint's number.
    pub fn number(&self) -> u64 {
        self.manifest.number
    }

    /// What the program [attached](super::Checkpoints::attach) to this checkpoint.
    ///
    /// # Errors
    /// If the attachment is not a `T`.
    pub fn attachment<T: DeserializeOwned>(&self) -> Result<T, Error> {
        codec::decode(&self.manifest.attachment).map_err(Error::mismatch)
    }

    /// When the checkpoint was taken, if it says.
    pub fn taken(&self) -> Option<ProcessingTime> {
        self.manifest.taken
    }

    /// Whether the job had come to the end of its input.
    pub fn is_finished(&self) -> bool {
        self.manifest.finished
    }

    /// The watermark of a keyed operator. `None` if it has had none yet.
    pub fn watermark(&self, operator: &str) -> Option<EventTime> {
        self.keyed_parts_of(operator).map(|part| part.watermark).min()?.if_any()
    }

    /// Where a live source's event time would be at `now` if nothing had held it back, such as a stalled producer or a stop of the
    /// job, and by how much its watermark trails its time. `None` if the source is not live, or has had no time yet.
    pub fn unhindered_time(&self, source: &str, now: ProcessingTime) -> Option<(EventTime, Duration)> {
        let (partitions, taken) =
            (PartitionSnapshot::all_in(self.manifest.snapshots_of(source)), self.taken().unwrap_or(now));
        partitions.filter_map(|it| it.live.as_ref()?.unhindered_time(it.watermark, taken, now)).max()
    }

    /// The ids of the operators that have keys.
    pub fn keyed_operators(&self) -> Vec<&str> {
        let mut ids = Vec::from_iter(self.keyed_parts().map(|(id, _)| id));
        ids.dedup();
        ids
    }

    /// Checks every byte's checksum. Returns what is wrong with each file that is damaged or missing.
    pub fn verify(&self) -> Vec<String> {
        let failures =
            self.manifest.files().into_iter().filter_map(|file| self.files().read_verified(file).err());
        failures.map(|cause| cause.to_string()).collect()
    }

    pub(crate) fn files(&self) -> &Files {
        &self.folder.files
    }

    fn keyed_parts_of(&self, operator: &str) -> impl Iterator<Item = &KeyedSnapshot> {
        self.manifest.snapshots_of(operator).iter().filter_map(OperatorSnapshot::keyed)
    }

    pub(crate) fn keyed_parts(&self) -> impl Iterator<Item = (&str, &KeyedSnapshot)> {
        let parts = self.manifest.parts.iter();
        parts.flat_map(|(id, parts)| parts.iter().filter_map(move |part| Some((id.as_str(), part.keyed()?))))
    }
}
