//! Reconciles the registry with the file system: finds the files that are new, or have grown, moved, shrunk or gone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use tidewatch::ProcessingTime;

use super::FileRegistry;
use crate::decode::Format;
use crate::discovery::{FolderCache, ListedFile, Lister, by_id};
use crate::file::{
    FileId, FileStat, FileState, FollowedFile, LossRisk, ReadError, TrackingId, current_metadata, names,
};

/// How long an idle file is still followed after it has left the followed paths, in case its writer still has it open.
const MOVED_AWAY_FOR: Duration = Duration::from_secs(3600);
/// The same for a deleted file. It is shorter, because holding the file open keeps its space from being freed.
const REMOVED_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct ScanResult {
    /// The paths that can't be read, each with its error.
    pub(crate) unreadable: BTreeMap<PathBuf, String>,
    /// Whether files changed during the scan in a way that may have hidden others, so that it must be repeated.
    pub(crate) is_stale: bool,
}

impl<F: Format> FileRegistry<F> {
    pub(crate) fn scan(&mut self, now: ProcessingTime) -> ScanResult {
        let listing = self.lister.list();
        let (mut scan, mut cache, mut listed) =
            (ScanResult::default(), FolderCache::default(), by_id(listing.files));
        let (mut lost, mut moved, mut removed) = (Vec::new(), Vec::new(), HashSet::new());
        // These files may have been rotated any number of times while the job was stopped, so seek their rotations.
        let is_unknown = |file: &FollowedFile<F>| {
            file.is_restored && file.risk == LossRisk::Records && (file.is_gone() || file.progress.is_none())
        };
        let unknown = self.files.iter().filter(|(_, file)| is_unknown(file));
        let mut sought = Vec::from_iter(unknown.map(|(&id, file)| (id, file.stat())));
        for id in Vec::from_iter(self.files.iter().filter(|(_, file)| !file.is_gone()).map(|(&id, _)| id)) {
            let Some(file) = self.files.get_mut(&id) else { continue };
            let (before, risk) = (file.stat(), file.risk_before_scan());
            let in_listing = listed.remove(&before.id);
            let is_listed = in_listing.is_some();
            let Some(found) = in_listing.or_else(|| find_unlisted(file, &self.lister, &mut cache, now))
            else {
                let is_in_place =
                    file.content.path.metadata().is_ok_and(|it| FileStat::of(&it).id == before.id);
                let is_followed = self.lister.covers(&file.live_path) && !is_in_place;
                file.mark_gone(if is_followed { risk } else { LossRisk::None }, now);
                lost.push((id, before));
                continue;
            };
            if found.metadata.nlink() == 0 {
                removed.insert(id);
            }
            let stays = found.path.as_os_str() == file.content.path.as_os_str();
            let old_path = (!stays).then(|| file.content.path.clone());
            if !stays {
                file.move_to(found.path.clone(), now);
                moved.extend(file.is_rotated.then_some(id));
                sought.extend((file.is_rotated && file.is_latest && !is_listed).then_some((id, before)));
            }
            if !is_listed && !file.is_rotated && listing.failures.is_empty() {
                (file.is_rotated, file.changed_at) = (true, now);
                sought.push((id, before));
            } else if is_listed && file.is_rotated && file.is_latest {
                file.is_rotated = names::absolute(&found.path) != file.live_path;
            }
            match file.update(found.stat(), now) {
                Ok(true) => {
                    if found.metadata.len() > before.size && !file.is_rotated && file.progress.is_some() {
                        self.partitions.note_growth(&file.live_path, now, &mut self.notices);
                    }
                }
                Ok(false) => {
                    file.content.path = old_path.unwrap_or_else(|| found.path.clone());
                    file.content.set_stat(before);
                    file.mark_gone(risk, now);
                    lost.push((id, before));
                    listed.extend(is_listed.then_some((before.id, found)));
                }
                Err(ReadError::Unreadable(why)) => _ = scan.unreadable.insert(found.path, why.to_string()),
                Err(_) => scan.is_stale = true,
            }
            self.note_use(id);
        }
        self.add_listed(listed, now);
        // Scan again after a loss: the copy of a truncated file may have been made just after the listing.
        scan.is_stale |= !lost.is_empty();
        self.lost_originals.extend(lost.iter().map(|lost| lost.0));
        sought.append(&mut lost);
        self.add_unlisted_rotations(&sought, &mut cache, now);
        self.forget_gone_files(now);
        self.update_live_paths(&moved);
        for (path, error) in listing.failures {
            let live_path = names::absolute(&path);
            let was_rotated = |(id, file): (&TrackingId, &FollowedFile<F>)| {
                file.live_path == live_path && file.is_latest && !file.is_gone() && !removed.contains(id)
            };
            if error.kind() != ErrorKind::NotFound || !self.files.iter().any(was_rotated) {
                scan.unreadable.insert(path, error.to_string());
            }
        }
        scan
    }

    fn add_listed(&mut self, listed: HashMap<FileId, ListedFile>, now: ProcessingTime) {
        let mut listed: Vec<_> = listed.into_values().collect();
        listed.sort_by(|a, b| a.path.cmp(&b.path));
        for ListedFile { path, metadata, rotation_of } in listed {
            let is_sibling = rotation_of.is_some();
            let in_folder =
                || names::live_file_of(&path).filter(|_| !self.lister.is_named(&names::absolute(&path)));
            let live_path = rotation_of.or_else(in_folder).unwrap_or_else(|| path.clone());
            let mut file = FollowedFile::new(path, &metadata, &live_path, now);
            file.is_sibling = is_sibling;
            self.add(file);
        }
    }

    /// Updates live paths after renames. A file that has moved to another's live path is not rotated: it is now the
    /// live file there. A rotated file stops being the latest once a new one is at its live path.
    fn update_live_paths(&mut self, moved: &[TrackingId]) {
        if !moved.is_empty() {
            let live_paths: HashSet<_> = self.files.values().map(|file| file.live_path.clone()).collect();
            for id in moved {
                let Some(file) = self.files.get_mut(id).filter(|file| !file.is_gone()) else { continue };
                let path = names::absolute(&file.content.path);
                let has_new_paths = !self.lister.covers(&file.live_path) && self.lister.covers(&path);
                if live_paths.contains(&path) || self.lister.is_named(&path) || has_new_paths {
                    (file.live_path, file.is_rotated, file.is_latest) = (path, false, true);
                }
            }
        }
        let has_left = |file: &FollowedFile<F>| file.is_latest && (file.is_rotated || file.is_gone());
        let left: HashSet<_> =
            self.files.values().filter(|file| has_left(file)).map(|file| &file.live_path).collect();
        let live = self.present().filter(|file| !file.is_rotated);
        let taken: HashSet<_> =
            live.filter(|file| left.contains(&file.live_path)).map(|file| file.live_path.clone()).collect();
        for file in self.files.values_mut().filter(|file| has_left(file) && taken.contains(&file.live_path)) {
            file.is_latest = false;
        }
    }
}

/// Finds a file that the listing lacks: at its last path, under another name in that folder, or by its open descriptor.
fn find_unlisted<F: Format>(
    file: &FollowedFile<F>,
    lister: &Lister,
    cache: &mut FolderCache,
    now: ProcessingTime,
) -> Option<ListedFile> {
    let (path, id) = (&file.content.path, file.stat().id);
    let at = |metadata| ListedFile::new(path.clone(), metadata);
    let as_before = path.is_file().then(|| current_metadata(path).ok()).flatten();
    let as_before = as_before.filter(|metadata| FileStat::of(metadata).id == id);
    let found = match (as_before, file.content.metadata_if_open()) {
        // The file hasn't moved, so the job must have been resumed with other paths.
        (Some(_), _) if !file.is_rotated => None,
        (Some(metadata), _) => Some(at(metadata)),
        (None, Some(metadata)) if file.is_rotated && metadata.nlink() == 0 => Some(at(metadata)),
        // With no fingerprint and no creation time, the file can't be told from another that reuses its inode.
        (None, None) if file.progress.is_none() && id.2 == 0 => None,
        (None, open) => {
            let renamed = cache.beside(path, lister).remove(&id);
            renamed
                .or_else(|| cache.beside(&file.live_path.canonicalize().ok()?, lister).remove(&id))
                .or(open.map(at))
        }
    }?;
    let retention = if found.metadata.nlink() == 0 { REMOVED_FOR } else { MOVED_AWAY_FOR };
    let is_idle = file.is_rotated && file.state != FileState::Unread && found.stat() == file.stat();
    (!is_idle || now.since(file.changed_at) < retention).then_some(found)
}
