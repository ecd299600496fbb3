//! A state folder's own files: its lock, its claims and its manifests.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Manifest, Provenance};
use crate::disk::{self, Disk, Lock};
use crate::error::Result;
use crate::storage::{FileRef, Files};

const MANIFEST: &str = "checkpoint-";
const CLAIM: &str = "claim-";
/// A start checks every byte of the newest files, up to this much. Reading all of a large state would take minutes.
const VERIFIED_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub(crate) struct StateFolder {
    pub(crate) files: Arc<Files>,
    pub(crate) path: PathBuf,
}

impl StateFolder {
    pub(super) fn new(disk: Arc<dyn Disk>, path: &Path) -> Self {
        Self { files: Arc::new(Files::in_folder(disk, path.to_owned())), path: path.to_owned() }
    }

    pub(super) fn create(&self) -> Result<()> {
        let missing = self
            .path
            .ancestors()
            .take_while(|it| !it.as_os_str().is_empty() && matches!(self.files.disk.size(it), Ok(None)));
        let parents: Vec<_> = missing.map(disk::parent).chain([disk::parent(&self.path)]).collect();
        self.files.act("", |disk, _| {
            disk.create_folder(&self.path)?;
            parents.into_iter().try_for_each(|parent| disk.sync(parent))
        })
    }

    pub(super) fn create_and_lock(&self) -> Result<Lock> {
        self.create()?;
        let lock = self.files.act("lock", |disk, path| disk.lock(path))?;
        lock.ok_or_else(|| {
            format!("the state in {} is in use by another process", self.path.display()).into()
        })
    }

    pub(super) fn is_savepoint(&self) -> Result<bool> {
        let exists = self.files.act("", |disk, _| disk.size(&self.path))?.is_some();
        // A running job may remove what was just listed, and then this is no savepoint.
        let first =
            exists.then(|| self.checkpoints()).transpose()?.and_then(|numbers| numbers.first().copied());
        Ok(first.is_some_and(|number| {
            self.manifest(number).is_ok_and(|it| it.provenance == Provenance::Savepoint)
        }))
    }

    pub(super) fn names(&self) -> Result<Vec<String>> {
        self.files.act("", |disk, _| disk.list(&self.path))
    }

    fn numbered(&self, prefix: &str) -> Result<Vec<u64>> {
        let mut numbers: Vec<_> =
            self.names()?.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The checkpoints' numbers, oldest first.
    pub(super) fn checkpoints(&self) -> Result<Vec<u64>> {
        self.numbered(MANIFEST)
    }

    pub(super) fn manifest(&self, number: u64) -> Result<Manifest> {
        let name = format!("{MANIFEST}{number}");
        let Some(bytes) = self.files.act(&name, |disk, path| disk.size(path))? else {
            return Err(format!(
                "{} has no checkpoint {number}, only {:?}",
                self.path.display(),
                self.checkpoints()?
            )
            .into());
        };
        self.files.decode(&FileRef { name, bytes })
    }

    /// The latest checkpoint, with all its files in place. An older one is never taken in its stead, because the
    /// output has gone on since.
    pub(crate) fn latest(&self) -> Result<Option<Manifest>> {
        let numbers = self.checkpoints()?;
        let Some((&number, older)) = numbers.split_last() else { return Ok(None) };
        self.verified(number).map(Some).map_err(|cause| {
            let advice = match older.last().filter(|&&older| self.verified(older).is_ok()) {
                Some(older) => format!(
                    "To go back, make a savepoint of checkpoint {older} and start from it with a new state"
                ),
                None => "No earlier checkpoint is whole: start from a savepoint, or afresh with a new state"
                    .to_owned(),
            };
            format!("{cause}. {advice}").into()
        })
    }

    fn verified(&self, number: u64) -> Result<Manifest> {
        let manifest = self.manifest(number)?;
        let mut files = Vec::from_iter(manifest.files());
        files.sort_by_key(|file| Reverse(Files::age_of(&file.name)));
        let mut bytes_read = 0;
        for file in files {
            match self.files.act(&file.name, |disk, path| disk.size(path))? {
                Some(bytes) if bytes == file.bytes => {}
                Some(bytes) => {
                    return Err(self
                        .files
                        .damaged(&file.name, &format!("it has {bytes} bytes, not {}", file.bytes)));
                }
                None => return Err(self.files.damaged(&file.name, "it is missing")),
            }
            if bytes_read < VERIFIED_BYTES {
                bytes_read += self.files.read_verified(file)?.len();
            }
        }
        Ok(manifest)
    }

    /// Makes a checkpoint, whose files are all synced, exist for good: whole or not at all.
    pub(super) fn create_manifest(&self, manifest: &Manifest) -> Result<()> {
        let new = self.files.put("new", &Files::encode(manifest)?)?;
        self.files.act(&new.name, |disk, path| disk.sync(path))?;
        // The files' names must be durable before the manifest's can be.
        self.sync()?;
        let name = format!("{MANIFEST}{}", manifest.number);
        self.files.act(&name, |disk, path| disk.link(&self.path.join(&new.name), path))?;
        self.files.remove(&new.name)?;
        self.sync()
    }

    pub(super) fn remove_manifest(&self, number: u64) -> Result<()> {
        self.files.remove(&format!("{MANIFEST}{number}"))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.files.act("", |disk, _| disk.sync(&self.path))
    }

    /// Takes the next generation. Claims are never removed.
    pub(super) fn claim(&self, at_least: u64) -> Result<()> {
        let generation = 1 + self.numbered(CLAIM)?.into_iter().fold(at_least, u64::max);
        // A power cut can take a claim and leave files that were written under it.
        for name in self.names()?.iter().filter(|name| Files::age_of(name) >= Some((generation, 0))) {
            self.files.remove(name)?;
        }
        self.files.set_generation(generation);
        let new = self.files.put("new", &Files::header())?;
        self.files
            .act(&format!("{CLAIM}{generation}"), |disk, path| disk.link(&self.path.join(&new.name), path))?;
        self.files.remove(&new.name)?;
        // This also secures a checkpoint that the last run made and did not live to sync.
        self.sync()
    }

    /// Fails if a later run has claimed the state, which a lock can't prevent on every file system.
    pub(crate) fn check_claim(&self) -> Result<()> {
        match self
            .files
            .act(&format!("{CLAIM}{}", self.files.generation() + 1), |disk, path| disk.size(path))?
        {
            Some(_) => {
                Err(format!("another process has taken over the state in {}", self.path.display()).into())
            }
            None => Ok(()),
        }
    }
}
