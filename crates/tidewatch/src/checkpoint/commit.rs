//! Makes checkpoints durable, and removes what no kept checkpoint needs.

use std::collections::{BTreeSet, VecDeque};

use super::{Manifest, StateFolder};
use crate::error::Result;
use crate::storage::Files;

/// The one before the latest stays, for when the latest is damaged.
const KEPT: usize = 2;

pub(crate) struct Committer {
    folder: StateFolder,
    /// Each kept checkpoint's number and files, oldest first. Those files are synced.
    kept: VecDeque<(u64, BTreeSet<String>)>,
}

impl Committer {
    /// Claims the folder, and clears away what earlier runs wrote and never committed.
    pub(crate) fn claim(folder: StateFolder, latest: Option<&Manifest>) -> Result<Self> {
        folder.claim(latest.map_or(0, |manifest| manifest.generation))?;
        // An older checkpoint that can't be read is of no use, so its files may go. The latest is never read again.
        let readable = |number| match latest {
            Some(latest) if latest.number == number => (number, names(latest)),
            _ => (number, folder.manifest(number).as_ref().map(names).unwrap_or_default()),
        };
        let kept: VecDeque<_> = folder.checkpoints()?.into_iter().map(readable).collect();
        for name in folder.names()? {
            if Files::age_of(&name).is_some() && kept.iter().all(|(_, files)| !files.contains(&name)) {
                folder.files.remove(&name)?;
            }
        }
        Ok(Self { folder, kept })
    }

    /// Gives the manifest its number and generation, and returns once it would survive a power cut.
    pub(crate) fn commit(&mut self, manifest: &mut Manifest) -> Result<()> {
        let (files, last) = (names(manifest), self.kept.back());
        (manifest.number, manifest.generation) =
            (last.map_or(1, |last| last.0 + 1), self.folder.files.generation());
        for name in files.iter().filter(|name| last.is_none_or(|last| !last.1.contains(*name))) {
            self.folder.files.act(name, |disk, path| disk.sync(path))?;
        }
        self.folder.check_claim()?;
        self.folder.create_manifest(manifest)?;
        self.kept.push_back((manifest.number, files));
        self.folder.check_claim()
    }

    /// Removes old checkpoints: all but the latest if the run is over.
    pub(crate) fn remove_old(&mut self, run_is_over: bool) -> Result<()> {
        while self.kept.len() > if run_is_over { 1 } else { KEPT } {
            let Some((number, files)) = self.kept.pop_front() else { break };
            self.folder.remove_manifest(number)?;
            for name in files.iter().filter(|name| self.kept.iter().all(|kept| !kept.1.contains(*name))) {
                // A power cut can bring back an old manifest without its files.
                if self.folder.files.act(name, |disk, path| disk.size(path))?.is_some() {
                    self.folder.files.remove(name)?;
                }
            }
        }
        Ok(())
    }
}

fn names(manifest: &Manifest) -> BTreeSet<String> {
    manifest.files().into_iter().map(|file| file.name.clone()).collect()
}
