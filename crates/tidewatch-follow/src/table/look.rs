//! Holds the table against what the file system has now.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use tidewatch::ProcessingTime;

use super::Table;
use super::search::{Searched, by_id};
use crate::content::{FileId, Halt, Stamp, current_metadata};
use crate::format::Format;
use crate::listing::{Found, Lister};
use crate::log::{Log, LogId, Stake, State};
use crate::names;

/// For how long a file is still read after it has left the followed paths and fallen still.
const MOVED_AWAY_FOR: Duration = Duration::from_secs(3600);
/// Shorter, because holding it open keeps its space from being freed.
const REMOVED_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Look {
    /// What can't be read, and why.
    pub(crate) troubles: BTreeMap<PathBuf, String>,
    /// Files changed meanwhile in a way that may have hidden others.
    pub(crate) is_stale: bool,
}

impl<F: Format> Table<F> {
    pub(crate) fn look(&mut self, now: ProcessingTime) -> Look {
        let listing = self.lister.list();
        let (mut look, mut searched, mut listed) =
            (Look::default(), Searched::default(), by_id(listing.files));
        let (mut lost, mut moved, mut removed) = (Vec::new(), Vec::new(), HashSet::new());
        // A file may have been rotated any number of times since these were last seen.
        let is_unknown = |log: &Log<F>| {
            log.is_restored && log.stake == Stake::Records && (log.is_gone() || log.progress.is_none())
        };
        let mut sought = Vec::from_iter(
            self.logs.iter().filter(|(_, log)| is_unknown(log)).map(|(&id, log)| (id, log.content.stamp())),
        );
        for id in self.logs.iter().filter(|(_, log)| !log.is_gone()).map(|(&id, _)| id).collect::<Vec<_>>() {
            let Some(log) = self.logs.get_mut(&id) else { continue };
            let (before, stake) = (log.content.stamp(), log.stake_before_look());
            let in_listing = listed.remove(&before.id);
            let is_listed = in_listing.is_some();
            let Some(found) = in_listing.or_else(|| find_unlisted(log, &self.lister, &mut searched, now))
            else {
                let is_in_place = log.content.path.metadata().is_ok_and(|it| Stamp::of(&it).id == before.id);
                let is_followed = self.lister.covers(&log.home) && !is_in_place;
                log.lose_file(if is_followed { stake } else { Stake::Nothing }, now);
                lost.push((id, before));
                continue;
            };
            if found.metadata.nlink() == 0 {
                removed.insert(id);
            }
            let stays = found.path.as_os_str() == log.content.path.as_os_str();
            let old_path = (!stays).then(|| log.content.path.clone());
            if !stays {
                log.move_to(found.path.clone(), now);
                moved.extend(log.is_rotated.then_some(id));
                sought.extend((log.is_rotated && log.is_latest && !is_listed).then_some((id, before)));
            }
            if !is_listed && !log.is_rotated && listing.failures.is_empty() {
                (log.is_rotated, log.changed_at) = (true, now);
                sought.push((id, before));
            } else if is_listed && log.is_rotated && log.is_latest {
                log.is_rotated = names::absolute(&found.path) != log.home;
            }
            match log.update(Stamp::of(&found.metadata), now) {
                Ok(true)
                    if found.metadata.len() > before.size && !log.is_rotated && log.progress.is_some() =>
                {
                    self.partitions.note_growth(&log.home, now, &mut self.notices);
                }
                Ok(true) => {}
                Ok(false) => {
                    log.content.path = old_path.unwrap_or_else(|| found.path.clone());
                    log.content.restamp(before);
                    log.lose_file(stake, now);
                    lost.push((id, before));
                    listed.extend(is_listed.then_some((before.id, found)));
                }
                Err(Halt::Unreadable(error)) => _ = look.troubles.insert(found.path, error.to_string()),
                Err(_) => look.is_stale = true,
            }
            self.note_use(id);
        }
        self.add_listed(listed, now);
        // The copy of a truncated file may have been made just after the listing.
        look.is_stale |= !lost.is_empty();
        self.vacated.extend(lost.iter().map(|lost| lost.0));
        sought.append(&mut lost);
        self.add_unlisted_rotations(&sought, &mut searched, now);
        self.forget_gone_files(now);
        self.settle_homes(&moved);
        for (path, error) in listing.failures {
            let home = names::absolute(&path);
            let was_rotated = |(id, log): (&LogId, &Log<F>)| {
                log.home == home && log.is_latest && !log.is_gone() && !removed.contains(id)
            };
            if error.kind() != ErrorKind::NotFound || !self.logs.iter().any(was_rotated) {
                look.troubles.insert(path, error.to_string());
            }
        }
        look
    }

    fn add_listed(&mut self, listed: HashMap<FileId, Found>, now: ProcessingTime) {
        let mut listed: Vec<_> = listed.into_values().collect();
        listed.sort_by(|a, b| a.path.cmp(&b.path));
        for Found { path, metadata, rotation_of } in listed {
            let is_beside = rotation_of.is_some();
            let in_folder =
                || names::live_file_of(&path).filter(|_| !self.lister.is_named(&names::absolute(&path)));
            let home = rotation_of.or_else(in_folder).unwrap_or_else(|| path.clone());
            let mut log = Log::new(path, &metadata, &home, now);
            log.is_beside = is_beside;
            self.add(log);
        }
    }

    /// A file that is renamed to where another was written is not rotated: it has taken that one's place.
    fn settle_homes(&mut self, moved: &[LogId]) {
        if !moved.is_empty() {
            let homes: HashSet<_> = self.logs.values().map(|log| log.home.clone()).collect();
            for id in moved {
                let Some(log) = self.logs.get_mut(id).filter(|log| !log.is_gone()) else { continue };
                let path = names::absolute(&log.content.path);
                let has_new_paths = !self.lister.covers(&log.home) && self.lister.covers(&path);
                if homes.contains(&path) || self.lister.is_named(&path) || has_new_paths {
                    (log.home, log.is_rotated, log.is_latest) = (path, false, true);
                }
            }
        }
        let has_left = |log: &Log<F>| log.is_latest && (log.is_rotated || log.is_gone());
        let left: HashSet<_> = self.logs.values().filter(|log| has_left(log)).map(|log| &log.home).collect();
        let at_home = self.logs.values().filter(|log| !log.is_rotated && !log.is_gone());
        let taken: HashSet<_> =
            at_home.filter(|log| left.contains(&log.home)).map(|log| log.home.clone()).collect();
        for log in self.logs.values_mut().filter(|log| has_left(log) && taken.contains(&log.home)) {
            log.is_latest = false;
        }
    }
}

/// A file that has left the followed paths: under the name it was last found by, under another beside it, or still open.
fn find_unlisted<F: Format>(
    log: &Log<F>,
    lister: &Lister,
    searched: &mut Searched,
    now: ProcessingTime,
) -> Option<Found> {
    let (path, id) = (&log.content.path, log.content.stamp().id);
    let at = |metadata| Found { path: path.clone(), metadata, rotation_of: None };
    let as_before = path.is_file().then(|| current_metadata(path).ok()).flatten();
    let as_before = as_before.filter(|metadata| Stamp::of(metadata).id == id);
    let found = match (as_before, log.content.metadata_if_open()) {
        // It hasn't moved, so the job now follows other paths.
        (Some(_), _) if !log.is_rotated => None,
        (Some(metadata), _) => Some(at(metadata)),
        (None, Some(metadata)) if log.is_rotated && metadata.nlink() == 0 => Some(at(metadata)),
        // With no content and no time of creation to know it by, it could be any file that has been given its inode.
        (None, None) if log.progress.is_none() && id.2 == 0 => None,
        (None, open) => {
            let renamed = searched.beside(path, lister).remove(&id);
            renamed
                .or_else(|| searched.beside(&log.home.canonicalize().ok()?, lister).remove(&id))
                .or(open.map(at))
        }
    }?;
    let patience = if found.metadata.nlink() == 0 { REMOVED_FOR } else { MOVED_AWAY_FOR };
    let is_idle =
        log.is_rotated && log.state != State::Unread && Stamp::of(&found.metadata) == log.content.stamp();
    (!is_idle || now.since(log.changed_at) < patience).then_some(found)
}
