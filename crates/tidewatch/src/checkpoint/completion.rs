//! Where a checkpoint becomes durable: [`CheckpointStore::complete`] syncs its files and creates its manifest.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::{Manifest, OutputState, StateFolder};
use crate::error::{Result, Transient};
use crate::state::storage::Files;
use crate::state::storage::snapshot::PartitionSnapshot;

/// The checkpoint before the latest is kept too, in case the latest is damaged.
const KEPT: usize = 2;
/// An idle job takes a checkpoint this often if it has files to free, or a source whose position moves without records.
const LONGEST_SKIP: Duration = Duration::from_secs(120);

/// A folder's completed checkpoints. Only the process that coordinates has one.
pub(crate) struct CheckpointStore {
    folder: StateFolder,
    /// Each kept checkpoint's number and files, oldest first. Those files are synced.
    kept: VecDeque<(u64, BTreeSet<String>)>,
    /// The last checkpoint of this run, and when it completed.
    last: Option<(Instant, Manifest)>,
}

impl CheckpointStore {
    /// Claims the folder. An earlier run that is still alive can then complete at most the checkpoint that it is at.
    pub(crate) fn claim(folder: StateFolder, latest: Option<&Manifest>) -> Result<Self> {
        folder.claim(latest.map_or(0, |manifest| manifest.generation))?;
        let numbers = folder.checkpoints()?;
        if numbers.last() != latest.map(|manifest| &manifest.number) {
            let why = "another process has taken a checkpoint since this one started";
            return Err(Transient::new(why).into());
        }
        // An older checkpoint that can't be read is of no use, so its files may go. The latest is never read again.
        let readable = |number| match latest {
            Some(latest) if latest.number == number => (number, latest.file_names()),
            _ => (number, folder.manifest(number).as_ref().map(Manifest::file_names).unwrap_or_default()),
        };
        let kept = numbers.into_iter().map(readable).collect();
        Ok(Self { folder, kept, last: None })
    }

    /// Removes earlier runs' files that no checkpoint names. With no lock, this is safe only after a new checkpoint.
    pub(crate) fn remove_orphans(&self) -> Result<()> {
        let is_earlier =
            |name: &str| Files::parse_name(name).is_some_and(|age| age.0 < self.folder.files.generation());
        let is_orphan = |name: &&String| is_earlier(name) && !self.needs(name);
        self.folder.files.remove_all(self.folder.names()?.iter().filter(is_orphan))
    }

    /// Whether the checkpoint has nothing new, so that an idle job writes none.
    pub(crate) fn can_skip(&self, manifest: &Manifest) -> bool {
        let Some((at, last)) = &self.last else { return false };
        let positions = |manifest| partitions(manifest).map(|partition| &partition.position);
        let is_the_same = || positions(last).eq(positions(manifest)) && last.files() == manifest.files();
        is_redundant(last, manifest) && (at.elapsed() < LONGEST_SKIP || is_the_same())
    }

    /// Numbers the checkpoint and makes it durable. Only after this returns may its output be committed.
    pub(crate) fn complete(&mut self, manifest: &mut Manifest) -> Result<()> {
        let (files, last) = (manifest.file_names(), self.kept.back());
        (manifest.number, manifest.generation) =
            (last.map_or(1, |last| last.0 + 1), self.folder.files.generation());
        let is_new = |name: &&String| last.is_none_or(|last| !last.1.contains(*name));
        self.folder.files.sync_own(files.iter().filter(is_new))?;
        self.folder.check_claim()?;
        self.folder.create_manifest(manifest)?;
        if self.folder.is_shared {
            self.folder.files.drop_cached_except(&files);
        }
        self.last = Some((Instant::now(), manifest.clone()));
        self.kept.push_back((manifest.number, files));
        self.folder.check_claim()
    }

    /// Removes old checkpoints, and the files that only they name. It leaves two, or only the latest if `keeps_one`.
    pub(crate) fn remove_old(&mut self, keeps_one: bool) -> Result<()> {
        while self.kept.len() > if keeps_one { 1 } else { KEPT } {
            let Some((number, files)) = self.kept.pop_front() else { break };
            self.folder.remove_manifest(number)?;
            // The folder is not synced, so a power cut can bring back an old manifest without its files.
            self.folder.files.remove_all(files.iter().filter(|name| !self.needs(name)))?;
        }
        Ok(())
    }

    fn needs(&self, name: &str) -> bool {
        self.kept.iter().any(|(_, files)| files.contains(name))
    }
}

/// Whether no record has been read, and no state or output has changed, between two checkpoints. Skipping the second is
/// as safe as a longer interval, provided that it names no new file.
fn is_redundant(last: &Manifest, next: &Manifest) -> bool {
    fn state_files(manifest: &Manifest) -> BTreeSet<&String> {
        manifest.parts.values().flatten().flat_map(|part| part.files()).map(|file| &file.name).collect()
    }
    // Retained files are not compared: the next checkpoint is soon enough to record that they have expired.
    let progress = |(_, output): (usize, &OutputState)| {
        [output.committed, output.delivered, output.start.rotations, output.dead_letters()]
    };
    let is_same_output =
        |sink: &String| last.outputs_of(sink).map(progress).eq(next.outputs_of(sink).map(progress));
    let clocks = |manifest| {
        partitions(manifest).map(|it| (it.ended, it.live.as_ref().map(|live| live.disturbances())))
    };
    last.counts == next.counts
        && clocks(last).eq(clocks(next))
        && state_files(last) == state_files(next)
        && next.files().is_subset(&last.files())
        && next.outputs.keys().all(is_same_output)
}

fn partitions(manifest: &Manifest) -> impl Iterator<Item = &PartitionSnapshot> {
    manifest.parts.values().flat_map(|parts| PartitionSnapshot::all_in(parts))
}
