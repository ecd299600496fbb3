//! Lists the files under the named paths, and the rotations beside named files and symbolic links.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use walkdir::WalkDir;

use crate::file::{Content, FileId, FileStat, current_metadata, names};

/// A folder that changed within this time can change again without its modification time moving.
const MTIME_RESOLUTION: Duration = Duration::from_secs(2);
const MAX_WALKS: usize = 3;

pub(crate) struct ListedFile {
    pub(crate) path: PathBuf,
    pub(crate) metadata: Metadata,
    /// The named file or link that this is a rotation of, if that is the only reason to follow it.
    pub(crate) rotation_of: Option<PathBuf>,
}

impl ListedFile {
    pub(crate) fn new(path: PathBuf, metadata: Metadata) -> Self {
        Self { path, metadata, rotation_of: None }
    }

    pub(crate) fn stat(&self) -> FileStat {
        FileStat::of(&self.metadata)
    }

    pub(crate) fn content(&self) -> Content {
        Content::new(self.path.clone(), self.stat())
    }
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) files: Vec<ListedFile>,
    pub(crate) failures: Vec<(PathBuf, io::Error)>,
}

/// A cached listing of the files in one folder that are named like rotations.
struct Rotations {
    stat: FileStat,
    stat_seen_at: Instant,
    /// Whether the folder was listed so long after its last change that any further change will show in `stat`.
    is_stable: bool,
    /// The rotations' names, by the name of the live file: `app.log` maps to `app.log.1` and `app.log.2.gz`.
    names: HashMap<OsString, Vec<OsString>>,
}

/// Walks the named paths, and remembers enough to detect cheaply that files were added, removed or renamed.
#[derive(Default)]
pub(crate) struct Lister {
    pub(crate) roots: Vec<PathBuf>,
    absolute_roots: HashSet<PathBuf>,
    excluded: Vec<PathBuf>,
    /// Each folder of the last walk, with its metadata from just before it was read.
    folders: Vec<(PathBuf, Option<FileStat>)>,
    /// Cached by folder, since a large folder may hold many named files.
    rotations: HashMap<PathBuf, Rotations>,
    /// Excluded files are matched by id, because a path can be spelt in many ways.
    excluded_ids: HashSet<FileId>,
}

impl Lister {
    pub(crate) fn new(roots: Vec<PathBuf>, excluded: Vec<PathBuf>) -> Self {
        let absolute_roots = roots.iter().map(|root| names::absolute(root)).collect();
        Self { roots, absolute_roots, excluded, ..Self::default() }
    }

    pub(crate) fn list(&mut self) -> Listing {
        // A walk can miss a file that is renamed while it runs, so walk again if any folder has changed.
        for _ in 1..MAX_WALKS {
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
        self.folders.iter().any(|(folder, stat)| stat_of(folder) != *stat)
    }

    pub(crate) fn is_named(&self, path: &Path) -> bool {
        self.absolute_roots.contains(path)
    }

    pub(crate) fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.is_named(folder))
    }

    pub(crate) fn file_at(&self, path: PathBuf, rotation_of: Option<PathBuf>) -> Option<ListedFile> {
        let metadata =
            path.is_file().then(|| current_metadata(&path))?.ok().filter(|it| !self.is_excluded(it))?;
        Some(ListedFile { path, metadata, rotation_of })
    }

    fn is_excluded(&self, metadata: &Metadata) -> bool {
        self.excluded_ids.contains(&FileStat::of(metadata).id)
    }

    /// Whether `path` is like `out.csv.1` beside an excluded `out.csv`, and so holds the job's own output. A path that
    /// the user named is never excluded in this way.
    fn is_excluded_rotation(&self, path: &Path) -> bool {
        let is_beside = |it: &PathBuf| names::absolute(it).parent() == names::absolute(path).parent();
        self.excluded.iter().any(|it| names::is_rotation_of(path, it) && is_beside(it))
            && !self.is_named(&names::absolute(path))
    }

    fn walk(&mut self) -> Listing {
        // `live` collects the named files and the links, whose rotations may lie outside any followed folder.
        let (mut listing, mut live) = (Listing::default(), Vec::new());
        self.folders.clear();
        self.excluded_ids.clear();
        for root in self.roots.clone() {
            match root.metadata().and_then(|it| if it.is_file() { current_metadata(&root) } else { Ok(it) }) {
                Ok(metadata) if metadata.is_dir() => {
                    self.walk_folder(&root, &mut listing, &mut live);
                    continue;
                }
                Ok(file) if file.is_file() => listing.files.push(ListedFile::new(root.clone(), file)),
                other => {
                    let error = other.err().unwrap_or(io::Error::other("it is not a file or a folder"));
                    listing.failures.push((root.clone(), error));
                }
            }
            live.push(root);
        }
        self.add_rotations(&live, &mut listing);
        // Look up the excluded files after the walk, or one that is created during it could be listed.
        self.excluded_ids.extend(self.excluded.iter().filter_map(|path| Some(stat_of(path)?.id)));
        listing.files.retain(|it| !self.is_excluded(&it.metadata) && !self.is_excluded_rotation(&it.path));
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
                let stat = stat_of(entry.path());
                let is_this_folder =
                    |path: &PathBuf| stat_of(path).zip(stat).is_some_and(|(a, b)| a.id == b.id);
                if is_hidden || entry.depth() > 0 && self.excluded.iter().any(is_this_folder) {
                    entries.skip_current_dir();
                } else {
                    self.folders.push((entry.into_path(), stat));
                }
            } else if entry.file_type().is_file() && !is_hidden && !is_unsupported_rotation(entry.path()) {
                links.extend(entry.path_is_symlink().then(|| entry.path().to_owned()));
                match current_metadata(entry.path()) {
                    Ok(metadata) => listing.files.push(ListedFile::new(entry.into_path(), metadata)),
                    Err(error) => listing.fail(entry.into_path(), Some(error)),
                }
            }
        }
    }

    fn add_rotations(&mut self, live: &[PathBuf], listing: &mut Listing) {
        let mut earlier = std::mem::take(&mut self.rotations);
        for path in live {
            // Look beside a link's target too: Kubernetes rotates the target, and leaves the link as it is.
            let target = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
            for location in [path].into_iter().chain(&target) {
                let folder = names::folder_of(location);
                if !self.rotations.contains_key(folder) {
                    let Some(rotations) = Rotations::beside(location, earlier.remove(folder)) else {
                        continue;
                    };
                    self.folders.push((folder.to_owned(), Some(rotations.stat)));
                    self.rotations.insert(folder.to_owned(), rotations);
                }
                let found = location.file_name().and_then(|name| self.rotations[folder].names.get(name));
                let paths = found.into_iter().flatten().map(|name| location.with_file_name(name));
                listing.files.extend(paths.filter_map(|it| self.file_at(it, Some(names::absolute(path)))));
            }
        }
    }
}

impl Rotations {
    fn beside(path: &Path, earlier: Option<Self>) -> Option<Self> {
        let folder = names::folder_of(path);
        let stat = FileStat::of(&folder.is_dir().then(|| current_metadata(folder))?.ok()?);
        let stat_seen_at = match earlier.filter(|earlier| earlier.stat == stat) {
            Some(earlier) if earlier.is_stable => return Some(earlier),
            earlier => earlier.map_or_else(Instant::now, |earlier| earlier.stat_seen_at),
        };
        let is_stable = stat_seen_at.elapsed() > MTIME_RESOLUTION;
        let mut rotations = Self { stat, stat_seen_at, is_stable, names: HashMap::new() };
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
    /// Records a failure, unless it hides no records: a dangling or circular link, or a removed or hidden file.
    fn fail(&mut self, path: PathBuf, error: Option<io::Error>) {
        let error = error.filter(|error| error.kind() != ErrorKind::NotFound && !names::is_hidden(&path));
        self.failures.extend(error.map(|error| (path, error)));
    }
}

/// Whether `path` is like `app.log.1.xz` beside `app.log`. Such a file isn't followed, so if it holds unread lines, the
/// file that it was made from is reported as lost.
fn is_unsupported_rotation(path: &Path) -> bool {
    names::strip_unsupported_compression(path)
        .is_some_and(|it| names::rotated_from(&it).any(|live| live.is_file()))
}

fn stat_of(path: &Path) -> Option<FileStat> {
    path.metadata().ok().as_ref().map(FileStat::of)
}
