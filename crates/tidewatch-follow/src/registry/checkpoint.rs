//! Stores and restores the registry. Each file has its own entry, so a checkpoint writes only those that have changed.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::Result;

use super::FileRegistry;
use crate::decode::Format;
use crate::discovery::{ListedFile, Lister};
use crate::file::{FollowedFile, LossRisk, StoredFile, TrackingId, names};
use crate::partition::{OVERLAP, Partitions, StoredSeries};

/// The id of the entry that holds the history, the series and the version. The files' ids follow it.
const COMMON: TrackingId = 0;
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// The version of the stored format. Version 0, which release 0.1.0 wrote, had one position with all the files in it.
const VERSION: u32 = 1;

/// One entry of a [`FollowSource`](crate::FollowSource)'s shared position, such as how far one file has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FollowPosition {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<StoredFile>,
    /// Hashes of the starts of the rotated files that lay beside a named file before it was first followed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    history: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    series: Option<StoredSeries>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version: Option<u32>,
}

impl<F: Format> FileRegistry<F> {
    /// Builds the registry from a checkpoint's entries, of which a first start has none.
    pub(crate) fn restore(mut lister: Lister, stored: Vec<FollowPosition>, skips_lost: bool) -> Result<Self> {
        let (is_first_start, mut whole) = (stored.is_empty(), FollowPosition::default());
        for FollowPosition { files, history, series, version } in stored {
            whole.files.extend(files);
            whole.history.extend(history);
            (whole.series, whole.version) = (series.or(whole.series), version.or(whole.version));
        }
        if let Some(version) = whole.version.filter(|&version| version > VERSION) {
            let problem = format!("its position has format {version}, from a newer version of Tidewatch");
            return Err(problem.into());
        }
        let mut files = Vec::from_iter(whole.files.into_iter().map(FollowedFile::restore));
        let live_paths = files.iter().map(|file| &*file.live_path);
        let mut partitions = Partitions::new(&lister.roots, whole.series.unwrap_or_default(), live_paths);
        let mut notices = Vec::new();
        if whole.version.is_none() || partitions.names.is_empty() {
            let mut listing = lister.list().files;
            listing.sort_by(|a, b| a.path.cmp(&b.path));
            for listed in listing.iter().filter(|it| it.rotation_of.is_none() && it.metadata.len() > 0) {
                partitions.find_or_add(&names::absolute(&listed.path), &mut notices);
            }
            if is_first_start {
                whole.history = history(&listing);
            } else if whole.version.is_none() {
                whole.history.extend(history_behind_links(&listing, &files));
            }
        }
        if let ([], Some(root)) = (&partitions.names[..], lister.roots.first()) {
            partitions.add_placeholder(root);
        }
        assess_risks(&mut files, &partitions, &lister);
        let mut registry = Self {
            lister,
            files: Default::default(),
            starts: Default::default(),
            partitions,
            notices,
            next_id: COMMON + 1,
            open: Default::default(),
            history: whole.history.into_iter().collect(),
            lost_originals: HashSet::new(),
            removed: Vec::new(),
            stored_series: None,
            skips_lost,
            reported_replaced: HashSet::new(),
        };
        files.into_iter().for_each(|file| registry.add(file));
        Ok(registry)
    }

    /// The entries that have changed since the last call, or `all` of them. `None` deletes an entry.
    pub(crate) fn changes(&mut self, all: bool) -> Vec<(u64, Option<FollowPosition>)> {
        let mut changes = Vec::from_iter(self.removed.drain(..).map(|id| (id, None)));
        let series = Some(self.partitions.store());
        if all || series != self.stored_series {
            self.stored_series.clone_from(&series);
            let history = self.history.iter().copied().collect();
            let common = FollowPosition { files: Vec::new(), history, series, version: Some(VERSION) };
            changes.push((COMMON, Some(common)));
        }
        for (&id, file) in &mut self.files {
            let digest = file.digest();
            if std::mem::replace(&mut file.stored, digest) != digest || all && digest.is_some() {
                let entry =
                    digest.map(|_| FollowPosition { files: vec![file.store()], ..Default::default() });
                changes.push((id, entry));
            }
        }
        changes
    }
}

/// Sets the risk of restored files, so that the job fails if one vanished with records while it was stopped.
///
/// At risk are the files with unread bytes, and those that may have been written to since: the newest of each series,
/// and any that was still growing after the series' last file was created. A file in a folder is exempt if it had been
/// idle for [`ABANDONED_AFTER`] longer than the others, so that old files can be cleaned up.
fn assess_risks<F: Format>(files: &mut [FollowedFile<F>], partitions: &Partitions, lister: &Lister) {
    let last_written = files.iter().map(|file| file.stat().modified()).max();
    let is_abandoned = |file: &FollowedFile<F>| {
        Some(file.stat().modified() + ABANDONED_AFTER) < last_written && !lister.is_named(&file.live_path)
    };
    let mut series = HashMap::<_, Vec<&mut FollowedFile<F>>>::new();
    for file in files {
        if file.unread_bytes() > 0 {
            file.risk = file.risk.max(if file.is_gone() { LossRisk::Minor } else { LossRisk::Records });
        }
        if file.is_latest && !file.is_gone() && !is_abandoned(file) {
            series.entry(partitions.key_of(&file.live_path)).or_default().push(file);
        }
    }
    for mut files in series.into_values() {
        files.sort_by_key(|file| Reverse(file.stat().modified_nanos));
        let last_created = files.iter().filter_map(|file| file.stat().created()).max();
        for (index, file) in files.into_iter().enumerate() {
            let is_growing = last_created.is_some_and(|created| file.stat().modified() > created + OVERLAP);
            if (index == 0 || is_growing) && !names::is_compressed(&file.content.path) {
                file.risk = LossRisk::Records;
            }
        }
    }
}

fn start_hash(listed: &ListedFile) -> Option<u64> {
    listed.content().start_hash().ok()
}

/// The start hashes of the rotations that exist at a job's first start, which are never read.
fn history(listing: &[ListedFile]) -> Vec<u64> {
    let (rotations, followed): (Vec<_>, Vec<_>) = listing.iter().partition(|it| it.rotation_of.is_some());
    let mut history = Vec::from_iter(rotations.into_iter().filter_map(start_hash));
    // A copy of a followed file is not history: it may be the only place left with that file's unread end.
    if !history.is_empty() {
        let followed: HashSet<_> = followed.into_iter().filter_map(start_hash).collect();
        history.retain(|hash| !followed.contains(hash));
    }
    history
}

/// Upgrades version 0, which didn't look beside a link's target. Rotations there that are older than the files it was
/// reading become history, or they would now be read as new.
fn history_behind_links<F: Format>(listing: &[ListedFile], files: &[FollowedFile<F>]) -> Vec<u64> {
    let is_history = |listed: &&ListedFile| {
        let Some(live_path) = &listed.rotation_of else { return false };
        let is_older = |file: &FollowedFile<F>| listed.stat().modified_nanos < file.stat().modified_nanos;
        let is_beside_link = names::absolute(&listed.path).parent() == live_path.parent()
            && names::is_rotation_of(&listed.path, live_path);
        !is_beside_link
            && files.iter().filter(|file| file.live_path == *live_path && !file.is_gone()).all(is_older)
    };
    listing.iter().filter(is_history).filter_map(start_hash).collect()
}
