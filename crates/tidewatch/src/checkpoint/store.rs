//! Makes checkpoints durable, and removes what no kept checkpoint needs.

use std::collections::{BTreeSet, VecDeque};

use super::idle::LastCommit;
use super::{Manifest, StateFolder};
use crate::error::{Result, Transient};
use crate::state::disk;
use crate::state::storage::Files;

/// The one before the latest stays, for when the latest is damaged.
const KEPT: usize = 2;

pub(crate) struct CheckpointStore {
    folder: StateFolder,
    /// Each kept checkpoint's number and files, oldest first. Those files are synced.
    kept: VecDeque<(u64, BTreeSet<String>)>,
    /// Only for a folder in S3.
    last: LastCommit,
}

impl CheckpointStore {
    /// Claims the folder, from which no earlier run can then commit more than the one checkpoint that it may be at.
    pub(crate) fn claim(folder: StateFolder, latest: Option<&Manifest>) -> Result<Self> {
        folder.claim(latest.map_or(0, |manifest| manifest.generation))?;
        let numbers = folder.checkpoints()?;
        if numbers.last() != latest.map(|manifest| &manifest.number) {
            return Err(
                Transient::new("another process has taken a checkpoint since this one started").into()
            );
        }
        // An older checkpoint that can't be read is of no use, so its files may go. The latest is never read again.
        let readable = |number| match latest {
            Some(latest) if latest.number == number => (number, latest.file_names()),
            _ => (number, folder.manifest(number).as_ref().map(Manifest::file_names).unwrap_or_default()),
        };
        let kept = numbers.into_iter().map(readable).collect();
        Ok(Self { folder, kept, last: LastCommit::default() })
    }

    /// Clears away what earlier runs wrote and never committed. With no lock, that is sure only after a commit.
    pub(crate) fn sweep(&self) -> Result<()> {
        let is_earlier =
            |name: &str| Files::age_of(name).is_some_and(|age| age.0 < self.folder.files.generation());
        let is_left =
            |name: &&String| is_earlier(name) && self.kept.iter().all(|(_, files)| !files.contains(*name));
        self.folder.files.remove_all(self.folder.names()?.iter().filter(is_left))
    }

    /// Whether this checkpoint would say nothing new, and is not worth its requests.
    pub(crate) fn can_skip(&self, manifest: &Manifest) -> bool {
        self.last.stands_for(manifest)
    }

    /// Gives the manifest its number and generation, and returns once it would survive a power cut.
    pub(crate) fn commit(&mut self, manifest: &mut Manifest) -> Result<()> {
        let (files, last) = (manifest.file_names(), self.kept.back());
        (manifest.number, manifest.generation) =
            (last.map_or(1, |last| last.0 + 1), self.folder.files.generation());
        self.folder
            .files
            .sync_own(files.iter().filter(|name| last.is_none_or(|last| !last.1.contains(*name))))?;
        self.folder.check_claim()?;
        self.folder.create_manifest(manifest)?;
        if self.folder.is_shared {
            self.folder.files.forget_all_but(&files);
        }
        if disk::is_remote(&self.folder.path) {
            self.last.note(manifest);
        }
        self.kept.push_back((manifest.number, files));
        self.folder.check_claim()
    }

    /// Removes old checkpoints: all but the last two, or all but the latest.
    pub(crate) fn remove_old(&mut self, keeps_one: bool) -> Result<()> {
        while self.kept.len() > if keeps_one { 1 } else { KEPT } {
            let Some((number, files)) = self.kept.pop_front() else { break };
            self.folder.remove_manifest(number)?;
            // A power cut can bring back an old manifest without its files.
            self.folder.files.remove_all(
                files.iter().filter(|name| self.kept.iter().all(|kept| !kept.1.contains(*name))),
            )?;
        }
        Ok(())
    }
}
