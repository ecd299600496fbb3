//! Looks for a named file's rotations where no listing finds them: under names like `app-1.log.gz`, and in a folder beside it,
//! as logrotate's `olddir` has them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use tidewatch::ProcessingTime;

use super::Table;
use crate::content::{Content, FileId, Stamp};
use crate::format::Format;
use crate::listing::{Found, Lister};
use crate::log::{Log, LogId};
use crate::names;

/// The folders that have been searched in this look.
#[derive(Default)]
pub(super) struct Searched {
    by_id: HashMap<PathBuf, HashMap<FileId, Found>>,
    entries: HashMap<PathBuf, Entries>,
}

#[derive(Default)]
struct Entries {
    /// Sorted, since thousands of named files may be sought in one folder.
    files: Vec<OsString>,
    folders: Vec<PathBuf>,
}

impl Searched {
    pub(super) fn beside(&mut self, path: &Path, lister: &Lister) -> &mut HashMap<FileId, Found> {
        self.by_id.entry(names::folder_of(path).to_owned()).or_insert_with(|| by_id(lister.beside(path)))
    }

    /// The paths that begin as `live` is named, beside it and one folder down.
    pub(super) fn namesakes(&mut self, live: &Path) -> Vec<PathBuf> {
        let (folder, name) = (names::folder_of(live), live.file_name().unwrap_or_default());
        // A folder with a file of the same name has the rotations of that one.
        let below = self.entries_of(folder).folders.iter().filter(|below| !below.join(name).exists());
        let (folders, mut paths) = (Vec::from_iter(below.cloned().chain([folder.to_owned()])), Vec::new());
        let stem = live.file_stem().unwrap_or(name);
        for folder in folders {
            let files = &self.entries_of(&folder).files;
            let from_stem = files[files.partition_point(|file| file.as_os_str() < stem)..].iter();
            let namesakes =
                from_stem.take_while(|file| file.as_encoded_bytes().starts_with(stem.as_encoded_bytes()));
            paths.extend(namesakes.map(|file| folder.join(file)));
        }
        paths
    }

    fn entries_of(&mut self, folder: &Path) -> &Entries {
        self.entries.entry(folder.to_owned()).or_insert_with(|| {
            let is_folder =
                |entry: &DirEntry| !entry.file_type().is_ok_and(|it| it.is_file()) && entry.path().is_dir();
            let (folders, files): (Vec<_>, Vec<_>) =
                folder.read_dir().into_iter().flatten().flatten().partition(is_folder);
            let mut files = Vec::from_iter(files.iter().map(DirEntry::file_name));
            files.sort_unstable();
            Entries { files, folders: folders.iter().map(DirEntry::path).collect() }
        })
    }
}

impl<F: Format> Table<F> {
    /// Each of `sought` is a log whose file has gone or been rotated, with its stamp from before that.
    pub(super) fn add_unlisted_rotations(
        &mut self,
        sought: &[(LogId, Stamp)],
        searched: &mut Searched,
        now: ProcessingTime,
    ) {
        if sought.is_empty() {
            return;
        }
        let present = self.logs.values().filter(|log| !log.is_gone());
        let mut known: HashSet<_> = present.map(|log| log.content.stamp().id).collect();
        for &(id, before) in sought {
            let may_have_more =
                |log: &Log<F>| !log.is_rotated || log.is_latest || log.needs_check || log.unread_bytes() > 0;
            let Some(log) =
                self.logs.get(&id).filter(|log| may_have_more(log) && self.lister.is_named(&log.home))
            else {
                continue;
            };
            let (home, found) = (log.home.clone(), self.rotations_of(log, before, &known, searched));
            for file in found.into_iter().filter(|file| known.insert(Stamp::of(&file.metadata).id)) {
                self.add(Log::new(file.path, &file.metadata, &home, now));
            }
        }
    }

    /// The files that hold the log's content, and those that were rotated after it.
    fn rotations_of(
        &self,
        log: &Log<F>,
        before: Stamp,
        known: &HashSet<FileId>,
        searched: &mut Searched,
    ) -> Vec<Found> {
        let live = log.home.canonicalize().ok().filter(|_| log.home.is_symlink()).unwrap_or(log.home.clone());
        let files = searched.namesakes(&live).into_iter().filter_map(|path| self.lister.file_at(path, None));
        let first = log.progress.as_ref().and_then(|progress| progress.first_timed);
        let is_copy = |file: &Found| {
            let mut content = Content::new(file.path.clone(), Stamp::of(&file.metadata));
            first.is_some_and(|first| matches!(content.still_has(first), Ok(true)))
        };
        let is_new = |file: &Found| !known.contains(&Stamp::of(&file.metadata).id) && file.path != live;
        let (mut rotations, others): (Vec<_>, Vec<_>) = files.filter(is_new).partition(is_copy);
        // Where the log's own content went shows how its rotations are named.
        let examples =
            rotations.iter().map(|copy| &copy.path).chain((!log.is_gone()).then_some(&log.content.path));
        let examples = Vec::from_iter(examples.filter(|it| !names::differ_in_numbers(it, &live)).cloned());
        let is_later_rotation = |file: &Found| {
            let is_named_so = names::is_rotation_of(&file.path, &live)
                || examples.iter().any(|example| names::differ_in_numbers(example, &file.path));
            is_named_so && Stamp::of(&file.metadata).modified_nanos >= before.modified_nanos
        };
        rotations.extend(others.into_iter().filter(is_later_rotation));
        rotations
    }
}

/// Of two names for one file, the first counts.
pub(super) fn by_id(files: Vec<Found>) -> HashMap<FileId, Found> {
    files.into_iter().rev().map(|file| (Stamp::of(&file.metadata).id, file)).collect()
}
