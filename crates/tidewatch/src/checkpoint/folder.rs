//! The files that organise a state folder: its lock, its manifests and its claims.
//!
//! A claim is a fencing token. Each start of a job takes the next *generation* by creating `claim-N`, and a process
//! that finds a later claim than its own must stop.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Manifest, Provenance};
use crate::codec;
use crate::error::{Cause, Remedy, Result, Transient};
use crate::state::disk::{self, Disk, LocalDisk, Lock};
use crate::state::storage::{DiskFailure, FileRef, Files};
use crate::util::retry::reread;

const MANIFEST: &str = "checkpoint-";
const CLAIM: &str = "claim-";
const RECEIPT: &str = "published-";
const STATUS: &str = "status";
/// A running job removes a checkpoint once it has two newer ones, so a reader may have to try again.
pub(super) const READ_TRIES: usize = 20;
/// A start checks every byte of the newest files, up to this much. Reading all of a large state would take minutes.
const VERIFIED_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub(crate) struct StateFolder {
    pub(crate) files: Arc<Files>,
    pub(crate) path: PathBuf,
    /// Whether other machines use the folder, so that no lock can be trusted and each read may cross a network.
    pub(crate) is_shared: bool,
}

impl StateFolder {
    pub(super) fn new(disk: Arc<dyn Disk>, path: &Path) -> Self {
        let files = Arc::new(Files::in_folder(disk, path.to_owned()));
        Self { files, path: path.to_owned(), is_shared: disk::is_remote(path) }
    }

    /// The folder at a local path or an `s3://` address.
    pub(crate) fn at(path: &Path) -> Result<Self> {
        Ok(Self::new(disk::for_folder(path, LocalDisk::default())?, path))
    }

    pub(super) fn exists(&self) -> Result<bool> {
        Ok(self.files.with_path("", |disk, _| disk.size(&self.path))?.is_some())
    }

    pub(crate) fn post_status(&self, status: &[u8]) -> Result<()> {
        self.files.with_path(STATUS, |disk, path| disk.replace(path, status))
    }

    pub(crate) fn status(&self) -> Option<Vec<u8>> {
        self.files.with_path(STATUS, |disk, path| disk.read_current(path)).ok()
    }

    /// Creates the folder and its missing parents, durably.
    pub(super) fn create(&self) -> Result<()> {
        if disk::is_remote(&self.path) {
            return Ok(());
        }
        let is_missing =
            |path: &&Path| !path.as_os_str().is_empty() && matches!(self.files.disk.size(path), Ok(None));
        let missing = self.path.ancestors().take_while(is_missing);
        let parents: Vec<_> = missing.map(disk::parent).chain([disk::parent(&self.path)]).collect();
        self.files.with_path("", |disk, _| {
            disk.create_folder(&self.path)?;
            parents.into_iter().try_for_each(|parent| disk.sync(parent))
        })
    }

    pub(super) fn create_and_lock(&self) -> Result<Lock> {
        self.create()?;
        let lock = self.files.with_path("lock", |disk, path| disk.lock(path))?;
        lock.ok_or_else(|| self.in_use())
    }

    pub(super) fn in_use(&self) -> Cause {
        let path = self.path.display();
        Remedy::SeparateState.error(format!("the state in {path} is in use by another process"))
    }

    pub(super) fn no_checkpoint(&self) -> Cause {
        format!("{} has no checkpoint", self.path.display()).into()
    }

    pub(super) fn is_savepoint(&self) -> Result<bool> {
        // A running job may remove what was just listed, and then this is no savepoint.
        let first = self.checkpoints_if_any()?.first().and_then(|&number| self.manifest(number).ok());
        Ok(first.is_some_and(|manifest| manifest.provenance == Provenance::Savepoint))
    }

    pub(super) fn names(&self) -> Result<Vec<String>> {
        self.files.with_path("", |disk, _| disk.list(&self.path))
    }

    pub(super) fn numbered(&self, prefix: &str) -> Result<Vec<u64>> {
        let mut numbers: Vec<_> =
            self.names()?.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The checkpoints' numbers, oldest first.
    pub(super) fn checkpoints(&self) -> Result<Vec<u64>> {
        self.numbered(MANIFEST)
    }

    fn checkpoints_if_any(&self) -> Result<Vec<u64>> {
        if self.exists()? { self.checkpoints() } else { Ok(Vec::new()) }
    }

    /// Reads and validates a manifest. A finished job's output that has a receipt is shown as committed.
    pub(super) fn manifest(&self, number: u64) -> Result<Manifest> {
        let name = format!("{MANIFEST}{number}");
        let Some(bytes) = self.size_of(&name)? else {
            return Err(format!("{} {number}, only {:?}", self.no_checkpoint(), self.checkpoints()?).into());
        };
        let payload = self.files.read_whole(&FileRef { name: name.clone(), bytes })?;
        let damaged = |how: &str| self.files.damaged(&name, how);
        let mut manifest: Manifest = codec::decode(&payload).map_err(|cause| damaged(&cause.to_string()))?;
        manifest.check(number).map_err(damaged)?;
        let outputs = manifest.peer_outputs.values_mut().flat_map(BTreeMap::values_mut);
        for output in outputs.filter(|_| manifest.finished) {
            if let Some(last) = output.waiting.back()
                && self.size_of(&format!("{RECEIPT}{}", last.name))?.is_some()
            {
                output.committed = output.end();
                output.tail.clear();
                output.waiting.clear();
                output.retained.clear();
            }
        }
        Ok(manifest)
    }

    /// Records that a follower has committed a finished job's output up to its `last` file. The leader may have exited.
    pub(crate) fn write_receipt(&self, last: &FileRef) -> Result<()> {
        self.write_synced(&format!("{RECEIPT}{}", last.name), &Files::header())?;
        self.sync()
    }

    pub(super) fn write_synced(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.files.with_path(name, |disk, path| disk.write_at(path, 0, bytes).and_then(|()| disk.sync(path)))
    }

    pub(super) fn size_of(&self, name: &str) -> Result<Option<u64>> {
        self.files.with_path(name, |disk, path| disk.size(path))
    }

    /// The latest manifest of a job that may be running. Its files are not checked.
    pub(crate) fn peek_latest(&self) -> Result<Option<Manifest>> {
        let read =
            || self.checkpoints_if_any().map(|all| all.last().map(|&last| self.manifest(last)).transpose());
        // Only a manifest that can't be read is tried again, and not a folder that can't be listed.
        reread(READ_TRIES, read, |seen| !matches!(seen, Ok(Err(_))))?
    }

    /// The latest checkpoint, with its files verified. If it is damaged there is no falling back to an older one, since
    /// later output may already be committed.
    pub(crate) fn latest(&self) -> Result<Option<Manifest>> {
        let numbers = self.checkpoints()?;
        let Some((&number, older)) = numbers.split_last() else { return Ok(None) };
        self.verified(number).map(Some).map_err(|cause| {
            if cause.is::<DiskFailure>() {
                return cause;
            }
            match older.last().filter(|&&older| self.verified(older).is_ok()) {
                Some(older) => Remedy::EarlierCheckpoint.error(format!(
                    "{cause}. To go back, make a savepoint of checkpoint {older} and start from it with a new state"
                )),
                None => format!("{cause}. No earlier checkpoint is whole: start from a savepoint, or afresh with a new state").into(),
            }
        })
    }

    fn verified(&self, number: u64) -> Result<Manifest> {
        let manifest = self.manifest(number)?;
        let mut files = Vec::from_iter(manifest.files());
        // In a shared folder only the names are checked. Each process verifies its own part as it reads it.
        if self.is_shared {
            let names = BTreeSet::from_iter(self.names()?);
            let missing = files.iter().find(|file| !names.contains(&file.name));
            let damage = missing.map(|file| self.files.damaged(&file.name, "it is missing"));
            return damage.map_or(Ok(manifest), Err);
        }
        files.sort_by_key(|file| Reverse(Files::parse_name(&file.name)));
        let mut bytes_read = 0;
        for file in files {
            let damaged = |how: &str| self.files.damaged(&file.name, how);
            let bytes = self.size_of(&file.name)?.ok_or_else(|| damaged("it is missing"))?;
            if bytes != file.bytes {
                return Err(damaged(&format!("it has {bytes} bytes, not {}", file.bytes)));
            }
            if bytes_read < VERIFIED_BYTES {
                bytes_read += self.files.read_verified(file)?.len();
            }
        }
        Ok(manifest)
    }

    /// Completes a checkpoint whose files are all synced, by creating its manifest atomically and durably.
    pub(super) fn create_manifest(&self, manifest: &Manifest) -> Result<()> {
        // Validate now, or the next start would take the manifest for a damaged one.
        manifest.check(manifest.number).map_err(|why| format!("the checkpoint can't be stored: {why}"))?;
        let new = self.files.put_replacing("new", &Files::encode(manifest)?)?;
        self.files.with_path(&new.name, |disk, path| disk.sync(path))?;
        // The files' names must be durable before the manifest's can be.
        self.sync()?;
        if !self.rename_unless_taken(&new, &format!("{MANIFEST}{}", manifest.number))? {
            let why = format!("another process has taken checkpoint {}", manifest.number);
            return Err(Transient::new(why).into());
        }
        self.sync()
    }

    /// An atomic create-if-absent, which decides between two processes. Returns whether this one has won.
    fn rename_unless_taken(&self, new: &FileRef, name: &str) -> Result<bool> {
        let is_linked =
            self.files.with_path(name, |disk, path| match disk.link(&self.path.join(&new.name), path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
                linked => linked.map(|()| true),
            })?;
        self.files.remove_all([&new.name].into_iter()).map(|()| is_linked)
    }

    pub(super) fn remove_manifest(&self, number: u64) -> Result<()> {
        self.files.remove(&format!("{MANIFEST}{number}"))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.files.with_path("", |disk, _| disk.sync(&self.path))
    }

    /// Takes the next generation, which fences off earlier runs. Claims are never removed.
    pub(super) fn claim(&self, at_least: u64) -> Result<()> {
        let generation = 1 + self.numbered(CLAIM)?.into_iter().fold(at_least, u64::max);
        let before = self.files.generation();
        self.files.set_generation(generation);
        // The content is random, so that a retried request to S3 can tell this process's claim from another's.
        let new = self.files.put("new", &Files::encode(&RandomState::new().hash_one(generation))?)?;
        if !self.rename_unless_taken(&new, &format!("{CLAIM}{generation}"))? {
            self.files.set_generation(before);
            return Err(self.taken_over());
        }
        // A power cut can lose a claim and leave files that were written under its generation.
        let is_orphan = |name: &&String| Files::parse_name(name).is_some_and(|age| age.0 == generation);
        self.files.remove_all(self.names()?.iter().filter(is_orphan))?;
        // This also makes durable a manifest that the last run created and crashed before syncing.
        self.sync()
    }

    /// Fails if a later run has claimed the state, which a lock can't prevent on every file system.
    pub(crate) fn check_claim(&self) -> Result<()> {
        let generation = self.files.generation();
        if generation > 0 && self.has_claim(generation + 1)? { Err(self.taken_over()) } else { Ok(()) }
    }

    pub(crate) fn has_claim(&self, generation: u64) -> Result<bool> {
        Ok(self.size_of(&format!("{CLAIM}{generation}"))?.is_some())
    }

    fn taken_over(&self) -> Cause {
        format!("another process has taken over the state in {}", self.path.display()).into()
    }
}
