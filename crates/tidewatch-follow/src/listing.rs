//! Finds the files that are to be followed.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use crate::content::{FileId, Stamp};
use crate::names;

/// A folder that changed this recently can change again and keep its modification time.
const TIMESTAMP_GRAIN: Duration = Duration::from_secs(2);
const MOST_WALKS: usize = 3;

pub(crate) struct Found {
    pub(crate) path: PathBuf,
    pub(crate) metadata: Metadata,
    /// The named file that it lies beside, if that is the only reason to follow it.
    pub(crate) rotation_of: Option<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) files: Vec<Found>,
    pub(crate) failures: Vec<(PathBuf, io::Error)>,
}

pub(crate) struct Lister {
    roots: Vec<PathBuf>,
    left_out: Vec<PathBuf>,
    /// As they were before they were last listed.
    folders: Vec<(PathBuf, Option<Stamp>)>,
    /// The names beside each named file, since its folder may be large.
    rotations: HashMap<PathBuf, (Stamp, Vec<PathBuf>)>,
    /// By id, because a path can be spelt in many ways.
    left_out_ids: HashSet<FileId>,
}

impl Lister {
    pub(crate) fn new(roots: Vec<PathBuf>, left_out: Vec<PathBuf>) -> Self {
        Self { roots, left_out, folders: Vec::new(), rotations: HashMap::new(), left_out_ids: HashSet::new() }
    }

    pub(crate) fn list(&mut self) -> Listing {
        // A walk can miss a file that is renamed meanwhile.
        for _ in 1..MOST_WALKS {
            let listing = self.walk();
            if !self.have_names_changed() {
                return listing;
            }
        }
        self.walk()
    }

    pub(crate) fn folder_count(&self) -> usize {
        self.folders.len()
    }

    pub(crate) fn have_names_changed(&self) -> bool {
        self.folders.iter().any(|(folder, stamp)| stamp_of(folder) != *stamp)
    }

    pub(crate) fn is_named(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| names::absolute(root) == path)
    }

    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(names::absolute(root)))
    }

    /// The files in the same folder as `path`, whether they are followed or not.
    pub(crate) fn beside(&self, path: &Path) -> Vec<Found> {
        names::beside(path).into_iter().filter_map(|path| self.file_at(path, None)).collect()
    }

    fn file_at(&self, path: PathBuf, rotation_of: Option<PathBuf>) -> Option<Found> {
        let metadata = path.metadata().ok().filter(|it| it.is_file() && !self.is_left_out(it))?;
        Some(Found { path, metadata, rotation_of })
    }

    fn is_left_out(&self, metadata: &Metadata) -> bool {
        self.left_out_ids.contains(&Stamp::of(metadata).id)
    }

    fn walk(&mut self) -> Listing {
        let (mut listing, mut rotations) = (Listing::default(), Vec::new());
        self.folders.clear();
        self.left_out_ids.clear();
        for root in self.roots.clone() {
            match root.metadata() {
                Ok(metadata) if metadata.is_dir() => {
                    self.walk_folder(&root, &mut listing);
                    continue;
                }
                Ok(metadata) if metadata.is_file() => {
                    listing.files.push(Found { path: root.clone(), metadata, rotation_of: None });
                }
                Ok(_) => {
                    listing.failures.push((root.clone(), io::Error::other("it is not a file or a folder")))
                }
                Err(error) => listing.failures.push((root.clone(), error)),
            }
            let paths = self.rotations_of(&root).into_iter();
            rotations.extend(paths.filter_map(|path| self.file_at(path, Some(names::absolute(&root)))));
        }
        listing.files.append(&mut rotations);
        // Last, or a file that is created during the walk could slip through.
        self.left_out_ids.extend(self.left_out.iter().filter_map(|path| Some(stamp_of(path)?.id)));
        listing.files.retain(|file| !self.is_left_out(&file.metadata));
        listing
    }

    fn walk_folder(&mut self, root: &Path, listing: &mut Listing) {
        let mut entries = WalkDir::new(root).follow_links(true).into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    listing.fail(path, error.into_io_error());
                    continue;
                }
            };
            let is_hidden = entry.depth() > 0 && names::is_hidden(entry.path());
            if entry.file_type().is_dir() {
                let stamp = stamp_of(entry.path());
                let is_it = |path: &PathBuf| stamp_of(path).zip(stamp).is_some_and(|(a, b)| a.id == b.id);
                if is_hidden || entry.depth() > 0 && self.left_out.iter().any(is_it) {
                    entries.skip_current_dir();
                } else {
                    self.folders.push((entry.into_path(), stamp));
                }
            } else if entry.file_type().is_file() && !is_hidden {
                match entry.path().metadata() {
                    Ok(metadata) => {
                        listing.files.push(Found { path: entry.into_path(), metadata, rotation_of: None })
                    }
                    Err(error) => listing.fail(entry.into_path(), Some(error)),
                }
            }
        }
    }

    fn rotations_of(&mut self, live: &Path) -> Vec<PathBuf> {
        let folder = names::folder_of(live);
        let Ok(metadata) = folder.metadata() else { return Vec::new() };
        let stamp = Stamp::of(&metadata);
        self.folders.push((folder.to_owned(), Some(stamp)));
        if let Some((_, paths)) = self.rotations.get(live).filter(|known| known.0 == stamp) {
            return paths.clone();
        }
        let age = metadata.modified().ok().and_then(|time| SystemTime::now().duration_since(time).ok());
        let mut paths = names::beside(live);
        paths.retain(|path| names::is_rotation_of(path, live));
        if age.is_some_and(|age| age > TIMESTAMP_GRAIN) {
            self.rotations.insert(live.to_owned(), (stamp, paths.clone()));
        }
        paths
    }
}

impl Listing {
    /// A link that leads nowhere or in a circle hides no records, and neither does a file that was just removed.
    fn fail(&mut self, path: PathBuf, error: Option<io::Error>) {
        let error = error.filter(|error| error.kind() != ErrorKind::NotFound && !names::is_hidden(&path));
        self.failures.extend(error.map(|error| (path, error)));
    }
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    path.metadata().ok().as_ref().map(Stamp::of)
}
