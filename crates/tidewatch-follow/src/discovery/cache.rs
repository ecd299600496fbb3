//! Searches folders for files that have left the followed paths.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use super::{ListedFile, Lister};
use crate::file::{FileId, names};

/// Folder listings that last for one scan, so that a folder is read once however many files are sought in it.
#[derive(Default)]
pub(crate) struct FolderCache {
    by_id: HashMap<PathBuf, HashMap<FileId, ListedFile>>,
    entries: HashMap<PathBuf, Entries>,
}

#[derive(Default)]
struct Entries {
    /// Sorted by name for a binary search, since thousands of files may be sought in one folder.
    files: Vec<OsString>,
    folders: Vec<PathBuf>,
}

impl FolderCache {
    /// The files in the same folder as `path`, whether they are followed or not.
    pub(crate) fn beside(&mut self, path: &Path, lister: &Lister) -> &mut HashMap<FileId, ListedFile> {
        let list = || names::beside(path).into_iter().filter_map(|path| lister.file_at(path, None)).collect();
        self.by_id.entry(names::folder_of(path).to_owned()).or_insert_with(|| by_id(list()))
    }

    /// The files whose names start with `live`'s stem (`app`, for `app.log`), in its folder and one folder down.
    pub(crate) fn with_stem_of(&mut self, live: &Path) -> Vec<PathBuf> {
        let (folder, name) = (names::folder_of(live), live.file_name().unwrap_or_default());
        // Skip a subfolder that has its own `app.log`: the rotations in it belong to that file.
        let below = self.entries_of(folder).folders.iter().filter(|below| !below.join(name).exists());
        let (folders, mut paths) = (Vec::from_iter(below.cloned().chain([folder.to_owned()])), Vec::new());
        let stem = live.file_stem().unwrap_or(name);
        for folder in folders {
            let files = &self.entries_of(&folder).files;
            let from_stem = files[files.partition_point(|file| file.as_os_str() < stem)..].iter();
            let matching =
                from_stem.take_while(|file| file.as_encoded_bytes().starts_with(stem.as_encoded_bytes()));
            paths.extend(matching.map(|file| folder.join(file)));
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

/// Indexes files by id. Of two paths to one file, the first is kept.
pub(crate) fn by_id(files: Vec<ListedFile>) -> HashMap<FileId, ListedFile> {
    files.into_iter().rev().map(|file| (file.stat().id, file)).collect()
}
