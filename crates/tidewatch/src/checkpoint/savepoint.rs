//! Savepoints: self-contained copies of a checkpoint.

use std::collections::BTreeSet;
use std::path::Path;

use super::inbox_log::read_logs;
use super::{Manifest, Provenance, StateFolder};
use crate::error::{Error, Result};
use crate::state::storage::{FileRef, Files};

/// A running job may remove a checkpoint while it is copied. Each retry copies only the new files, so it is quicker.
const TRIES: usize = 50;

/// Copies a checkpoint of a stopped or running job into a new or empty folder, and returns its number.
///
/// The copy is yours: no job changes or removes it. Start from it with
/// [`Checkpoints::starting_from`](super::Checkpoints::starting_from). With no `number`, the latest is copied. Every
/// byte's checksum is checked on the way.
///
/// # Errors
/// If there is no such checkpoint, it is damaged, or `to` is not empty.
pub fn savepoint(state: impl AsRef<Path>, to: impl AsRef<Path>, number: Option<u64>) -> Result<u64, Error> {
    let state = StateFolder::at(state.as_ref())?;
    Ok(copy(&state, number, &new_folder(to.as_ref())?, Provenance::Savepoint)?.number)
}

/// The folder for a new savepoint, which must be missing or empty.
pub(super) fn new_folder(path: &Path) -> Result<StateFolder, Error> {
    let folder = StateFolder::at(path)?;
    if folder.exists()? && !folder.names()?.is_empty() {
        return Err(Error::mismatch(format!("{} is not empty", path.display())));
    }
    Ok(folder)
}

pub(super) fn copy(
    from: &StateFolder,
    number: Option<u64>,
    to: &StateFolder,
    provenance: Provenance,
) -> Result<Manifest> {
    let latest = || from.checkpoints()?.pop().ok_or_else(|| from.no_checkpoint());
    let (mut copied, mut tries) = (BTreeSet::new(), 0);
    let manifest = loop {
        let chosen = number.map_or_else(latest, Ok)?;
        let attempt = from.manifest(chosen).and_then(|manifest| {
            // The logs come first, since they need the checkpoint to be still there.
            let logs = read_logs(from, &manifest)?;
            to.create()?;
            for file in manifest.files() {
                if !copied.contains(&file.name) {
                    copy_file(&from.files, file, to)?;
                    copied.insert(file.name.clone());
                }
            }
            logs.iter().try_for_each(|(name, bytes)| write_file(name, bytes, to))?;
            Ok(Manifest { provenance, ..manifest })
        });
        tries += 1;
        if attempt.is_ok() || number.is_some() || tries == TRIES || latest()? == chosen {
            break attempt;
        }
    };
    let needed: BTreeSet<_> = manifest.iter().flat_map(Manifest::files).map(|file| &file.name).collect();
    copied.iter().filter(|name| !needed.contains(name)).try_for_each(|name| to.files.remove(name))?;
    manifest.and_then(|manifest| to.create_manifest(&manifest).map(|()| manifest))
}

pub(super) fn copy_file(from: &Files, file: &FileRef, to: &StateFolder) -> Result<()> {
    write_file(&file.name, &from.read_verified(file)?, to)
}

pub(super) fn write_file(name: &str, bytes: &[u8], to: &StateFolder) -> Result<()> {
    // A run that died before its first checkpoint may have left a longer file of this name.
    if to.size_of(name)?.is_some() {
        to.files.with_path(name, |disk, path| disk.remove(path))?;
    }
    to.write_synced(name, bytes)
}
