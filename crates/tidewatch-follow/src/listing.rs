//! Finds the files that are to be followed.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use walkdir::WalkDir;

use crate::content::{FileId, Stamp, current_metadata};
use crate::names;

/// A folder that changed this recently can change again and keep its modification time.
const TIMESTAMP_GRAIN: Duration = Duration::from_secs(2);
const MOST_WALKS: usize = 3;

pub(crate) struct Found {
    pub(crate) path: PathBuf,
    pub(crate) metadata: Metadata,
    /// The named file or the link that it is a rotation of, if that is the only reason to follow it.
    pub(crate) rotation_of: Option<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) files: Vec<Found>,
    pub(crate) failures: Vec<(PathBuf, io::Error)>,
}

/// The files in one folder that are named like rotations.
struct Rotations {
    stamp: Stamp,
    stamp_seen_at: Instant,
    /// The folder was listed so long after it changed that any further change will show in its stamp.
    is_settled: bool,
    /// By the name of the file that they may be rotations of.
    names: HashMap<OsString, Vec<OsString>>,
}

pub(crate) struct Lister {
    pub(crate) roots: Vec<PathBuf>,
    absolute_roots: HashSet<PathBuf>,
    left_out: Vec<PathBuf>,
    /// As they were before they were last listed.
    folders: Vec<(PathBuf, Option<Stamp>)>,
    /// By folder, since one may be large and hold many named files.
    rotations: HashMap<PathBuf, Rotations>,
    /// By id, because a path can be spelt in many ways.
    left_out_ids: HashSet<FileId>,
}

impl Lister {
    pub(crate) fn new(roots: Vec<PathBuf>, left_out: Vec<PathBuf>) -> Self {
        let absolute_roots = roots.iter().map(|root| names::absolute(root)).collect();
        let (folders, rotations, left_out_ids) = Default::default();
        Self { roots, absolute_roots, left_out, folders, rotations, left_out_ids }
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
        self.absolute_roots.contains(path)
    }

    pub(crate) fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.is_named(folder))
    }

    /// The files in the same folder as `path`, whether they are followed or not.
    pub(crate) fn beside(&self, path: &Path) -> Vec<Found> {
        names::beside(path).into_iter().filter_map(|path| self.file_at(path, None)).collect()
    }

    pub(crate) fn file_at(&self, path: PathBuf, rotation_of: Option<PathBuf>) -> Option<Found> {
        let metadata =
            path.is_file().then(|| current_metadata(&path))?.ok().filter(|it| !self.is_left_out(it))?;
        Some(Found { path, metadata, rotation_of })
    }

    fn is_left_out(&self, metadata: &Metadata) -> bool {
        self.left_out_ids.contains(&Stamp::of(metadata).id)
    }

    /// Such as `out.csv.1`, which holds the job's own lines. A file that the user named is read all the same.
    fn is_rotation_of_left_out(&self, path: &Path) -> bool {
        let is_beside = |it: &PathBuf| names::absolute(it).parent() == names::absolute(path).parent();
        self.left_out.iter().any(|it| names::is_rotation_of(path, it) && is_beside(it))
            && !self.is_named(&names::absolute(path))
    }

    fn walk(&mut self) -> Listing {
        // The named files and the links, whose rotations lie beside them and not in a followed folder.
        let (mut listing, mut live) = (Listing::default(), Vec::new());
        self.folders.clear();
        self.left_out_ids.clear();
        for root in self.roots.clone() {
            match root.metadata().and_then(|it| if it.is_file() { current_metadata(&root) } else { Ok(it) }) {
                Ok(metadata) if metadata.is_dir() => {
                    self.walk_folder(&root, &mut listing, &mut live);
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
            live.push(root);
        }
        self.add_rotations(&live, &mut listing);
        // Last, or a file that is created during the walk could slip through.
        self.left_out_ids.extend(self.left_out.iter().filter_map(|path| Some(stamp_of(path)?.id)));
        listing
            .files
            .retain(|file| !self.is_left_out(&file.metadata) && !self.is_rotation_of_left_out(&file.path));
        listing
    }

    fn walk_folder(&mut self, root: &Path, listing: &mut Listing, links: &mut Vec<PathBuf>) {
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
            } else if entry.file_type().is_file() && !is_hidden && !is_unread_rotation(entry.path()) {
                links.extend(entry.path_is_symlink().then(|| entry.path().to_owned()));
                match current_metadata(entry.path()) {
                    Ok(metadata) => {
                        listing.files.push(Found { path: entry.into_path(), metadata, rotation_of: None })
                    }
                    Err(error) => listing.fail(entry.into_path(), Some(error)),
                }
            }
        }
    }

    fn add_rotations(&mut self, live: &[PathBuf], listing: &mut Listing) {
        let mut earlier = std::mem::take(&mut self.rotations);
        for path in live {
            // Kubernetes rotates the file that a link leads to, and leaves the link.
            let target = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
            for place in [path].into_iter().chain(&target) {
                let folder = names::folder_of(place);
                if !self.rotations.contains_key(folder) {
                    let Some(rotations) = Rotations::beside(place, earlier.remove(folder)) else { continue };
                    self.folders.push((folder.to_owned(), Some(rotations.stamp)));
                    self.rotations.insert(folder.to_owned(), rotations);
                }
                let found = place.file_name().and_then(|name| self.rotations[folder].names.get(name));
                let paths = found.into_iter().flatten().map(|name| place.with_file_name(name));
                listing.files.extend(paths.filter_map(|it| self.file_at(it, Some(names::absolute(path)))));
            }
        }
    }
}

impl Rotations {
    fn beside(path: &Path, earlier: Option<Self>) -> Option<Self> {
        let folder = names::folder_of(path);
        let stamp = Stamp::of(&folder.is_dir().then(|| current_metadata(folder))?.ok()?);
        let stamp_seen_at = match earlier.filter(|earlier| earlier.stamp == stamp) {
            Some(earlier) if earlier.is_settled => return Some(earlier),
            earlier => earlier.map_or_else(Instant::now, |earlier| earlier.stamp_seen_at),
        };
        let is_settled = stamp_seen_at.elapsed() > TIMESTAMP_GRAIN;
        let mut rotations = Self { stamp, stamp_seen_at, is_settled, names: HashMap::new() };
        for path in names::beside(path) {
            for live in names::rotated_from(&path) {
                let [live, own] = [&live, &path].map(|it| it.file_name().unwrap_or_default().to_owned());
                rotations.names.entry(live).or_default().push(own);
            }
        }
        Some(rotations)
    }
}

impl Listing {
    /// A link that leads nowhere or in a circle hides no records, and neither does a file that was just removed.
    fn fail(&mut self, path: PathBuf, error: Option<io::Error>) {
        let error = error.filter(|error| error.kind() != ErrorKind::NotFound && !names::is_hidden(&path));
        self.failures.extend(error.map(|error| (path, error)));
    }
}

/// Such as `app.log.1.xz` beside `app.log`. If it held unread lines, the file that it was made from counts as lost.
fn is_unread_rotation(path: &Path) -> bool {
    names::without_unread_compression(path)
        .is_some_and(|it| names::rotated_from(&it).any(|live| live.is_file()))
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    path.metadata().ok().as_ref().map(Stamp::of)
}
